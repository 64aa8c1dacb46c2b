"""One child, from its start until it and all that it started are gone."""

import os
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing, suppress
from math import inf
from multiprocessing.connection import Connection, wait
from multiprocessing.process import BaseProcess
from typing import Any

from django_quartz.jobs.outcome import StopCause
from django_quartz.jobs.run_log import RunLog
from django_quartz.jobs.values import MAX_TEXT
from django_quartz.runtime.process import family, starting
from django_quartz.runtime.process.line import Line, open_line, receive, send
from django_quartz.runtime.process.order import Order, ending_from_json
from django_quartz.store.ending import Ending

#: For its exit handlers, once it has sent its ending.
_SECONDS_TO_EXIT = 5


class Supervision:
    """Its attributes are what the child has said so far."""

    def __init__(
        self, log: RunLog, on_call: Callable[[], None], stop_cause: Callable[[], StopCause | None]
    ) -> None:
        self._log, self._on_call, self._stop_cause = log, on_call, stop_cause
        self.progress: dict[str, Any] | None = None
        self.has_checkpointed = False
        #: The databases that it has connected to.
        self.aliases: set[str] = set()
        #: How often it has called the job, and whether the last call is still going on.
        self.calls, self.is_in_job = 0, False
        self.ending: Ending | None = None
        #: Why it gave up without one.
        self.complaint = ""
        self.stacks = ""
        self.was_killed = False
        self._process: BaseProcess | None = None
        self._process_lock = threading.Lock()
        self._exit_by = inf

    def kill(self) -> None:
        """From any thread."""
        self.was_killed = True
        self._kill_family()

    def run(self, order: Order) -> int:
        """Returns its exit status, which is negative for a signal."""
        line, childs_line = open_line()
        with closing(line):
            with closing(childs_line):
                process = self._process = starting.start(
                    childs_line, f"quartz-run-{order.firing.execution_id}"
                )
            try:
                if not self.was_killed:
                    with suppress(OSError):  # It has died already.
                        send(line.talk, "order", order.to_json())
                    self._listen(line, process.sentinel)
            finally:
                self._kill_family()
                with self._process_lock:
                    self._process = None
                status = starting.exit_status(process)
            self._hear_the_rest(line)
        return status

    def _kill_family(self) -> None:
        with self._process_lock:
            if self._process and self._process.pid:
                family.kill(self._process.pid)
                self._process.kill()  # It may not head its family yet.

    def _listen(self, line: Line, has_exited: int) -> None:
        ends = [line.talk, line.reports, line.stacks]
        while (seconds := self._exit_by - time.monotonic()) > 0:
            ready = wait([has_exited, *ends], min(seconds, 3600))
            if has_exited in ready:
                return
            ends = [end for end in ends if end not in ready or self._hear(line, end)]

    def _hear_the_rest(self, line: Line) -> None:
        by = time.monotonic() + _SECONDS_TO_EXIT  # A fork that has left the family may go on logging.
        for end in (line.talk, line.reports, line.stacks):
            with suppress(OSError):
                while time.monotonic() < by and end.poll() and self._hear(line, end):
                    pass

    def _hear(self, line: Line, end: Connection) -> bool:
        """Takes one message. False if there will be no more."""
        try:
            if end is line.stacks:
                text = b"" if sys.platform == "win32" else os.read(end.fileno(), MAX_TEXT)
                self.stacks = (self.stacks + text.decode(errors="replace"))[-MAX_TEXT:]
                return bool(text)
            kind, value = receive(end)
        except (OSError, EOFError):
            return False
        self._note(kind, value, line)
        return True

    def _note(self, kind: str, value: Any, line: Line) -> None:
        match kind:
            case "log":
                self._log.write(value)
            case "progress":
                self.progress = value
            case "are you there":
                with suppress(OSError):
                    send(line.talk, "yes", self._stop_cause())
            case "connected":
                self.aliases.add(value)
            case "calling":
                self.calls, self.is_in_job = self.calls + 1, True
                self._on_call()
            case "returned":
                self.is_in_job = False
            case "checkpointing":
                self.has_checkpointed = True
            case "ending":
                self.ending, self._exit_by = ending_from_json(value), time.monotonic() + _SECONDS_TO_EXIT
            case "complaint":
                self.complaint = value
