from collections.abc import Hashable, Iterable, Iterator
from dataclasses import dataclass, replace
from datetime import date, datetime, time
from functools import cached_property, lru_cache
from typing import Any
from zoneinfo import ZoneInfo

from .calendars.closing_days import read_dates
from .calendars.public_holidays import HolidayYear, describe_holidays, holiday_year, holidays_of, read_region
from .calendars.rule_inputs import LEAP_YEAR, read_annual, read_cron, read_monthdays, read_range
from .cron.english import describe_pattern
from .cron.parsing import read_expression
from .cron.pattern import Pattern
from .inputs import read_weekdays, second_of
from .invalid import InvalidSchedule, shown
from .search.clocks import clock_of
from .search.days import DaySet, bits_at, by_month, day_of, days_on, new_year
from .search.exclusions import Exclusion, Exclusions
from .search.instants import HORIZON_YEARS, to_instant
from .search.times import ALL_DAY, FieldTimes, Slots
from .wording import MONTHS, WEEKDAY_CODES, clock_time, day_in_words, listed, ordinal, ranges, weekday_names
from .zones import read_zone_name, resolve_zone_name, zone_in_words

MAX_CHAIN = 20
_MOST_DATES_LISTED = 10


@dataclass(frozen=True, eq=False, init=False)
class CalendarRules:
    """The times that a calendar excludes: those of its own rules, and all that its `base` excludes."""

    tz: str | None
    exclude_dates: tuple[date, ...]
    exclude_weekdays: tuple[str, ...]
    exclude_monthdays: tuple[int, ...]
    exclude_annual: tuple[str, ...]
    exclude_between: tuple[time, time] | None
    only_between: tuple[time, time] | None
    exclude_cron: str
    exclude_holidays: str
    base: "CalendarRules | None"

    def __init__(
        self,
        *,
        tz: str | ZoneInfo | None = None,
        exclude_dates: Iterable[date | str] | None = None,
        exclude_weekdays: Iterable[str] | None = None,
        exclude_monthdays: Iterable[int | str] | None = None,
        exclude_annual: Iterable[date | str] | None = None,
        exclude_between: Iterable[time | str] | None = None,
        only_between: Iterable[time | str] | None = None,
        exclude_cron: str | None = None,
        exclude_holidays: str | None = None,
        base: "CalendarRules | None" = None,
    ) -> None:
        if base is not None and not isinstance(base, CalendarRules):
            raise InvalidSchedule(f"base must be another calendar, not {shown(base)}.", "base")
        vars(self).update(
            tz=read_zone_name(tz),
            exclude_dates=read_dates(exclude_dates),
            exclude_weekdays=tuple(
                WEEKDAY_CODES[day] for day in read_weekdays(exclude_weekdays, "exclude_weekdays")
            ),
            exclude_monthdays=read_monthdays(exclude_monthdays),
            exclude_annual=read_annual(exclude_annual),
            exclude_between=read_range(exclude_between, "exclude_between"),
            only_between=read_range(only_between, "only_between"),
            exclude_cron=read_cron(exclude_cron),
            exclude_holidays=read_region(exclude_holidays),
            base=base,
        )
        if len(list(self._chain())) > MAX_CHAIN:
            raise InvalidSchedule(f"base: A chain has at most {MAX_CHAIN} calendars. Merge some.", "base")

    def includes(self, instant: datetime) -> bool:
        return self.exclusions.include(to_instant(instant, "instant"))

    def includes_day(self, day: date) -> bool:
        """False if a rule of whole days, anywhere in the chain, excludes that date."""
        return day_of(day) not in self.exclusions.closed_dates

    @property
    def whole_days(self) -> bool:
        """Whether the chain excludes nothing but whole days, so that fires can move to other days."""
        return self.exclusions.whole_days

    def require_some_time(self, now: datetime) -> None:
        if not self.exclusions.include_some_time(to_instant(now, "now")):
            raise InvalidSchedule(
                f"This calendar{', with its base,' if self.base else ''} excludes every moment of the next "
                f"{HORIZON_YEARS} years, so nothing could fire. Remove or narrow a rule."
            )

    def describe(self) -> list[str]:
        """A sentence for each rule, those of the base calendars last."""
        return [
            f"{sentence}."
            if link._zone_name == self._zone_name
            else f"{sentence} ({zone_in_words(link._zone_name)})."
            for link in self._chain()
            for sentence in link._sentences()
        ]

    def holidays_in(self, year: int) -> list[HolidayYear]:
        """The public holidays that the chain excludes, by place."""
        codes = dict.fromkeys(link.exclude_holidays for link in self._chain() if link.exclude_holidays)
        return [holiday_year(code, year) for code in codes]

    def to_json(self) -> dict[str, Any]:
        """Every field but `base`."""
        return {
            "tz": self._zone_name,
            "exclude_dates": [day.isoformat() for day in self.exclude_dates],
            "exclude_weekdays": list(self.exclude_weekdays),
            "exclude_monthdays": list(self.exclude_monthdays),
            "exclude_annual": list(self.exclude_annual),
            "exclude_between": [end.isoformat() for end in self.exclude_between or ()],
            "only_between": [end.isoformat() for end in self.only_between or ()],
            "exclude_cron": self.exclude_cron,
            "exclude_holidays": self.exclude_holidays,
        }

    @property
    def exclusions(self) -> Exclusions:
        """The chain in the form that searches use. Equal calendars share one, and what it has worked out."""
        return _compile(self, tuple(link._zone_name for link in self._chain()))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, CalendarRules):
            return NotImplemented
        return (self._rules, self._zone_name, self.base) == (other._rules, other._zone_name, other.base)

    def __hash__(self) -> int:
        return hash((len(self.exclude_dates), self.exclude_dates[-3:], self._rules[1:], self.base))

    @cached_property
    def _rules(self) -> tuple[Hashable, ...]:
        days = self.exclude_dates, self.exclude_weekdays, self.exclude_monthdays, self.exclude_annual
        return *days, self.exclude_between, self.only_between, self.exclude_cron, self.exclude_holidays

    @property
    def _zone_name(self) -> str:
        return resolve_zone_name(self.tz)

    def _chain(self) -> Iterator["CalendarRules"]:
        link: CalendarRules | None = self
        while link:
            yield link
            link = link.base

    def _sentences(self) -> Iterator[str]:
        if dates := self.exclude_dates:
            names = ranges(map(date.toordinal, dates), lambda day: day_in_words(date.fromordinal(day)))
            many = f"{len(dates)} dates between {day_in_words(dates[0])} and {day_in_words(dates[-1])}"
            yield f"Excludes {many if len(names) > _MOST_DATES_LISTED else listed(names)}"
        if self.exclude_weekdays:
            yield f"Excludes every {weekday_names(map(WEEKDAY_CODES.index, self.exclude_weekdays))}"
        if self.exclude_monthdays:
            yield f"Excludes the {listed(ranges(self.exclude_monthdays, ordinal))} of every month"
        if self.exclude_annual:
            numbers = (date.fromisoformat(f"{LEAP_YEAR}-{day}").toordinal() for day in self.exclude_annual)
            yield f"Excludes {listed(ranges(numbers, _day_and_month, cycle=366))} of every year"
        if self.exclude_holidays:
            yield f"Excludes {describe_holidays(self.exclude_holidays)}"
        if self.exclude_between:
            yield f"Excludes {_range_in_words(self.exclude_between)} every day"
        if self.only_between:
            yield f"Excludes all times outside {_range_in_words(self.only_between)}"
        if self.exclude_cron:
            yield f"Excludes {describe_pattern(_excluded_by(self.exclude_cron)).removeprefix('at ')}"


def _day_and_month(number: int) -> str:
    day = date.fromordinal(number)
    return f"{day.day} {MONTHS[day.month - 1]}"


def _range_in_words(ends: tuple[time, time]) -> str:
    return " to ".join(clock_time(second_of(end)) for end in ends)


def _excluded_by(expression: str) -> Pattern:
    pattern = read_expression(expression).pattern
    if len(expression.split()) > 5:
        return pattern
    # Unix's cron counts in minutes, so it excludes whole minutes.
    times = FieldTimes(pattern.times.hours, pattern.times.minutes, tuple(range(60)))
    return replace(pattern, times=times)


@lru_cache(maxsize=128)
def _compile(rules: CalendarRules, zones: tuple[str, ...]) -> Exclusions:
    exclusions, holidays = [], []
    for link, zone in zip(rules._chain(), zones, strict=True):
        clock = clock_of(zone)
        if link.exclude_dates or link.exclude_weekdays or link.exclude_monthdays or link.exclude_annual:
            exclusions.append(Exclusion(clock, _named_days(link), ALL_DAY))
        if link.exclude_between:
            exclusions.append(Exclusion(clock, None, Slots.between(*map(second_of, link.exclude_between))))
        if link.only_between:
            exclusions.append(Exclusion(clock, None, ~Slots.between(*map(second_of, link.only_between))))
        if link.exclude_cron:
            pattern = _excluded_by(link.exclude_cron)
            slots = pattern.times.whole_seconds()
            exclusions.append(Exclusion(clock, pattern.day_sets[0][0], slots if ~slots else ALL_DAY))
        if link.exclude_holidays:
            holidays.append(Exclusion(clock, holidays_of(link.exclude_holidays), ALL_DAY))
    # Holidays are slow to work out, so they are only asked about what the other rules leave.
    return Exclusions(clock_of(zones[0]), exclusions + holidays)


def _named_days(rules: CalendarRules) -> DaySet:
    weekdays = [WEEKDAY_CODES.index(code) for code in rules.exclude_weekdays]
    annual = [(int(day[:2]), int(day[3:])) for day in rules.exclude_annual]
    dates: dict[int, list[int]] = {}
    for day in rules.exclude_dates:
        dates.setdefault(day.year, []).append(day_of(day) - new_year(day.year))

    def in_month(month: int, length: int, first_weekday: int) -> list[int]:
        yearly = (day for its_month, day in annual if its_month == month)
        return [*days_on(weekdays, first_weekday), *rules.exclude_monthdays, *yearly]

    repeating = by_month(in_month)
    return DaySet(lambda year: repeating(year) | bits_at(dates.get(year, ())))
