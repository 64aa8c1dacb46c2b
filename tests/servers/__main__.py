"""Runs the whole suite on each database, with a throw-away server for each."""

import argparse
import os
import signal
import subprocess
import sys
import time
from contextlib import contextmanager
from importlib.util import find_spec
from pathlib import Path

from tests.servers import MariaDB, PostgreSQL

DATABASES = ("sqlite", "postgresql", "mariadb")
#: No node uses the portable writer on PostgreSQL, and the other two databases run every test with it.
WRITERS_TESTS = ("tests/store", "tests/runtime", "tests/pipelines", "tests/cluster/test_chaos.py")


def main(arguments):
    split = arguments.index("--") if "--" in arguments else len(arguments)
    parser = argparse.ArgumentParser(
        usage=f"python -m tests.servers [{'|'.join(DATABASES)} ...] [-- pytest arguments]",
        description=__doc__,
    )
    parser.add_argument("databases", nargs="*", type=str.lower, help="default: all three")
    databases = parser.parse_args(arguments[:split]).databases or DATABASES
    if unknown := set(databases) - set(DATABASES):
        parser.error(f"unknown database: {', '.join(sorted(unknown))}. Put pytest's arguments after --.")

    signal.signal(signal.SIGTERM, signal.default_int_handler)
    results = []
    for database in databases:
        with _url_of(database) as url:
            results.append(_run_suite(database, arguments[split + 1 :], DATABASE_URL=url))
            # With psycopg2 too, the portable writer would show nothing new.
            if database == "postgresql" and find_spec("psycopg"):
                title, tests = "postgresql, portable writer", arguments[split + 1 :] or WRITERS_TESTS
                results.append(_run_suite(title, tests, DATABASE_URL=url, PORTABLE_WRITER="1"))
    print()
    for title, status, seconds in results:
        print(f"{title}: {'FAILED' if status else 'passed'} in {seconds:.0f} s")
    return int(any(status for _, status, _ in results))


@contextmanager
def _url_of(database):
    # These needn't be durable: a test that crashes a server starts its own.
    if database == "postgresql":
        with PostgreSQL(fsync="off", max_connections=400) as server:
            yield server.url
    elif database == "mariadb":
        with MariaDB(innodb_flush_log_at_trx_commit=0, max_connections=400) as server:
            yield server.url
    else:
        yield "sqlite://:memory:"  # The tests' settings put the test database in a temporary file.


def _run_suite(title, pytest_arguments, **variables):
    print(f"\n{title}", flush=True)
    started = time.monotonic()
    command = [sys.executable, "-m", "pytest", "-n", "4", "--dist", "worksteal", "-rfEs", *pytest_arguments]
    root = Path(__file__).resolve().parents[2]
    with subprocess.Popen(command, cwd=root, env=os.environ | variables, start_new_session=True) as suite:
        try:
            suite.wait()
        except KeyboardInterrupt:
            os.killpg(suite.pid, signal.SIGINT)  # Its fixtures then end the nodes that they started.
            suite.wait()
            raise
    return title, suite.returncode, time.monotonic() - started


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
