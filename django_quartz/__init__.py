"""Quartz's scheduling model as a Django app."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from django_quartz.errors import AlreadyScheduled, SchedulerError
from django_quartz.jobs.context import JobContext
from django_quartz.jobs.data import JobDataMap
from django_quartz.jobs.decorator import job
from django_quartz.jobs.errors import JobExecutionError, JobStopped
from django_quartz.jobs.job_class import Job
from django_quartz.jobs.listeners import JobListener, SchedulerListener, SchedulerPlugin, TriggerListener
from django_quartz.schedules import (
    After,
    At,
    BusinessDay,
    Cron,
    DailyWindow,
    Every,
    InvalidSchedule,
    Recurrence,
    Schedule,
)

if TYPE_CHECKING:
    from django_quartz.runtime.scheduler import Scheduler
    from django_quartz.scheduling import schedule, schedule_many, unschedule

__all__ = [
    "After",
    "AlreadyScheduled",
    "At",
    "BusinessDay",
    "Cron",
    "DailyWindow",
    "Every",
    "InvalidSchedule",
    "Job",
    "JobContext",
    "JobDataMap",
    "JobExecutionError",
    "JobListener",
    "JobStopped",
    "Recurrence",
    "Schedule",
    "Scheduler",
    "SchedulerError",
    "SchedulerListener",
    "SchedulerPlugin",
    "TriggerListener",
    "job",
    "schedule",
    "schedule_many",
    "unschedule",
]

# These need the models, which can't be imported while settings.py is being read.
_LAZY = {
    "Scheduler": "django_quartz.runtime.scheduler",
    "schedule": "django_quartz.scheduling",
    "schedule_many": "django_quartz.scheduling",
    "unschedule": "django_quartz.scheduling",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> Any:
        if name not in _LAZY:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(import_module(_LAZY[name]), name)
