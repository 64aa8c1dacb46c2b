"""Three nodes under kills, freezes, outages, silence, edits and stops. Exits with 1 on a violation."""

import argparse
import sys

from tests.cluster.chaos.safeguards import SABOTAGE
from tests.cluster.standalone import ENGINES, cluster_and_server, set_up_django


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.cluster.chaos", description=__doc__)
    parser.add_argument("database", choices=ENGINES)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--fires", type=int, default=10_000, help="at least this many")
    parser.add_argument("--faults", type=int, default=20, help="at least this many")
    parser.add_argument("--rate", type=int, default=150, help="how many quick jobs fire each second")
    parser.add_argument("--without", choices=SABOTAGE, nargs="+", default=[], help="take safeguards out")
    options = vars(parser.parse_args())
    set_up_django(options.pop("database"))
    from tests.cluster.chaos.run import run_chaos  # It needs Django's models.

    with cluster_and_server() as (cluster, server):
        report = run_chaos(cluster, server, **options)
    print(report)
    return int(bool(report.broken))


if __name__ == "__main__":
    sys.exit(main())
