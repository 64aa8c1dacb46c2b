"""Repairing a calendar that can't be read: each nominal time must still fire once."""

from datetime import date, timedelta
from typing import TYPE_CHECKING
from zoneinfo import ZoneInfo

from django.db.models import Max

from django_quartz.models.thinning import SpentFire
from django_quartz.schedules import CalendarRules, Timeline

if TYPE_CHECKING:
    from django_quartz.models.retiming import TriggerRetiming

_MAX_DAYS = 4000


def rules_that_fit(trigger: "TriggerRetiming", repaired: Timeline) -> CalendarRules:
    """Stands in for the unreadable rules. It excludes the days on which the trigger knew of no fire."""
    zone = repaired.schedule.zone
    if not repaired.schedule.keeps_wall_time and repaired.calendar:
        zone = ZoneInfo(repaired.calendar.to_json()["tz"])
    settled = trigger.settled_through.astimezone(zone).date()
    fire = None if trigger.is_provisional else trigger.pending
    days: set[date] = set()
    if fire:
        day, nominal_day = (instant.astimezone(zone).date() for instant in fire)
        # Nothing fires before that day, and the fire was moved over the days from its nominal one.
        days = _days(settled + timedelta(days=1), day) | _days(*sorted([day, nominal_day]))
        days.discard(day)
    else:
        # The last fire may have run early.
        proofs = trigger.executions, SpentFire.objects.filter(trigger_id=trigger.pk)
        times = [rows.aggregate(latest=Max("nominal_time"))["latest"] for rows in proofs]
        latest = max(filter(None, times), default=None)
        if latest:
            days = _days(settled + timedelta(days=1), latest.astimezone(zone).date())
    return CalendarRules(tz=zone, exclude_dates=sorted(days))


def _days(first: date, last: date) -> set[date]:
    count = min((last - first).days + 1, _MAX_DAYS)
    return {first + timedelta(days=number) for number in range(count)}
