"""Each workload takes a trial, and returns its figures by name."""

import math
import time
from collections import Counter
from functools import partial


def burst(trial, kind="hourly", nodes=1):
    """5,000 triggers fall due at one instant."""
    due = trial.load(kind, 5000, due_in=6 + nodes)
    trial.settle()
    trial.start(nodes)
    assert time.time() < due, "The nodes weren't ready in time: is the machine busy?"
    assert trial.wait_for("fire", 5000, 120)
    fires = trial.events("fire")
    assert len({fire.key for fire in fires}) == len(fires) == 5000
    figures = {"fires/s": 5000 / (max(fire.time for fire in fires) - due)}
    if nodes > 1:
        shares = Counter(fire.pid for fire in fires)
        figures["smallest share %"] = min(shares[str(node.pid)] for node in trial.nodes) / 50
    return figures


def ticks(trial, beside=None):
    """100 triggers fire every second, for 15 s after 2 s of warming up."""
    if beside == "hourly":
        trial.load("hourly", 100_000, due_in=1800)
    elif beside:
        trial.step("clutter", *beside)
    trial.settle()
    due = trial.load("secondly", 100, due_in=3)
    ready = trial.start()
    first = max(due, math.ceil(time.time())) + 2
    time.sleep(first + 17 - time.time())
    fires = [fire for fire in trial.events("fire") if first <= fire.value < first + 15]
    assert len({fire[:2] for fire in fires}) == len(fires), "A fire ran twice."
    late = [fire.time - fire.value for fire in fires] or [math.inf]
    return {
        "p50 ms": percentile(late, 50),
        "p99 ms": percentile(late, 99),
        "missed": 1500 - len(fires),
        "MB": trial.nodes[0].memory_info().rss / 2**20,
        "ready s": ready,
    }


def wake(trial):
    """Another process schedules ten jobs for now, 1.3 s apart."""
    trial.start()
    trial.step("ask", 10, 1.3)
    assert trial.wait_for("fire", 10, 10)
    asked = {event.key: event.time for event in trial.events("ask")}
    return {"p50 ms": percentile([fire.time - asked[fire.key] for fire in trial.events("fire")], 50)}


def idle(trial):
    """Nothing is due for 30 s."""
    trial.load("hourly", 1000, due_in=1800)
    trial.start()
    time.sleep(2)
    before = sum(trial.nodes[0].cpu_times()[:2])
    time.sleep(30)
    return {"% of a core": (sum(trial.nodes[0].cpu_times()[:2]) - before) / 30 * 100}


def store(trial):
    """schedule_many stores 100,000 jobs."""
    trial.load("hourly", 100_000, due_in=1800)
    [loaded] = trial.events("loaded")
    return {"s": loaded.value, "peak MB": float(loaded.key)}


def percentile(seconds, rank):
    return 1000 * sorted(seconds)[math.ceil(len(seconds) * rank / 100) - 1]


OURS, BOTH = ["postgresql"], ["postgresql", "quartz"]
#: By name: the workload, and who runs it.
WORKLOADS = {
    "burst": (burst, [*BOTH, "sqlite"]),
    "burst-spread": (partial(burst, kind="spread"), [*OURS, "sqlite"]),
    "burst-3-nodes": (partial(burst, nodes=3), OURS),
    "ticks": (ticks, BOTH),
    "ticks-100k-triggers": (partial(ticks, beside="hourly"), BOTH),
    "ticks-1m-triggers": (partial(ticks, beside=("triggers", 1_000_000)), OURS),
    "ticks-1m-executions": (partial(ticks, beside=("executions", 1_000_000)), OURS),
    "ticks-100k-paused": (partial(ticks, beside=("paused", 100_000)), OURS),
    "ticks-10k-blocked": (partial(ticks, beside=("blocked", 10_000)), OURS),
    "ticks-10k-unknown": (partial(ticks, beside=("unknown", 10_000)), OURS),
    "wake": (wake, OURS),
    "idle": (idle, OURS),
    "store": (store, [*OURS, "sqlite"]),
}
