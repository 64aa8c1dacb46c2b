"""One run of one workload: a new database, the processes on it, and what their jobs recorded."""

import math
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections import defaultdict, namedtuple
from contextlib import ExitStack, contextmanager
from pathlib import Path

import psutil
import psycopg

HERE = Path(__file__).parent
JARS = [
    Path("/usr/share/java") / f"{name}.jar"
    for name in ("quartz2", "postgresql", "HikariCP", "c3p0", "slf4j-api", "slf4j-nop")
]
Event = namedtuple("Event", "key value time pid")


def has_quartz():
    return bool(shutil.which("javac")) and all(jar.exists() for jar in JARS)


def sql(url, statement):
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(statement)


@contextmanager
def trial(contender, server_url):
    """`contender` is "postgresql" or "sqlite" for this project, or "quartz"."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        url, command = f"sqlite:///{folder}/db.sqlite3", [sys.executable, "-m", "tests.benchmarks.ours"]
        if contender != "sqlite":
            url = f"{server_url.rpartition('/')[0]}/bench"
            sql(server_url, "CREATE DATABASE bench")
            stack.callback(sql, server_url, "DROP DATABASE bench WITH (FORCE)")
        if contender == "quartz":
            classes = os.pathsep.join(map(str, [*JARS, folder]))
            subprocess.run(["javac", "-cp", classes, "-d", folder, HERE / "Rival.java"], check=True)
            command = ["java", "-cp", classes, "Rival"]
        yield Trial(command, url, folder / "events", stack)


class Trial:
    def __init__(self, command, url, log, stack):
        log.touch()
        self._command, self._url, self._stack = command, url, stack
        self._env = os.environ | {"BENCH_URL": url, "BENCH_EVENTS": str(log)}
        self._log, self._unread = stack.enter_context(log.open()), ""
        self._events = defaultdict(list)
        self.nodes = []
        self.step("setup")

    def step(self, *arguments):
        subprocess.run([*self._command, *map(str, arguments)], env=self._env, check=True)

    def load(self, kind, count, due_in):
        """Stores triggers that are first due in so many seconds, and returns that instant."""
        due = math.ceil(time.time() + due_in)
        self.step("load", kind, count, due)
        return due

    def settle(self):
        """Leaves the database as it would be had the rows arrived over time."""
        if self._url.startswith("postgres"):
            sql(self._url, "VACUUM ANALYZE")
            sql(self._url, "CHECKPOINT")

    def start(self, count=1):
        """Returns the seconds until all the nodes are ready."""
        began = time.time()
        for _ in range(count):
            node = subprocess.Popen([*self._command, "run"], env=self._env, stderr=subprocess.DEVNULL)
            self._stack.callback(node.wait)
            self._stack.callback(node.kill)
            self.nodes.append(psutil.Process(node.pid))
        assert self.wait_for("ready", count, 60), "A node didn't start."
        return self.events("ready")[-1].time - began

    def events(self, kind):
        *lines, self._unread = (self._unread + self._log.read()).split("\n")
        for line in lines:
            name, key, value, at, pid = line.split()
            self._events[name].append(Event(key, float(value), float(at), pid))
        return self._events[kind]

    def wait_for(self, kind, count, seconds):
        deadline = time.time() + seconds
        while len(self.events(kind)) < count and time.time() < deadline:
            time.sleep(0.5)  # Seldom, so that watching takes nothing from what is watched.
        return len(self.events(kind)) >= count
