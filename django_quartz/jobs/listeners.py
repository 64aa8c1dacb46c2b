"""Base classes for hooks around runs. Override only what you need."""

from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from django_quartz.jobs.context import JobContext

if TYPE_CHECKING:
    from django_quartz.models import Trigger
    from django_quartz.runtime.scheduler import Scheduler


class TriggerListener:
    def trigger_fired(self, context: JobContext) -> None:
        """A fire is about to run."""

    def veto_job_execution(self, context: JobContext) -> bool:
        """Return True to use up this fire without running the job."""
        return False

    def trigger_complete(self, context: JobContext) -> None:
        """The job has run, refires included."""

    def trigger_misfired(self, trigger: "Trigger") -> None:
        """The trigger was more than MISFIRE_THRESHOLD late, and its policy has been applied."""


class JobListener:
    def job_to_be_executed(self, context: JobContext) -> None:
        """The job's code is about to be called."""

    def around(self, context: JobContext) -> AbstractContextManager[object]:
        """The job's code is called inside this, on its own thread or in its own process."""
        return nullcontext()

    def job_execution_vetoed(self, context: JobContext) -> None:
        """A trigger listener vetoed the fire."""

    def job_was_executed(self, context: JobContext, error: BaseException | None) -> None:
        """The job's code returned, or raised `error`."""


class SchedulerListener:
    def scheduler_started(self, scheduler: "Scheduler") -> None:
        """The scheduler started, or left standby."""

    def scheduler_in_standby(self, scheduler: "Scheduler") -> None:
        """The scheduler stopped taking new work."""

    def scheduler_shutdown(self, scheduler: "Scheduler") -> None:
        """The scheduler's last run has ended."""

    def scheduler_error(self, error: Exception) -> None:
        """The scheduler's own work failed, as in a database outage. It keeps trying."""


class SchedulerPlugin:
    def initialize(self, name: str, scheduler: "Scheduler") -> None:
        """The scheduler has been made. This is the place to add listeners."""

    def start(self) -> None:
        """The scheduler is starting for the first time."""

    def shutdown(self) -> None:
        """The scheduler's last run has ended."""


Listener = TriggerListener | JobListener | SchedulerListener
