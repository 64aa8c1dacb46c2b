"""One node with DEBUG on, through many runs. Exits with 1 if what it holds goes on growing."""

import argparse
import sys
import time
from statistics import median

from tests.cluster.standalone import ENGINES, cluster_and_server, set_up_django

_ROUND = 500
_HISTORY_SECONDS = 20
#: By how much the last quarter's median may exceed the second quarter's greatest value.
_ALLOWANCE = {"memory (MB)": 2, "threads": 0, "open files": 0, "connections": 0}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.cluster.soak", description=__doc__)
    parser.add_argument("database", choices=ENGINES)
    parser.add_argument("--runs", type=int, default=100_000)
    options = parser.parse_args()
    if options.runs < 8 * _ROUND:
        parser.error(f"--runs must be at least {8 * _ROUND}")
    set_up_django(options.database)
    with cluster_and_server() as (cluster, server):
        samples = list(_soak(cluster, server, options.runs))

    print(" | ".join(samples[0]))
    for sample in samples[:: -max(len(samples) // 10, 1)][::-1]:
        print(" | ".join(f"{value:,}" for value in sample.values()))
    quarter = len(samples) // 4
    growing = [
        name
        for name, allowance in _ALLOWANCE.items()
        if median(sample[name] for sample in samples[-quarter:])
        > max(sample[name] for sample in samples[quarter : 2 * quarter]) + allowance
    ]
    print(f"Still growing: {', '.join(growing)}." if growing else "Everything has levelled off.")
    return int(bool(growing))


def _soak(cluster, server, runs):
    """Each run is a job of its own, so that whatever is kept by name or schedule piles up."""
    import psutil

    from django_quartz import schedule_many
    from django_quartz.models import Execution, JobDetail, Trigger
    from tests.cluster.harness import sessions, soon
    from tests.cluster.site import jobs
    from tests.support import wait_until

    cluster.quartz = {"HISTORY_DAYS": _HISTORY_SECONDS / 86400}
    node, began = cluster.start("soak", DEBUG=True), time.monotonic()
    process = psutil.Process(node.pid)
    targets = [jobs.fail, jobs.fail, jobs.count, *[jobs.query] * 7, *[jobs.tick] * 10]
    waiting = Trigger.objects.filter(due_at__isnull=False)
    while len(cluster.journal.read("start")) < runs:
        now = soon(0)
        schedule_many(
            {
                "target": targets[number % 20],
                "when": now.replace(microsecond=number),
                "data": {"x": "y" * 200},
            }
            for number in range(_ROUND)
        )
        wait_until(lambda: not waiting.exists() and not Execution.objects.running().exists(), seconds=120)
        yield {
            "runs": len(cluster.journal.read("start")),
            "failed": node.output.count(" failed    "),
            "seconds": round(time.monotonic() - began),
            "memory (MB)": round(process.memory_info().rss / 1e6, 1),
            "threads": process.num_threads(),
            "open files": process.num_fds(),
            "connections": len(sessions()) if server else _files_open(process, ".sqlite3"),
            "executions": Execution.objects.count(),
            "jobs": JobDetail.objects.count(),
        }
    assert node.terminate() == 0


def _files_open(process, suffix):
    return sum(file.path.endswith(suffix) for file in process.open_files())


if __name__ == "__main__":
    sys.exit(main())
