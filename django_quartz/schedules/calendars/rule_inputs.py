"""Calendar rules as people type and paste them. Dates with a year are in `closing_days`."""

import re
from collections.abc import Callable
from datetime import date, time, timedelta
from typing import TypeVar

from ..cron.parsing import read_expression
from ..inputs import read_items, read_time
from ..invalid import InvalidSchedule, shown
from ..wording import listed
from .written_dates import MONTH, TO, month_number

_Day = TypeVar("_Day", date, int)

LEAP_YEAR = 2000
_MOST_NAMED = 400
_DAY = r"(?P<day>[0-9]{1,2})(?:st|nd|rd|th|\.)?"
_DAYS_OF_THE_YEAR = [
    re.compile(form, re.IGNORECASE)
    for form in (
        r"(?P<month>[0-9]{1,2})-(?P<day>[0-9]{1,2})",
        r"(?P<day>[0-9]{1,2})\. ?(?P<month>[0-9]{1,2})\.?",
        r"(?P<month>[0-9]{1,2})/(?P<day>1[3-9]|[23][0-9])",
        r"(?P<day>1[3-9]|[23][0-9])/(?P<month>[0-9]{1,2})",
        rf"{_DAY}(?:[- ]| of )(?P<month>{MONTH})",
        rf"(?P<month>{MONTH}) {_DAY}",
    )
]
_TO = re.compile(TO, re.IGNORECASE)
_MONTHDAYS = re.compile(r"([0-9]{1,4})(?:st|nd|rd|th|\.)?(?:-([0-9]{1,2})(?:st|nd|rd|th|\.)?)?")


def read_annual(value: object) -> tuple[str, ...]:
    items: list[object] = []
    for item in read_items(value, "exclude_annual", r"[,;\t\r\n]"):
        if not isinstance(item, str):
            items.append(item)
        elif all(re.fullmatch(r"[0-9]+[-/.][0-9]+\.?", word) for word in item.split()):
            items += item.split()
        else:
            items.append(" ".join(item.split()))
    fix = "Write month-day, as in 12-25, or name the month."
    days = _read_each(items, _days_of_the_year, "exclude_annual", "the year", fix)
    return tuple(f"{day:%m-%d}" for day in sorted(days))


def _days_of_the_year(item: object) -> list[date]:
    if isinstance(item, date):
        return [date(LEAP_YEAR, item.month, item.day)]
    if not isinstance(item, str) or len(item) > 100:
        return []
    if day := _day_of_the_year(item):
        return [day]
    for joint in _TO.finditer(item):
        first, last = _day_of_the_year(item[: joint.start()]), _day_of_the_year(item[joint.end() :])
        if first and last:  # It may run over New Year.
            year = [date(LEAP_YEAR, 1, 1) + timedelta(number) for number in range(366)]
            if first <= last:
                return [day for day in year if first <= day <= last]
            return [day for day in year if day >= first or day <= last]
    return []


def _day_of_the_year(text: str) -> date | None:
    for form in _DAYS_OF_THE_YEAR:
        if match := form.fullmatch(text):
            try:
                return date(LEAP_YEAR, month_number(match["month"]), int(match["day"]))
            except ValueError:
                return None
    return None


def read_monthdays(value: object) -> tuple[int, ...]:
    items = read_items(_TO.sub("-", value) if isinstance(value, str) else value, "exclude_monthdays")
    fix = "Use numbers from 1 to 31, or a range such as 1-5."
    return tuple(sorted(_read_each(items, _days_of_the_month, "exclude_monthdays", "the month", fix)))


def _days_of_the_month(item: object) -> list[int]:
    if isinstance(item, str) and (match := _MONTHDAYS.fullmatch(item)):
        first, last = int(match[1]), int(match[2] or match[1])
        return list(range(first, last + 1)) if first >= 1 and last <= 31 else []
    is_number = isinstance(item, int | float) and not isinstance(item, bool)
    return [day for day in range(1, 32) if is_number and day == item]


def _read_each(
    items: list[object], read: Callable[[object], list[_Day]], field: str, whole: str, fix: str
) -> set[_Day]:
    """The days that `read` finds. The error names every item in which it finds none."""
    found = [read(item) for item in items]
    if bad := [shown(item) for item, days in zip(items, found, strict=True) if not days][:_MOST_NAMED]:
        verdict = "are not days" if len(bad) > 1 else "is not a day"
        raise InvalidSchedule(f"{field}: {listed(bad)} {verdict} of {whole}. {fix}", field)
    return {day for days in found for day in days}


def read_range(value: object, field: str) -> tuple[time, time] | None:
    items = read_items(value, field, r"[-,;\n]|\bto\b")
    if not items:
        return None
    if len(items) != 2:
        raise InvalidSchedule(
            f"{field}: Give two times of day, as in 18:00-08:00, not {shown(value)}.", field
        )
    return read_time(items[0], field), read_time(items[1], field)


def read_cron(value: object) -> str:
    if value is None or value == [] or (isinstance(value, str) and not value.strip()):
        return ""
    try:
        expression = read_expression(value)
    except InvalidSchedule as error:
        raise InvalidSchedule(f"exclude_cron: {error.reason}", "exclude_cron") from None
    if expression.zone:
        raise InvalidSchedule(
            f"exclude_cron: A rule has no time zone of its own. Make {expression.zone} the calendar's.",
            "exclude_cron",
        )
    if expression.pattern.calendar_days:
        raise InvalidSchedule(
            "exclude_cron: A calendar can't use C, which itself asks a calendar. Leave it out.",
            "exclude_cron",
        )
    return expression.text
