import threading
import time
from collections.abc import Callable
from functools import partial
from typing import Any

from django.db import reset_queries

from django_quartz import db
from django_quartz.db import sessions
from django_quartz.log import logger
from django_quartz.runtime.services.announcer import Announcer
from django_quartz.store.membership import BEATS_OF_GRACE, BEATS_PER_TIMEOUT, Member, watch_members

_RETRY_SECONDS = 0.5
_LONG_LOCK_SECONDS = 60


class Heartbeat:
    """Keeps the node's row fresh and watches the others'. It needs no other table, so no lock holds it up."""

    def __init__(self, member: Member, announcer: Announcer, state: Callable[[], dict[str, Any]]) -> None:
        self._member, self._announcer, self._state = member, announcer, state
        self.interval = member.config.node_timeout / BEATS_PER_TIMEOUT
        self._last_beat = time.monotonic()
        self._last_gap = float("-inf")
        self._has_reported_lock = False
        self._wake = threading.Event()
        self._closed = False

    def beat_now(self) -> None:
        self._wake.set()

    def close(self) -> None:
        self._closed = True
        self._wake.set()

    def run(self) -> None:
        pause = self.interval
        while True:
            self._wake.wait(pause)
            self._wake.clear()
            if self._closed:
                return
            began = time.monotonic()
            try:
                self._beat()
                # A beat that had to wait has stored the time at which it began.
                pause = max(0, began + self.interval - time.monotonic())
            except Exception as error:
                self._last_gap = time.monotonic()
                self._announcer.error("send a heartbeat", error)
                self._report_long_lock(error)
                sessions.disconnect()
                pause = min(self.interval, _RETRY_SECONDS)

    def _report_long_lock(self, error: Exception) -> None:
        """Being locked out is only a warning, until it has lasted so long that someone must look."""
        seconds = time.monotonic() - self._last_beat
        if db.is_contention(error) and seconds > _LONG_LOCK_SECONDS and not self._has_reported_lock:
            self._has_reported_lock = True
            message = "No job has started for %d s, because another connection keeps the database locked."
            self._announcer.submit(partial(logger.error, message, seconds))

    def _beat(self) -> None:
        if not self._member.beat(**self._state()):
            self._member.join()
            logger.warning("Node %s was taken for dead, and has joined again.", self._member.name)
            self._wake.set()
        now = time.monotonic()
        if now - self._last_beat >= 2 * self.interval:
            self._last_gap = now
        self._last_beat, self._has_reported_lock = now, False
        # Soon after an outage, the others' silence may be no fault of theirs.
        if now - self._last_gap > BEATS_OF_GRACE * self.interval:
            watch_members(self._member.id)
        reset_queries()
