from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import sentry_sdk
from django.core.exceptions import ImproperlyConfigured
from sentry_sdk.scope import add_global_event_processor

from django_quartz.contrib.sentry import events
from django_quartz.contrib.sentry.monitors import Monitors
from django_quartz.jobs.context import JobContext
from django_quartz.jobs.listeners import SchedulerPlugin
from django_quartz.jobs.outcome import Status
from django_quartz.jobs.run_log import current_log
from django_quartz.log import logger, repeats_a_failure
from django_quartz.models import Execution
from django_quartz.runtime.hooks import FailedRun, FailureListener
from django_quartz.runtime.scheduler import Scheduler
from django_quartz.signals import execution_finished

#: The plugins whose schedulers run in this process. They share the signal, so the first answers it.
_started: list["SentryPlugin"] = []


@add_global_event_processor
def _screen(event: Any, hint: Any) -> Any:
    """For every event of this process, also those from outside a run."""
    record = (hint or {}).get("log_record")
    if record and _started and repeats_a_failure(record):
        return None  # Sentry's logging integration would make a second event of each failure.
    if record and record.name.startswith(logger.name):
        events.drop_variables(event)
    events.drop_our_parameters(event)
    return event


class SentryPlugin(SchedulerPlugin):
    def __init__(self, monitors: bool = True, monitor_config: Mapping[str, Any] | None = None) -> None:
        if not isinstance(monitors, bool) or not isinstance(monitor_config or {}, Mapping):
            raise ImproperlyConfigured(
                "The Sentry plugin's `monitors` must be True or False, and its `monitor_config` a dict."
            )
        self._wants_monitors, self._monitor_config = monitors, monitor_config or {}
        self._monitors: Monitors | None = None

    def initialize(self, name: str, scheduler: Scheduler) -> None:
        if self._wants_monitors:
            self._monitors = Monitors(scheduler.config, self._monitor_config)
        scheduler.add_listener(SentryListener(self._monitors))

    def start(self) -> None:
        _started.append(self)
        execution_finished.connect(self._finished, sender=Execution)

    def shutdown(self) -> None:
        execution_finished.disconnect(self._finished, sender=Execution)
        _started.remove(self)
        sentry_sdk.flush()

    def _finished(self, execution: Execution, **_: object) -> None:
        """For what a run can't tell by itself: that it was lost, and whether its fire is over."""
        if _started[:1] != [self] or not sentry_sdk.is_initialized():
            return
        if execution.status == Status.LOST:
            events.capture_lost(execution)
        if self._monitors:
            self._monitors.finish(execution)


class SentryListener(FailureListener):
    def __init__(self, monitors: Monitors | None) -> None:
        self._monitors = monitors

    @contextmanager
    def around(self, context: JobContext) -> Iterator[None]:
        if context.refire_count == 0 and sentry_sdk.is_initialized():
            try:
                self._begin(context)
            except Exception:  # Watching a job mustn't fail it.
                logger.warning("Couldn't tell Sentry of run #%s.", context.execution_id, exc_info=True)
        yield

    def _begin(self, context: JobContext) -> None:
        # A run has its own context variables, so this scope is its own, and lasts until it has ended.
        log = current_log.get()
        assert log is not None
        events.prepare(sentry_sdk.get_isolation_scope(), context, log.secrets)
        if self._monitors:
            self._monitors.begin(context)

    def run_failed(self, run: FailedRun) -> None:
        events.capture_failure(run)
