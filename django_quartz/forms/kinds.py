"""The kinds of schedule that a person chooses from, each with the way from its inputs and back."""

from collections.abc import Callable, Iterable
from datetime import time
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from django_quartz.forms import rules
from django_quartz.forms.intervals import read_interval, write_interval
from django_quartz.forms.times import read_instant, write_instant, write_time
from django_quartz.schedules import At, BusinessDay, Cron, DailyWindow, Every, Recurrence, Schedule
from django_quartz.schedules.business_day import PERIODS
from django_quartz.validation import invalid

#: By the name of an input, what it holds.
Values = dict[str, Any]


class Kind(NamedTuple):
    label: Any
    #: The inputs that it reads, besides the zone. A fault of the whole schedule is laid at the first.
    inputs: tuple[str, ...]
    makes: type[Schedule]
    #: Takes the cleaned inputs and `tz` by their names.
    read: Callable[..., Schedule]
    #: Gives None for a schedule that these inputs can't say.
    write: Callable[[Any], Values | None]


def _read_daily(time_of_day: time, weekdays: Iterable[str], tz: ZoneInfo) -> Schedule:
    # As a Cron, it couldn't be told from an expression that someone typed.
    return DailyWindow(time_of_day, time_of_day, hours=24, weekdays=weekdays, tz=tz)


def _write_daily(schedule: DailyWindow) -> Values | None:
    if schedule != _read_daily(schedule.start, schedule.weekdays, schedule.zone):
        return None
    return {"time_of_day": write_time(schedule.start), "weekdays": list(schedule.weekdays)}


def _read_business_day(
    business_day: int, counted_from: str, period: str, time_of_day: time, tz: ZoneInfo
) -> Schedule:
    if business_day > PERIODS[period]:
        raise invalid("business_day", gettext("The period hasn't that many days. Choose a lower number."))
    return BusinessDay(-business_day if counted_from == "end" else business_day, time_of_day, period, tz)


def _write_business_day(schedule: BusinessDay) -> Values:
    return {
        "business_day": str(abs(schedule.n)),
        "counted_from": "end" if schedule.n < 0 else "start",
        "period": schedule.of,
        "time_of_day": write_time(schedule.at),
    }


def _read_every(interval: str, repeat: int | None, from_end: bool, tz: ZoneInfo) -> Schedule:
    return Every(**read_interval("interval", interval), repeat=repeat, from_end=from_end, tz=tz)


def _write_every(schedule: Every) -> Values:
    repeat = "" if schedule.repeat is None else str(schedule.repeat)
    return {"interval": write_interval(schedule), "repeat": repeat, "from_end": schedule.from_end}


def _read_window(
    interval: str, window_start: time, window_end: time, weekdays: Iterable[str], tz: ZoneInfo
) -> Schedule:
    amounts = read_interval("interval", interval)
    if amounts.keys() - {"hours", "minutes", "seconds"}:
        raise invalid("interval", gettext("Within a day, use hours, minutes or seconds."))
    return DailyWindow(window_start, window_end, **amounts, weekdays=weekdays, tz=tz)


def _write_window(schedule: DailyWindow) -> Values:
    return {
        "interval": write_interval(schedule),
        "window_start": write_time(schedule.start),
        "window_end": write_time(schedule.end),
        "weekdays": list(schedule.weekdays),
    }


def _read_at(instant: str, tz: ZoneInfo) -> Schedule:
    return At(read_instant("instant", instant, tz), tz)


def _write_at(schedule: At) -> Values:
    return {"instant": write_instant(schedule.instant, schedule.shown_zone)}


def _read_rule(rule: str, tz: ZoneInfo) -> Schedule:
    """Left to count from a trigger's start, it could fire at other times than those that were checked."""
    schedule = Recurrence(rule, tz)
    return rules.starting_now(schedule) if depends_on_start(schedule) else schedule


#: A schedule is shown as the first of these that can say it.
KINDS = {
    "daily": Kind(_("Daily"), ("time_of_day", "weekdays"), DailyWindow, _read_daily, _write_daily),
    "weekly": Kind(
        _("Weekly, or every few weeks"),
        ("days_of_week", "weeks", "time_of_day", "starting"),
        Recurrence,
        rules.read_weekly,
        rules.write_weekly,
    ),
    "monthly": Kind(
        _("Monthly, on a date"),
        ("day_of_month", "time_of_day"),
        Recurrence,
        rules.read_monthly,
        rules.write_monthly,
    ),
    "monthly_weekday": Kind(
        _("Monthly, on a weekday"),
        ("week_of_month", "weekday", "time_of_day"),
        Recurrence,
        rules.read_monthly_weekday,
        rules.write_monthly_weekday,
    ),
    "business_day": Kind(
        _("On a business day"),
        ("business_day", "counted_from", "period", "time_of_day"),
        BusinessDay,
        _read_business_day,
        _write_business_day,
    ),
    "every": Kind(_("At an interval"), ("interval", "repeat", "from_end"), Every, _read_every, _write_every),
    "window": Kind(
        _("Several times a day"),
        ("interval", "window_start", "window_end", "weekdays"),
        DailyWindow,
        _read_window,
        _write_window,
    ),
    "at": Kind(_("Once"), ("instant",), At, _read_at, _write_at),
    "cron": Kind(
        _("Cron expression"), ("expression",), Cron, Cron, lambda cron: {"expression": cron.expression}
    ),
    "rule": Kind(_("iCalendar rule"), ("rule",), Recurrence, _read_rule, lambda rule: {"rule": rule.rule}),
}


def depends_on_start(schedule: Schedule) -> bool:
    """As `counts_from_start`, but false for a rule from the controls, which names its days and its time."""
    if isinstance(schedule, Recurrence):
        spelt_out = (rules.write_weekly, rules.write_monthly, rules.write_monthly_weekday)
        return schedule.counts_from_start and not any(write(schedule) for write in spelt_out)
    return schedule.counts_from_start
