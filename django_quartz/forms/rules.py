"""The iCalendar rules that are picked from controls.

Each writer guesses the controls from a rule, and offers them only if they make that very rule again.
"""

from dataclasses import replace
from datetime import date, datetime, time, timedelta
from typing import Any
from zoneinfo import ZoneInfo

from django_quartz.clock import local_now
from django_quartz.dates import even_minute
from django_quartz.forms.times import write_time
from django_quartz.schedules import Recurrence
from django_quartz.schedules.recurrence.reading import read_rule
from django_quartz.schedules.recurrence.rule import Rule, Weekday
from django_quartz.schedules.wording import WEEKDAY_CODES

DAYS_OF_MONTH = (*range(1, 31), -1)
WEEKS_OF_MONTH = (1, 2, 3, 4, -1)


def read_weekly(
    days_of_week: list[str], weeks: int, time_of_day: time, starting: date | None, tz: ZoneInfo
) -> Recurrence:
    days = sorted({WEEKDAY_CODES.index(code) for code in days_of_week})
    start = None
    if starting or weeks > 1:  # The start says which weeks are meant, so it is itself a fire.
        now = local_now().astimezone(tz).replace(tzinfo=None)
        start = datetime.combine(starting or now.date(), time_of_day)
        while start.weekday() not in days or (not starting and start <= now):
            start += timedelta(days=1)
    return _rule("WEEKLY", time_of_day, tz, interval=weeks, weekdays=tuple(map(Weekday, days)), start=start)


def write_weekly(schedule: Recurrence) -> dict[str, Any] | None:
    rule, at = _taken_apart(schedule)
    days = [WEEKDAY_CODES[weekday.day] for weekday in rule.weekdays]
    starting = rule.start.date() if rule.start else None
    if rule.frequency != "WEEKLY" or not days:
        return None
    if schedule != read_weekly(days, rule.interval, at, starting, schedule.zone):
        return None
    return {
        "days_of_week": days,
        "weeks": str(rule.interval),
        "time_of_day": write_time(at),
        "starting": starting.isoformat() if starting else "",
    }


def read_monthly(day_of_month: int, time_of_day: time, tz: ZoneInfo) -> Recurrence:
    if day_of_month > 28:  # Whichever comes first, so that February isn't left out.
        return _rule("MONTHLY", time_of_day, tz, monthdays=(day_of_month, -1), positions=(1,))
    return _rule("MONTHLY", time_of_day, tz, monthdays=(day_of_month,))


def write_monthly(schedule: Recurrence) -> dict[str, Any] | None:
    rule, at = _taken_apart(schedule)
    day = max(rule.monthdays, default=0)
    if day not in DAYS_OF_MONTH or schedule != read_monthly(day, at, schedule.zone):
        return None
    return {"day_of_month": str(day), "time_of_day": write_time(at)}


def read_monthly_weekday(week_of_month: int, weekday: str, time_of_day: time, tz: ZoneInfo) -> Recurrence:
    return _rule("MONTHLY", time_of_day, tz, weekdays=(Weekday(WEEKDAY_CODES.index(weekday), week_of_month),))


def write_monthly_weekday(schedule: Recurrence) -> dict[str, Any] | None:
    rule, at = _taken_apart(schedule)
    day, week = max(rule.weekdays, default=Weekday(0))
    weekday = WEEKDAY_CODES[day]
    if week not in WEEKS_OF_MONTH or schedule != read_monthly_weekday(week, weekday, at, schedule.zone):
        return None
    return {"week_of_month": str(week), "weekday": weekday, "time_of_day": write_time(at)}


def starting_now(schedule: Recurrence) -> Recurrence:
    start = even_minute(local_now()).astimezone(schedule.zone).replace(tzinfo=None)
    return Recurrence(str(replace(read_rule(schedule.rule).rule, start=start)), schedule.zone)


def _rule(frequency: str, at: time, tz: ZoneInfo, **parts: Any) -> Recurrence:
    rule = Rule(frequency, hours=(at.hour,), minutes=(at.minute,), seconds=(at.second,), **parts)
    return Recurrence(str(rule), tz)


def _taken_apart(schedule: Recurrence) -> tuple[Rule, time]:
    rule = read_rule(schedule.rule).rule
    hour, minute, second = (max(part, default=0) for part in (rule.hours, rule.minutes, rule.seconds))
    return rule, time(hour, minute, second)
