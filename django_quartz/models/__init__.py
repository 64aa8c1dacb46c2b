from django_quartz.models.calendar import Calendar
from django_quartz.models.checkpoint import Checkpoint
from django_quartz.models.data_copy import DataCopy
from django_quartz.models.execution import Execution
from django_quartz.models.job_detail import JobDetail
from django_quartz.models.node import Node
from django_quartz.models.thinning import SpentFire, Thinning
from django_quartz.models.trigger import Trigger

__all__ = [
    "Calendar",
    "Checkpoint",
    "DataCopy",
    "Execution",
    "JobDetail",
    "Node",
    "SpentFire",
    "Thinning",
    "Trigger",
]
