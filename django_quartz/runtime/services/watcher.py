"""Looks for alerts, and has their news delivered."""

import threading
import time
from collections import deque
from dataclasses import dataclass, field

from django.db import reset_queries

from django_quartz.alerts import outbox
from django_quartz.alerts.recipients import deliver, recipients
from django_quartz.alerts.watch import Watch
from django_quartz.db import sessions
from django_quartz.models import Delivery
from django_quartz.runtime.services.announcer import Announcer
from django_quartz.store.membership import Member

_SECONDS_BETWEEN_LOOKS = 2
#: However much there is to look at, it rests this many times as long as it worked, up to the limit.
_REST, _LONGEST_REST = 20, 30
#: Threads for one recipient, and with those that have hung beyond their lease.
_COURIERS, _MOST_COURIERS = 3, 10
#: What hasn't been delivered by then is left to the next node. Single passes have no other time for it.
_SECONDS_TO_FINISH, _SECONDS_TO_FINISH_A_PASS = 5, 15


@dataclass
class _Errand:
    delivery: Delivery
    began: float = field(default_factory=time.monotonic)
    has_arrived: bool | None = None

    @property
    def is_within_lease(self) -> bool:
        return time.monotonic() - self.began < outbox.LEASE.total_seconds()


class Watcher:
    """It calls none of the project's code. Each delivery has a thread of its own, a courier, for that."""

    def __init__(self, member: Member, announcer: Announcer, *, once: bool) -> None:
        self._member, self._announcer = member, announcer
        self._seconds_to_finish = _SECONDS_TO_FINISH_A_PASS if once else _SECONDS_TO_FINISH
        self.watch = Watch(member)
        self._interval = max(min(_SECONDS_BETWEEN_LOOKS, member.config.misfire_threshold / 4), 0.25)
        self._errands: list[_Errand] = []
        #: How long the last looks took. One alone may have waited for a lock.
        self._durations = deque([0.0], maxlen=3)
        self._wake = threading.Event()
        self._closed = False

    def run(self) -> None:
        next_look = time.monotonic() + self._interval
        while not self._closed:
            self._wake.wait(max(next_look - time.monotonic(), 0))
            self._wake.clear()
            if self._closed:
                break
            if time.monotonic() >= next_look:
                next_look = self._look()
            self._send()
            reset_queries()
        self._finish()

    def close(self) -> None:
        self._closed = True
        self._wake.set()

    def _finish(self) -> None:
        """A run may have failed just now, and no other node may come for days."""
        self._look()
        deadline = time.monotonic() + self._seconds_to_finish
        while self._send(take=time.monotonic() < deadline) and self._errands:
            if not self._wake.wait(max(deadline - time.monotonic(), 0)):
                return
            self._wake.clear()

    def _look(self) -> float:
        """Returns when to look again."""
        began = time.monotonic()
        try:
            is_done = self.watch.look() and not self.watch.is_behind
        except Exception as error:
            self._announcer.error("look for alerts", error)
            sessions.disconnect()
            return time.monotonic() + self._interval
        now = time.monotonic()
        if not is_done:
            return now + max(now - began, self._interval / 4)
        self._durations.append(now - began)
        return now + max(min(_REST * min(self._durations), _LONGEST_REST), self._interval)

    def _send(self, *, take: bool = True) -> bool:
        """Stores what the couriers have done, and sends out more. False if the database is in the way."""
        try:
            for errand in list(self._errands):
                if errand.has_arrived is not None:
                    outbox.settle(errand.delivery, has_arrived=errand.has_arrived)
                    self._errands.remove(errand)
            while take and outbox.has_any() and (taken := outbox.take(self._member.id, self._room())):
                for delivery in taken:
                    self._start(_Errand(delivery))
        except Exception as error:
            self._announcer.error("deliver alerts", error)
            sessions.disconnect()
            return False
        return True

    def _room(self) -> dict[str, int]:
        room = {}
        for name in recipients():
            its = [errand for errand in self._errands if errand.delivery.recipient == name]
            room[name] = min(_COURIERS - sum(each.is_within_lease for each in its), _MOST_COURIERS - len(its))
        return room

    def _start(self, errand: _Errand) -> None:
        self._errands.append(errand)
        try:
            threading.Thread(target=self._carry, args=[errand], name="quartz-courier", daemon=True).start()
        except RuntimeError:  # The process is out of threads.
            errand.has_arrived = False

    def _carry(self, errand: _Errand) -> None:
        has_arrived = False
        try:
            has_arrived = deliver(errand.delivery)
        finally:
            sessions.disconnect()
            errand.has_arrived = has_arrived
            self._wake.set()
