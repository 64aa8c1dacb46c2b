"""The faults of a chaos run. The sleeps here are how long a fault lasts."""

import signal
import time
from contextlib import contextmanager

from django_quartz.models import Node
from tests.cluster.harness import TIMEOUT, drop_sessions, freeze, outage, thaw
from tests.support import wait_until


class Faults:
    def __init__(self, chance, cluster, server):
        self._chance, self._cluster, self._server = chance, cluster, server
        self.nodes = cluster.start_all(["node-0", "node-1", "node-2"])
        self._deck = []

    def strike(self):
        """Every kind comes up once in each round, in an order that follows from the seed."""
        if not self._deck:
            self._deck = [self.kill, self.kill, self.long_freeze, self.long_freeze, self.short_freeze]
            self._deck += [self.restart_database, self.kill_during_outage]
            self._deck += [self.crash_database, self.drop_connections] if self._server else []
            self._chance.shuffle(self._deck)
        fault = self._deck.pop()
        self._cluster.journal.write("fault", kind=fault.__name__)
        fault()

    def kill(self):
        self._kill_one()
        self._replace()

    def long_freeze(self):
        """Until the others have taken it for dead, and have had time to run its jobs."""
        with self._frozen(freeze) as node:
            wait_until(lambda: not Node.objects.filter(name=node.name).exists(), "a frozen node's end", 90)
            time.sleep(self._chance.uniform(0.7, 1.5))

    def aimed_freeze(self):
        """In the middle of a run, until that run's recovery has begun. Chance alone may need many faults."""
        start = self._cluster.wait_for_more("start", job="skipper-0")[-1]
        with self._frozen(freeze, next(node for node in self.nodes if node.pid == start.pid)):
            self._cluster.wait_for_more("start", job="skipper-0")

    def short_freeze(self):
        """Around the limit, and at any moment, even while it holds SQLite's lock."""
        with self._frozen(lambda node: node.send(signal.SIGSTOP)):
            time.sleep(self._chance.uniform(0.1, 1.8 * TIMEOUT))

    def restart_database(self, crash=False):
        with outage(self._server, crash=crash):
            time.sleep(self._chance.uniform(0, 2 * TIMEOUT))
        journal, back = self._cluster.journal, time.time()
        wait_until(lambda: journal.read("start")[-1].at > back, "a run after the outage", 60)
        journal.write("resumed", after=min(e.at for e in journal.read("start") if e.at > back) - back)

    def crash_database(self):
        self.restart_database(crash=True)

    def kill_during_outage(self):
        with outage(self._server, crash=True):
            self._kill_one()
            time.sleep(self._chance.uniform(0, 2 * TIMEOUT))
        self._replace()

    def drop_connections(self):
        drop_sessions()

    def _kill_one(self):
        node = self.nodes.pop(self._chance.randrange(3))
        assert node.process.poll() is None, f"{node.name} ended by itself:\n{node.output[-3000:]}"
        node.kill()
        self._cluster.journal.write("killed", node=node.name, process=node.pid)

    def _replace(self):
        self.nodes.append(self._cluster.start(f"node-{len(self._cluster.nodes)}"))

    @contextmanager
    def _frozen(self, stop, node=None):
        node, since = node or self._chance.choice(self.nodes), time.time()
        stop(node)
        yield node
        thaw(node)
        self._cluster.journal.write("thawed", node=node.name, since=since)
