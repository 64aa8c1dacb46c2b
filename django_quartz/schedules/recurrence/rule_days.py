"""The days of a rule, a year at a time.

dateutil can only step from a rule's start, and looks for a day that never comes until the year 9999. So it is
asked which days of one year match, and the interval is worked out here.
"""

from collections.abc import Callable
from dataclasses import replace
from datetime import MAXYEAR, UTC, datetime
from functools import lru_cache

from dateutil import rrule

from ..search.days import DaySet, bits_at, by_kind_of_year, day_of, month_length, new_year
from ..search.periods import period_around
from .rule import Rule

_LONGEST_YEAR = 366
_YearRule = Callable[[int], int]


def matching_days(rule: Rule) -> DaySet:
    """Those that its BY parts leave, whatever its interval."""
    months = rule.months
    if not (months or rule.counts_weekdays_in_year):
        months = tuple(range(1, 13))
    named = Rule("YEARLY", months=months, weeks=rule.weeks, yeardays=rule.yeardays, monthdays=rule.monthdays)
    return _matching_days(replace(named, weekdays=rule.weekdays, week_start=rule.week_start))


@lru_cache(maxsize=256)  # Rules that differ only in their times and starts share their days.
def _matching_days(rule: Rule) -> DaySet:
    weekdays = [rrule.weekday(day, nth or None) for day, nth in rule.weekdays] or rrule.weekdays
    # Given MO,2TU at once, dateutil wants a day to be both.
    groups = [day for day in weekdays if day.n], [day for day in weekdays if not day.n]

    def in_year(year: int) -> int:
        matches = (
            rrule.rrule(
                rrule.YEARLY,
                datetime(year, 1, 1, tzinfo=UTC),
                interval=MAXYEAR,  # So that there is no second year.
                wkst=rule.week_start,
                bymonth=rule.months or None,
                byweekno=rule.weeks or None,
                byyearday=rule.yeardays or None,
                bymonthday=rule.monthdays or None,
                byweekday=group,
            )
            for group in groups
            if group
        )
        first = new_year(year)
        return bits_at(day_of(day) - first for days in matches for day in days)

    return DaySet(by_kind_of_year(in_year))


def in_interval(rule: Rule, start: datetime) -> _YearRule:
    """The days of every `interval`th day, week, month or year, counted from the one that has `start`."""
    if rule.is_longer_than("week"):
        width = 12 if rule.unit == "year" else 1
        first_month = (start.year * 12 + start.month - 1) // width * width
        return _repeating_months(first_month, width, width * rule.interval)
    first = period_around(day_of(start), rule.unit, rule.week_start)
    return repeating_days(first.start, (1 << len(first)) - 1, len(first) * rule.interval)


def repeating_days(first_day: int, bits: int, cycle: int) -> _YearRule:
    """The days of `bits`, from `first_day` and again every `cycle` days, in both directions."""
    length = cycle
    while length < cycle + _LONGEST_YEAR:
        bits, length = bits | bits << length, length * 2
    return lambda year: bits >> (new_year(year) - first_day) % cycle


def _repeating_months(first_month: int, width: int, cycle: int) -> _YearRule:
    def in_year(year: int) -> int:
        bits = 0
        for month in range(12, 0, -1):
            length = month_length(year, month)
            bits <<= length
            if (year * 12 + month - 1 - first_month) % cycle < width:
                bits |= (1 << length) - 1
        return bits

    return in_year
