"""Quartz's dialect: second, minute, hour, day-of-month, month, day-of-week and an optional year."""

import re
from typing import NoReturn

from ..invalid import InvalidSchedule
from ..search.times import FieldTimes
from .day_fields import nth_weekday, special_monthday, weekday_of
from .field_values import HOURS, MINUTES, MONTHDAYS, MONTHS, QUARTZ_WEEKDAYS, SECONDS, YEARS, BadItem
from .pattern import EVERY_DAY, SATURDAY, Days, MonthDay, Pattern

_ANY = ("*", "?")
_WEEKDAY_NUMBER = re.compile(r"(?<![#/0-9])[0-9]+")
_WEEKS = ("1-7", "8-14", "15-21", "22-28", "29-31")
_MARKED = re.compile(r"([0-9]+|[A-Z]{3})C")


def read_quartz(fields: list[str]) -> Pattern:
    second, minute, hour, monthday, month, weekday, year = [*fields, "*"][:7]
    seconds, minutes, hours = SECONDS.values(second), MINUTES.values(minute), HOURS.values(hour)
    months, years = MONTHS.values(month), () if year == "*" else YEARS.values(year)
    if monthday == weekday == "?":
        raise InvalidSchedule(
            "Only one of day-of-month and day-of-week can be ?. For every day, make the other *.",
            "expression",
        )
    if monthday not in _ANY and weekday not in _ANY:
        _refuse_both_day_fields(fields)
    if monthday == "*":
        _refuse_ambiguous_weekday(fields)
    if weekday not in _ANY:
        days, marked = _weekdays(weekday)
    elif monthday not in _ANY:
        days, marked = _monthdays(monthday)
    else:
        days, marked = EVERY_DAY, Days()
    return Pattern(FieldTimes(hours, minutes, seconds), days - marked, months, years, marked)


def _monthdays(text: str) -> tuple[Days, Days]:
    plain: set[MonthDay] = set()
    marked: set[MonthDay] = set()
    for item in text.split(","):
        if match := _MARKED.fullmatch(item):
            marked.add(MonthDay(False, MONTHDAYS.value(match[1], item)))
        elif special := special_monthday(item):
            plain.add(special)
        else:
            plain.update(MonthDay(False, day) for day in MONTHDAYS.expand(item))
    return Days(monthdays=frozenset(plain)), Days(monthdays=frozenset(marked))


def _weekdays(text: str) -> tuple[Days, Days]:
    field = QUARTZ_WEEKDAYS
    if text == "L":
        return Days(weekdays=frozenset([SATURDAY])), Days()
    if nth := nth_weekday(text, field):
        return Days(nth_weekdays=frozenset([nth])), Days()
    plain: set[int] = set()
    marked: set[int] = set()
    for item in text.split(","):
        if item == "L" or nth_weekday(item, field):
            raise field.error(text, "A weekday with L or # can't be in a list. Use a trigger for each.")
        if match := _MARKED.fullmatch(item):
            marked.add(weekday_of(field.value(match[1], item), field))
        else:
            plain.update(weekday_of(value, field) for value in field.expand(item))
    return Days(weekdays=frozenset(plain)), Days(weekdays=frozenset(marked))


def _named(weekday: str, sunday: int) -> str:
    """The day-of-week field with names for its numbers, given which number is Sunday."""
    return _WEEKDAY_NUMBER.sub(lambda match: QUARTZ_WEEKDAYS.names[(int(match[0]) - sunday) % 7], weekday)


def _refuse_both_day_fields(fields: list[str]) -> NoReturn:
    second, minute, hour, monthday, month, weekday, *year = fields
    _monthdays(monthday)
    if not re.fullmatch("[-,0-7]+", weekday):
        _weekdays(weekday)
    weekday = _named(weekday, sunday=0)  # As in both of the dialects that allow this.
    both = "make day-of-week ?, and exclude the other weekdays with a calendar"
    if monthday in _WEEKS and weekday in QUARTZ_WEEKDAYS.names:
        nth = f"{weekday}#{_WEEKS.index(monthday) + 1}"
        both = f"write '{' '.join([second, minute, hour, '?', month, nth, *year])}'"
    either = "use two triggers"
    if second == "0" and not year and re.fullmatch(r"[-,0-9]+ [-,A-Z]{3,}(?<![CL])", f"{monthday} {weekday}"):
        either = f"write '{minute} {hour} {monthday} {month} {weekday}'"
    raise InvalidSchedule(
        "In Quartz's cron, day-of-month and day-of-week can't both have values: one of them is ?. "
        f"For the days that match both, as in Spring, {both}. "
        f"For those that match either, as in Unix, {either}.",
        "expression",
    )


def _refuse_ambiguous_weekday(fields: list[str]) -> None:
    """Without a `?` the expression may have come from Spring, whose weekday numbers are one off Quartz's."""
    weekday = re.sub(r"(^|,)\*?/", r"\g<1>1/", fields[5]).replace("0-7", "0-6")
    numbers = {int(number) for number in _WEEKDAY_NUMBER.findall(weekday)}
    if not numbers or max(numbers) > 7:
        return

    def spelt(sunday: int) -> str:
        return " ".join([*fields[:3], "?", fields[4], _named(weekday, sunday), *fields[6:]])

    try:
        _weekdays(_named(weekday, 0))  # Only offer what can be read.
    except BadItem as error:
        raise QUARTZ_WEEKDAYS.error(fields[5], error.fix) from None
    quartz = "" if 0 in numbers else f"'{spelt(1)}' for Quartz's meaning, or "
    raise InvalidSchedule(
        "A number in day-of-week is ambiguous without a ?: 1 is Sunday in Quartz and Monday in Spring. "
        f"Write {quartz}'{spelt(0)}' for Spring's.",
        "expression",
    )
