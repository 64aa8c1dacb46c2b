"""How a stop request reaches a run's code: first as a request, and then by what force a thread allows."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from typing import Any

from django.db import DatabaseError
from django.db.backends.base.base import BaseDatabaseWrapper

from django_quartz.db import sessions
from django_quartz.jobs.outcome import StopCause
from django_quartz.jobs.run_log import RunLog, current_log
from django_quartz.log import logger
from django_quartz.runtime.coroutines import completed
from django_quartz.store.firing import Firing


class Stop:
    def __init__(self, firing: Firing, log: RunLog) -> None:
        self._firing, self._log = firing, log
        self.cause: StopCause | None = None
        #: While an async job is being awaited: its task, and the thread of its loop.
        self.task: asyncio.Task[Any] | None = None
        self.loop_thread: int | None = None
        self._was_told = self._cancelled_queries = False
        self._hook: Callable[[], Any] | None = None
        self._sleepers: list[Callable[[], object]] = []
        #: Those of its thread, while the run lasts.
        self.connections: Sequence[BaseDatabaseWrapper] = ()
        self._lock = threading.Lock()
        #: Held while queries are being cancelled.
        self._cancelling = threading.Lock()

    # From other threads.

    def request(self, cause: StopCause) -> None:
        with self._lock:
            if self.cause is not None:
                return
            self.cause = cause
            for wake in self._sleepers:
                with suppress(RuntimeError):  # Its event loop has closed.
                    wake()
            hook = self._hook
            self._was_told |= hook is not None
        if hook is not None:
            self._call_hook(hook)

    def cancel_task(self) -> None:
        def cancel() -> None:
            if task is not None and task is self.task:
                self._was_told = True
                task.cancel()

        task = self.task
        if task is not None:
            with suppress(RuntimeError):  # Its event loop has closed.
                task.get_loop().call_soon_threadsafe(cancel)

    def cancel_queries(self) -> None:
        def cancel() -> None:
            with self._cancelling:
                self._cancelled_queries = True
                for connection in self.connections:
                    if sessions.cancel_query_of(connection):
                        self._was_told = True

        if not self._cancelling.locked():
            self._in_background(cancel)

    # For the job.

    def is_requested(self) -> bool:
        if self.cause is None:
            return False
        self._was_told = True
        return True

    def sleep(self, seconds: float) -> None:
        woken = threading.Event()
        try:
            if self._add_sleeper(woken.set) and woken.wait(seconds):
                self._was_told = True
        finally:
            self._remove_sleeper(woken.set)

    async def asleep(self, seconds: float) -> None:
        def wake() -> None:
            loop.call_soon_threadsafe(woken.set)

        loop, woken = asyncio.get_running_loop(), asyncio.Event()
        try:
            if self._add_sleeper(wake):
                with suppress(TimeoutError):
                    await asyncio.wait_for(woken.wait(), seconds)
                    self._was_told = True
        finally:
            self._remove_sleeper(wake)

    # For the attempt.

    def set_hook(self, hook: Callable[[], Any] | None) -> bool:
        """A Job's stop(), or None once its execute() is over. Returns whether it has missed the request."""
        with self._lock:
            self._hook = hook
            return self.cause is not None

    def wait_for_cancelling(self) -> None:
        """A query may fail before the call that cancelled it has returned."""
        if self._cancelled_queries:
            with self._cancelling:
                pass

    async def cancellable(self, job: Awaitable[Any]) -> Any:
        self.task, self.loop_thread = asyncio.current_task(), threading.get_ident()
        try:
            return await job
        finally:
            self.task = None

    def told(self, error: BaseException | None) -> StopCause | None:
        """Why the job was asked to stop, if it has heard. Only by its error does SQLite show a cancel."""
        self.wait_for_cancelling()
        has_heard = self._was_told or (self._cancelled_queries and isinstance(error, DatabaseError))
        return self.cause if has_heard else None

    def _add_sleeper(self, wake: Callable[[], object]) -> bool:
        """False if the request has come already."""
        with self._lock:
            self._sleepers.append(wake)
        return not self.is_requested()

    def _remove_sleeper(self, wake: Callable[[], object]) -> None:
        with self._lock, suppress(ValueError):
            self._sleepers.remove(wake)

    def _call_hook(self, hook: Callable[[], Any]) -> None:
        def call() -> None:
            current_log.set(self._log)
            try:
                completed(hook())
            except BaseException:
                logger.exception("The stop() of job %s failed.", self._firing.job_key)

        self._in_background(call)

    def _in_background(self, work: Callable[[], None]) -> None:
        def run() -> None:
            try:
                work()
            finally:
                sessions.disconnect()

        threading.Thread(target=run, name=f"quartz-stop-{self._firing.execution_id}", daemon=True).start()
