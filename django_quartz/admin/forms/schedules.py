"""Between a schedule and the fields that edit it."""

import re
from collections.abc import Mapping
from datetime import datetime, time, tzinfo
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.utils import timezone
from django.utils.dates import WEEKDAYS_ABBR
from django.utils.translation import gettext, gettext_lazy

from django_quartz.schedules import At, Cron, DailyWindow, Every, InvalidSchedule, Schedule
from django_quartz.schedules.inputs import tidy
from django_quartz.schedules.wording import WEEKDAY_CODES
from django_quartz.validation import check_instant, invalid

KINDS = {
    "cron": gettext_lazy("Cron expression"),
    "every": gettext_lazy("Interval"),
    "window": gettext_lazy("Daily window"),
    "at": gettext_lazy("Once"),
}
#: The fields that each kind reads. A fault of the whole schedule shows at the first.
FIELDS_OF = {
    "cron": ("expression", "tz"),
    "every": ("interval", "repeat", "tz"),
    "window": ("interval", "window_start", "window_end", "weekdays", "tz"),
    "at": ("instant", "tz"),
}
WEEKDAYS = [(code, WEEKDAYS_ABBR[number]) for number, code in enumerate(WEEKDAY_CODES)]

_UNITS = ("years", "months", "weeks", "days", "hours", "minutes", "seconds")
_SHORT_UNITS = {"m": "minutes", "mins": "minutes", "secs": "seconds", "hr": "hours", "hrs": "hours"}
_AMOUNT = re.compile(r"([0-9]*\.?[0-9]+(?:e-[0-9]+)?) ?([a-z]+)(?:,? and |, ?| |)")
_BLAMED = {"start": "window_start", "end": "window_end"}


def values_of(schedule: Schedule) -> dict[str, Any]:
    values: dict[str, Any] = {"tz": schedule.tz or timezone.get_current_timezone_name()}
    if isinstance(schedule, Cron):
        return values | {"kind": "cron", "expression": schedule.expression}
    if isinstance(schedule, At):
        return values | {"kind": "at", "instant": write_instant(schedule.instant, zone_of(schedule))}
    amounts = {unit: amount for unit in _UNITS if (amount := getattr(schedule, unit, 0))}
    words = (f"{amount} {unit[:-1] if amount == 1 else unit}" for unit, amount in amounts.items())
    values["interval"] = " ".join(words) or "0 seconds"
    if isinstance(schedule, Every):
        return values | {"kind": "every", "repeat": schedule.repeat}
    assert isinstance(schedule, DailyWindow)
    ends = {"window_start": write_time(schedule.start), "window_end": write_time(schedule.end)}
    return values | ends | {"kind": "window", "weekdays": list(schedule.weekdays)}


def schedule_of(values: Mapping[str, Any], zone: tzinfo) -> Schedule:
    """Raises a ValidationError that is keyed by the form's field."""
    kind, tz = values["kind"], str(zone)
    for name in FIELDS_OF[kind]:
        if name not in ("tz", "repeat") and not values[name]:
            raise ValidationError({name: ValidationError(gettext("This field is required."), "required")})
    try:
        if kind == "cron":
            return Cron(values["expression"], tz)
        if kind == "at":
            return At(read_instant("instant", values["instant"], zone), tz)
        amounts = _read_interval(values["interval"])
        if kind == "every":
            return Every(**amounts, repeat=values["repeat"], tz=tz)
        if amounts.keys() - {"hours", "minutes", "seconds"}:
            raise invalid("interval", gettext("Within a day, use hours, minutes or seconds."))
        start, end = values["window_start"], values["window_end"]
        return DailyWindow(start, end, **amounts, weekdays=values["weekdays"], tz=tz)
    except InvalidSchedule as error:
        blamed = _BLAMED.get(error.field or "", error.field)
        raise invalid(blamed if blamed in FIELDS_OF[kind] else FIELDS_OF[kind][0], str(error)) from error


def zone_of(schedule: Schedule) -> tzinfo:
    """The schedule's zone, or the reader's for a schedule that has none."""
    return schedule.zone if schedule.tz else timezone.get_current_timezone()


def write_time(value: time) -> str:
    return value.isoformat("seconds" if value.second else "minutes")


def write_instant(instant: datetime | None, zone: tzinfo) -> str:
    if instant is None:
        return ""
    local = instant.astimezone(zone)
    is_ambiguous = local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset()
    return (local if is_ambiguous else local.replace(tzinfo=None)).isoformat(" ", "seconds")


def read_instant(name: str, text: str, zone: tzinfo) -> datetime:
    field = forms.DateTimeField(
        error_messages={"invalid": gettext("Write a date and a time, such as 2027-12-24 18:00.")}
    )
    try:
        with timezone.override(zone):
            instant: datetime = field.clean(tidy(text))
    except ValidationError as error:
        advice = gettext(" Choose another time, or add its offset, such as +01:00.")
        raise invalid(name, error.messages[0] + advice * (error.code == "ambiguous_timezone")) from error
    check_instant(name, instant)
    return instant


def _read_interval(text: str) -> dict[str, Any]:
    text = " ".join(tidy(text).lower().split()).removeprefix("every ")
    text = text if re.search("[0-9]", text) else f"1 {text}"
    amounts: dict[str, Any] = {}
    position = 0
    while match := _AMOUNT.match(text, position):
        unit = _SHORT_UNITS.get(match[2]) or next((u for u in _UNITS if u.startswith(match[2])), None)
        if unit is None or unit in amounts:
            break
        amounts[unit], position = float(match[1]), match.end()
    if position < len(text):
        advice = gettext("Write numbers with their units, such as “15 minutes” or “1 hour 30 minutes”.")
        raise invalid("interval", advice)
    return amounts
