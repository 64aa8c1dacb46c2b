from django_quartz.models.alert import Alert
from django_quartz.models.alert_state import Delivery, Lookout, Tally
from django_quartz.models.arrival import Arrival
from django_quartz.models.backfill_fire import BackfillFire
from django_quartz.models.calendar import Calendar
from django_quartz.models.checkpoint import Checkpoint
from django_quartz.models.data_copy import DataCopy
from django_quartz.models.dependency import Dependency
from django_quartz.models.execution import Execution
from django_quartz.models.fields import ScheduleField
from django_quartz.models.job_detail import JobDetail
from django_quartz.models.node import Node
from django_quartz.models.slot import Slot
from django_quartz.models.thinning import SpentFire, Thinning
from django_quartz.models.trigger import Trigger

__all__ = [
    "Alert",
    "Arrival",
    "BackfillFire",
    "Calendar",
    "Checkpoint",
    "DataCopy",
    "Delivery",
    "Dependency",
    "Execution",
    "JobDetail",
    "Lookout",
    "Node",
    "ScheduleField",
    "Slot",
    "SpentFire",
    "Tally",
    "Thinning",
    "Trigger",
]
