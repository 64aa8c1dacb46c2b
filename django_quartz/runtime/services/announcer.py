"""Tells listeners, signal receivers and the log of what has happened."""

import queue
import time
from collections.abc import Callable
from functools import partial

from django.db import connections

from django_quartz import db
from django_quartz.db import sessions
from django_quartz.db.guard import TransactionGuard
from django_quartz.jobs.targets.registry import registry
from django_quartz.log import log_failure, logger
from django_quartz.models import Execution, Trigger
from django_quartz.models.execution import announce_finished
from django_quartz.runtime.hooks import Listeners, call_each
from django_quartz.signals import execution_finished
from django_quartz.store.batch.writes import Finished

_BACKLOG = 10_000
_SECONDS_BETWEEN_LIKE_ERRORS = 60


class Announcer:
    """Announces at once, on the caller's thread."""

    def __init__(self, listeners: Listeners) -> None:
        self._listeners = listeners
        self._logged_at: dict[object, float] = {}

    def finished(self, runs: list[Finished]) -> None:
        if not runs:
            return
        if self._listeners.on_finished:
            self._listeners.on_finished(runs)
        if execution_finished.has_listeners(Execution):
            self.submit(partial(announce_finished, [run.id for run in runs]))

    def lost(self, runs: list[Finished]) -> None:
        for run in runs:
            self.submit(partial(log_failure, run.job_key, run.id, run.status, run.reason, None))
        self.finished(runs)

    def misfired(self, trigger_id: int) -> None:
        def announce() -> None:
            for trigger in Trigger.objects.filter(pk=trigger_id).select_related("job"):
                listeners = self._listeners.for_job(trigger.job.key, trigger.job.code)
                call_each(listeners, "trigger_misfired", guard_all(), trigger)

        if self._listeners.all() or any(target.listeners for target in registry):
            self.submit(announce)

    def error(self, doing: str, error: Exception) -> None:
        """The scheduler's own work failed. In an outage that happens many times a second."""
        kind, now = (type(error), db.is_contention(error)), time.monotonic()
        if now - self._logged_at.get(kind, float("-inf")) >= _SECONDS_BETWEEN_LIKE_ERRORS:
            self._logged_at[kind] = now
            # That another transaction is in the way is nothing to mail the admins about.
            log = logger.warning if db.is_contention(error) else partial(logger.error, exc_info=error)
            self.submit(partial(log, "Failed to %s, and will try again: %s", doing, error))
        self.submit(lambda: call_each(self._listeners.all(), "scheduler_error", guard_all(), error))

    def submit(self, announce: Callable[[], object]) -> None:
        guard = guard_all()
        with guard.clean_start, guard:
            announce()


class QueuedAnnouncer(Announcer):
    """Announces on a thread of its own, so that a slow receiver or mail server delays no fire."""

    def __init__(self, listeners: Listeners) -> None:
        super().__init__(listeners)
        self._queue: queue.SimpleQueue[Callable[[], object] | None] = queue.SimpleQueue()
        self._is_dropping = False

    def submit(self, announce: Callable[[], object]) -> None:
        was_dropping, self._is_dropping = self._is_dropping, self._queue.qsize() >= _BACKLOG
        if not self._is_dropping:
            self._queue.put(announce)
        elif not was_dropping:
            logger.warning("Listeners or signal receivers are far behind, so they will miss some events.")

    def run(self) -> None:
        guard = TransactionGuard(connections.all())
        while announce := self._queue.get():
            try:
                with guard.clean_start, guard:
                    announce()
            except BaseException:
                logger.warning("Couldn't announce an event to its receivers.", exc_info=True)
                sessions.disconnect()

    def close(self) -> None:
        self._queue.put(None)


def guard_all() -> TransactionGuard:
    return TransactionGuard(connections.all(initialized_only=True))
