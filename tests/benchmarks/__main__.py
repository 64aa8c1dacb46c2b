"""Measures this project, and Java Quartz beside it where Debian's packages are installed."""

import argparse
from collections import defaultdict
from statistics import median

from tests.benchmarks.trial import has_quartz, trial
from tests.benchmarks.workloads import WORKLOADS
from tests.servers import PostgreSQL

parser = argparse.ArgumentParser(prog="python -m tests.benchmarks", description=__doc__)
parser.add_argument("workloads", nargs="*", help=f"any of {', '.join(WORKLOADS)} (default: all)")
parser.add_argument("--runs", type=int, default=3, help="report the median of this many (default: 3)")
parser.add_argument("--no-quartz", action="store_true")
arguments = parser.parse_args()
if unknown := set(arguments.workloads) - WORKLOADS.keys():
    parser.error(f"unknown workload: {', '.join(unknown)}")
with_quartz = not arguments.no_quartz and has_quartz()
if not with_quartz and not arguments.no_quartz:
    print("Leaving out Quartz: it needs default-jdk-headless, libquartz2-java and libpostgresql-jdbc-java.")

with PostgreSQL() as server:
    for name in arguments.workloads or WORKLOADS:
        workload, contenders = WORKLOADS[name]
        results = defaultdict(list)
        for contender in contenders * arguments.runs:  # Interleaved, so that all share the machine's moods.
            if contender != "quartz" or with_quartz:
                with trial(contender, server.url) as one:
                    results[contender].append(workload(one))
        for contender, runs in results.items():
            figures = (f"{median(run[unit] for run in runs):,.1f} {unit}" for unit in runs[0])
            print(f"{name:<21}{contender:<12}{', '.join(figures)}", flush=True)
