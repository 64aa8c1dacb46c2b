"""A form field for a schedule.

`inputs` has the controls, `kinds` the way from them to a schedule and back, and `editor` both together.
"""

from django_quartz.forms.field import ScheduleField
from django_quartz.forms.widget import ScheduleWidget

__all__ = ["ScheduleField", "ScheduleWidget"]
