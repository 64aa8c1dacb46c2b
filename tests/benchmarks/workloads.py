"""Each workload takes a trial, and returns its figures by name."""

import math
import time
from collections import Counter
from functools import partial

NOT_READY = "The nodes weren't ready in time: is the machine busy?"


def burst(trial, kind="hourly", job="plain", count=5000, nodes=1, **node_options):
    """5,000 triggers fall due at one instant."""
    count = trial.scaled(count)
    due = trial.load(kind, count, due_in=6 + nodes, job=job)
    trial.settle()
    trial.start(nodes, **node_options)
    assert time.time() < due, NOT_READY
    assert trial.wait_for("fire", count, 300)
    fires = trial.events("fire")
    assert len({fire.key for fire in fires}) == len(fires) == count
    figures = {"fires/s": count / (max(fire.time for fire in fires) - due), "MB": trial.megabytes()}
    if nodes > 1:
        shares = Counter(fire.pid for fire in fires)
        figures["smallest share %"] = 100 * min(shares[str(node.pid)] for node in trial.nodes) / count
    if job == "data":
        require_stored(trial, count)
    return figures


def require_stored(trial, count):
    deadline = time.time() + 30
    trial.step("count_stored")
    while trial.events("stored")[-1].value != count:
        assert time.time() < deadline, "Some runs didn't store their data."
        trial.step("count_stored")


def ticks(trial, job="plain", beside=None, count=0, including=None):
    """100 triggers fire every second, for 15 s after 2 s of warming up."""
    if beside == "hourly":
        trial.load("hourly", trial.scaled(count), due_in=1800)
    elif beside:
        trial.step("clutter", beside, trial.scaled(count))
    trial.settle()
    due = trial.load("secondly", 100, due_in=3, job=job)
    ready = trial.start()
    first = max(due, math.ceil(time.time())) + 2
    if including:
        assert first < including, NOT_READY
        first = including - 1
    time.sleep(first + 17 - time.time())
    fires = [fire for fire in trial.events("fire") if first <= fire.value < first + 15]
    assert len({fire[:2] for fire in fires}) == len(fires), "A fire ran twice."
    late = [fire.time - fire.value for fire in fires] or [math.inf]
    return {
        "p50 ms": percentile(late, 50),
        "p99 ms": percentile(late, 99),
        "missed": 1500 - len(fires),
        "MB": trial.megabytes(),
        "ready s": ready,
    }


def ticks_beside_limit(trial, job):
    """As ticks. On the second measured tick, 10,000 fires of a group with a limit of 3 fall due."""
    trial.env["BENCH_LIMIT"] = "3"
    due = trial.load("limited", trial.scaled(10_000), due_in=30, job=job)
    figures = ticks(trial, including=due)
    return figures | {"limited runs/s": len(trial.events("brief")) / (time.time() - due)}


def wake(trial, job="plain"):
    """Another process schedules ten jobs for now, 1.3 s apart."""
    trial.start()
    trial.step("ask", 10, 1.3, job)
    assert trial.wait_for("fire", 10, 10)
    asked = {event.key: event.time for event in trial.events("ask")}
    return {"p50 ms": percentile([fire.time - asked[fire.key] for fire in trial.events("fire")], 50)}


def with_processes(trial, workload, **arguments):
    """Each run has a process of its own."""
    trial.env["BENCH_PROCESSES"] = "1"
    return workload(trial, job="in_process", **arguments)


def idle(trial):
    """Nothing is due for 30 s."""
    trial.load("hourly", 1000, due_in=1800)
    trial.start()
    time.sleep(2)
    before = trial.cpu_seconds()
    time.sleep(30)
    return {"% of a core": (trial.cpu_seconds() - before) / 30 * 100}


def store(trial):
    """schedule_many stores 100,000 jobs."""
    trial.load("hourly", trial.scaled(100_000), due_in=1800)
    [loaded] = trial.events("loaded")
    return {"s": loaded.value, "peak MB": float(loaded.key)}


def first_start(trial):
    """A node that declares 10,000 jobs starts on an empty database."""
    trial.env["BENCH_DECLARED"] = str(trial.scaled(10_000))
    return {"ready s": trial.start(), "CPU s": trial.cpu_seconds(), "MB": trial.megabytes()}


def calendar_edit(trial):
    """Closing a week moves the next fire of 20,000 daily triggers."""
    trial.step("edit_calendar", trial.scaled(20_000))
    [edited] = trial.events("edited")
    return {"s": edited.value}


def prune(trial):
    """1,000 one-offs fire each second for a minute, and history is kept for a sixth of that.

    Pruning keeps up if about as many have expired and are still stored at the end as half way.
    """
    count = trial.scaled(60_000)
    seconds = count / 1000
    trial.env["BENCH_HISTORY_SECONDS"] = str(max(1, seconds / 6))
    due = trial.load("one-off", count, due_in=6 + seconds / 2)
    trial.settle()
    trial.start()
    assert time.time() < due, NOT_READY
    for moment in (due + seconds / 2, due + seconds):
        time.sleep(max(0, moment - time.time()))
        trial.step("count_expired")
    half_way, at_end = trial.events("expired")
    fires = trial.events("fire")
    return {
        "expired half way": half_way.value,
        "expired at the end": at_end.value,
        "p99 ms": percentile([fire.time - fire.value for fire in fires], 99),
        "not run": count - len(fires),
    }


def percentile(seconds, rank):
    return 1000 * sorted(seconds)[math.ceil(len(seconds) * rank / 100) - 1]


CONTENDERS = ["postgresql", "quartz", "mariadb", "sqlite"]
OURS, RIVALS, DATABASES = ["postgresql"], ["postgresql", "quartz"], ["postgresql", "mariadb", "sqlite"]
distant_burst = partial(burst, count=1000, round_trip=0.002)
#: By name: the workload, and who runs it.
WORKLOADS = {
    "burst": (burst, CONTENDERS),
    "burst-data": (partial(burst, job="data"), CONTENDERS),
    "burst-query": (partial(burst, job="query"), DATABASES),
    "burst-coroutine": (partial(burst, job="coroutine"), OURS),
    "burst-process": (partial(with_processes, workload=burst, count=1000), OURS),
    "burst-embedded": (partial(burst, embedded=True), OURS),
    "burst-spread": (partial(burst, kind="spread"), DATABASES),
    "burst-3-nodes": (partial(burst, nodes=3), [*OURS, "mariadb"]),
    "distant": (distant_burst, [*RIVALS, "mariadb"]),
    "distant-data": (partial(distant_burst, job="data"), [*RIVALS, "mariadb"]),
    "ticks": (ticks, CONTENDERS),
    "ticks-data": (partial(ticks, job="data"), CONTENDERS),
    "ticks-100k-triggers": (partial(ticks, beside="hourly", count=100_000), RIVALS),
    "ticks-1m-triggers": (partial(ticks, beside="triggers", count=1_000_000), OURS),
    "ticks-1m-executions": (partial(ticks, beside="executions", count=1_000_000), OURS),
    "ticks-100k-paused": (partial(ticks, beside="paused", count=100_000), OURS),
    "ticks-10k-blocked": (partial(ticks, beside="blocked", count=10_000), OURS),
    "ticks-10k-unknown": (partial(ticks, beside="unknown", count=10_000), OURS),
    "ticks-10k-limited": (partial(ticks_beside_limit, job="hog"), DATABASES),
    "ticks-10k-draining": (partial(ticks_beside_limit, job="brief"), DATABASES),
    "wake": (wake, OURS),
    "wake-process": (partial(with_processes, workload=wake), OURS),
    "idle": (idle, OURS),
    "store": (store, DATABASES),
    "first-start": (first_start, DATABASES),
    "calendar-edit": (calendar_edit, DATABASES),
    "prune": (prune, DATABASES),
}
#: The jobs that people write, and the chores that come with them.
EVERYDAY = [
    *("burst", "burst-data", "burst-query", "burst-coroutine", "distant", "distant-data"),
    *("ticks", "ticks-data", "first-start", "calendar-edit", "prune"),
]
