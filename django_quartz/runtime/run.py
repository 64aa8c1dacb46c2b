"""The dispatcher's handle on one execution."""

import threading
from datetime import datetime
from math import inf
from typing import Any, NamedTuple, Protocol

from django_quartz.db.guard import TransactionGuard
from django_quartz.jobs.outcome import Instruction, StopCause
from django_quartz.store.ending import Ending
from django_quartz.store.firing import Firing


class Report(NamedTuple):
    """What an attempt has to show so far."""

    log: str = ""
    progress: dict[str, Any] | None = None
    has_checkpointed: bool = False


class Failure(NamedTuple):
    instruction: Instruction
    error: BaseException | None


class AttemptLine(Protocol):
    """How a run reaches its attempt, on a thread or in a process. Any thread may call all but execute()."""

    #: Set by execute(), for the log.
    failure: Failure | None

    def execute(self, guard: TransactionGuard) -> Ending:
        """Runs the job and its listeners. Whatever goes wrong, it returns."""

    def report(self) -> Report: ...

    def seconds_loading(self) -> float:
        """How long its process has taken to be ready, which doesn't count against its timeout."""

    def request_stop(self, cause: StopCause) -> None: ...

    def force(self) -> None:
        """Kills its process, or cancels its task. It does nothing to a thread."""

    def cancel_queries(self) -> None: ...

    def stack(self) -> str:
        """Where its code is now."""

    def end_transaction(self) -> None:
        """Rolls back the transaction that holds its checkpoint."""


class Run:
    attempt: AttemptLine

    def __init__(self, firing: Firing, launched_at: datetime) -> None:
        self.id, self.firing = firing.execution_id, firing
        self.launched_at = launched_at
        self.stop_cause: StopCause | None = None
        self._stop_lock = threading.Lock()
        #: Someone else has ended it, though its attempt goes on.
        self.is_given_up = False
        #: Where it hangs, once it is stuck.
        self.stack = ""
        #: Its thread no longer counts against THREADS.
        self.is_written_off = False
        #: Set by the worker: first the ending, and then that its thread is free.
        self.ending: Ending | None = None
        self.holds_thread = True

    def seconds_left(self, now: datetime) -> float:
        """Until its timeout. Negative after that."""
        timeout = self.firing.options.timeout
        if timeout is None:
            return inf
        return round(timeout + self.attempt.seconds_loading() - (now - self.launched_at).total_seconds(), 6)

    def request_stop(self, cause: StopCause) -> None:
        """The first request counts."""
        with self._stop_lock:
            if self.stop_cause is not None:
                return
            self.stop_cause = cause
        self.attempt.request_stop(cause)

    def give_up(self) -> None:
        self.is_given_up = True
        self.request_stop(StopCause.REQUEST)
