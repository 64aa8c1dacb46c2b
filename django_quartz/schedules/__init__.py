"""Pure time arithmetic: schedules, calendars, daylight saving and misfires. No ORM and no clock.

The values and `Timeline` are here. `cron` and `recurrence` read and describe their notations, `calendars`
reads what a calendar excludes, and `search` finds fires. Nothing outside this package imports `search`: ask
a `Timeline`.
"""

from .after import After
from .at import At
from .business_day import BusinessDay
from .calendar_rules import CalendarRules
from .conversion import as_schedule, schedule_from_json, schedule_from_text, schedule_to_text
from .cron_schedule import Cron
from .daily_window import DailyWindow
from .every import Every
from .frequency import shortest_gap
from .invalid import InvalidSchedule
from .recurrence_schedule import Recurrence
from .schedule import Schedule
from .timeline import Fire, Missed, Step, Timeline

__all__ = [
    "After",
    "At",
    "BusinessDay",
    "CalendarRules",
    "Cron",
    "DailyWindow",
    "Every",
    "Fire",
    "InvalidSchedule",
    "Missed",
    "Recurrence",
    "Schedule",
    "Step",
    "Timeline",
    "as_schedule",
    "schedule_from_json",
    "schedule_from_text",
    "schedule_to_text",
    "shortest_gap",
]
