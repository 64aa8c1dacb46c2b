"""Unix's dialect: minute, hour, day-of-month, month and day-of-week."""

import re

from ..invalid import InvalidSchedule
from ..search.times import FieldTimes
from .day_fields import nth_weekday, special_monthday, weekday_of
from .field_values import HOURS, MINUTES, MONTHDAYS, MONTHS, UNIX_WEEKDAYS, Field
from .pattern import Days, MonthDay, Pattern

MACROS = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
UNIX_FIELDS = (MINUTES, HOURS, MONTHDAYS, MONTHS, UNIX_WEEKDAYS)
_ITEM = re.compile(
    r"(?:\*|(?P<first>[0-9]+|[A-Z]{3})(?:-(?P<last>[0-9]+|[A-Z]{3}))?)(?:/(?P<step>[1-9][0-9]*))?"
)


def read_unix(fields: list[str]) -> Pattern:
    if any("?" in field for field in fields):
        raise InvalidSchedule(
            "A field is missing: ? belongs to Quartz's cron, which has six (second, minute, hour, "
            "day-of-month, month, day-of-week). Add the seconds in front, or use * for Unix's five.",
            "expression",
        )
    minute, hour, monthday, month, weekday = fields
    minutes, hours = _values(minute, MINUTES), _values(hour, HOURS)
    monthdays = weekdays = Days()
    for item in monthday.split(","):
        monthdays |= _monthdays(item)
    for item in weekday.split(","):
        weekdays |= _weekdays(item)
    times, months = FieldTimes(hours, minutes, (0,)), _values(month, MONTHS)

    # As in crontab: a day must match both fields if one begins with *, and otherwise either.
    if not monthday.startswith("*") and not weekday.startswith("*"):
        return Pattern(times, monthdays | weekdays, months)
    if monthdays.is_every_day:
        return Pattern(times, weekdays, months)
    return Pattern(times, monthdays, months, only_on=weekdays)


def _monthdays(item: str) -> Days:
    if special := special_monthday(item):
        return Days(monthdays=frozenset([special]))
    return Days(monthdays=frozenset(MonthDay(False, day) for day in _expand(item, MONTHDAYS)))


def _weekdays(item: str) -> Days:
    if nth := nth_weekday(re.sub(r"^L([0-7])$", r"\1L", item), UNIX_WEEKDAYS):  # croniter spells 5L as L5.
        return Days(nth_weekdays=frozenset([nth]))
    return Days(
        weekdays=frozenset(weekday_of(value, UNIX_WEEKDAYS) for value in _expand(item, UNIX_WEEKDAYS))
    )


def _values(text: str, field: Field) -> tuple[int, ...]:
    return tuple(sorted({value for item in text.split(",") for value in _expand(item, field)}))


def _expand(item: str, field: Field) -> list[int]:
    """The values of one item. Steps are counted here, because croniter's versions disagree on them."""
    match = _ITEM.fullmatch(item)
    if not match:
        raise field.unreadable(item)
    first = field.value(match["first"], item) if match["first"] else field.low
    if match["last"]:
        last = field.value(match["last"], item)
    elif match["first"] and not match["step"]:
        last = first
    else:
        last = _top(field)
    if field is UNIX_WEEKDAYS:  # 7 is Sunday again, so 0-7 is the whole week.
        first, last = (0, 6) if (first, last) == (0, 7) else (first % 7, last % 7)
    return _range(first, last, field)[:: int(match["step"] or 1)]


def _range(first: int, last: int, field: Field) -> list[int]:
    """The values from `first` to `last`, in that order, going round the end of the field if need be."""
    from croniter import croniter  # Slow to import, and most projects never need it.

    if first == last:  # croniter takes 5-5 for the whole field.
        return [first]
    expression = " ".join(f"{first}-{last}" if other is field else "*" for other in UNIX_FIELDS)
    found = croniter.expand(expression)[0][UNIX_FIELDS.index(field)]
    if "*" in found:
        values = list(range(field.low, _top(field) + 1))
    else:
        values = sorted(int(value) for value in found)
    start = values.index(first)
    return values[start:] + values[:start]


def _top(field: Field) -> int:
    return 6 if field is UNIX_WEEKDAYS else field.high
