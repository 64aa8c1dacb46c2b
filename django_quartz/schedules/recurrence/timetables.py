"""Which times a rule has on which days, before its start, its end and its exceptions.

Times are the bits of `Slots`, so a day of 86,400 is as quick to search as a day of one.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from datetime import datetime
from functools import cached_property, lru_cache
from math import gcd

from ..inputs import second_of
from ..search.days import DaySet, bits_at, by_kind_of_year, date_of, day_of, members, new_year
from ..search.instants import SECONDS_A_DAY
from ..search.periods import periods_of_year
from ..search.times import FieldTimes, Slots
from .rule import SECONDS_IN, Rule
from .rule_days import in_interval, matching_days, repeating_days


class Timetable(ABC):
    #: Those that have a time, and no others.
    days: DaySet
    #: No day has a time outside these.
    slots: Slots

    @abstractmethod
    def times_on(self, day: int) -> int:
        """For one of `days`."""

    @abstractmethod
    def count_on(self, day: int) -> int: ...

    @cached_property
    def weekly_slots(self) -> tuple[Slots, ...]:
        """For an `Outline`. Without them, a time that only comes on closed days is sought on all others."""
        return ()


def timetable_of(rule: Rule, start: datetime) -> Timetable:
    """`rule` has taken what it lacks from `start`."""
    if not rule.is_longer_than("hour"):
        return _Stepping(rule, start)
    if rule.positions and rule.is_longer_than("day"):
        return _Picked(rule, start)
    return _SameEachDay(rule, start)


class _SameEachDay(Timetable):
    def __init__(self, rule: Rule, start: datetime) -> None:
        self.slots = _picked_times(FieldTimes(rule.hours, rule.minutes, rule.seconds), rule.positions)
        self._count = self.slots.bits.bit_count()
        matching, due = matching_days(rule), in_interval(rule, start)
        self.days = DaySet(lambda year: matching.in_year(year) & due(year) if self._count else 0)

    def times_on(self, day: int) -> int:
        return self.slots.bits

    def count_on(self, day: int) -> int:
        return self._count


class _Stepping(Timetable):
    """Every so many hours, minutes or seconds of the wall clock. The times repeat after a cycle of days."""

    def __init__(self, rule: Rule, start: datetime) -> None:
        unit = SECONDS_IN[rule.unit]
        self._step = unit * rule.interval
        self._first_day = day_of(start)
        self._first_second = second_of(start.time()) // unit * unit
        # Parts shorter than the unit give the times within each step. The others only let steps through.
        minutes = rule.minutes if rule.is_longer_than("minute") else (0,)
        seconds = rule.seconds if rule.is_longer_than("second") else (0,)
        in_step = _picked_times(FieldTimes((0,), minutes, seconds), rule.positions)
        self._steps = Slots.repeating(in_step.bits, 2 * self._step).bits
        hour, minute = tuple(range(24)), tuple(range(60))
        self._allowed = FieldTimes(rule.hours or hour, rule.minutes or minute, rule.seconds or minute).slots()

        self._counts, on_any_day = [], 0
        for day in range(self._step // gcd(self._step, SECONDS_A_DAY)):
            times = self.times_on(self._first_day + day)
            self._counts.append(times.bit_count())
            on_any_day |= times
        self.slots = Slots(on_any_day)
        with_times = bits_at(day for day, count in enumerate(self._counts) if count)
        matching, due = matching_days(rule), repeating_days(self._first_day, with_times, len(self._counts))
        self.days = DaySet(lambda year: matching.in_year(year) & due(year))

    def times_on(self, day: int) -> int:
        first = (self._first_second - (day - self._first_day) * SECONDS_A_DAY) % self._step
        return self._steps << 2 * first & self._allowed.bits if first < SECONDS_A_DAY else 0

    def count_on(self, day: int) -> int:
        return self._counts[(day - self._first_day) % len(self._counts)]

    @cached_property
    def weekly_slots(self) -> tuple[Slots, ...]:
        if len(self._counts) % 7:  # Each time comes on every day of the week in turn.
            return ()
        times = [0] * 7
        for day in range(len(self._counts)):
            times[day % 7] |= self.times_on(day)
        return tuple(map(Slots, times))


class _Picked(Timetable):
    """BYSETPOS, among all the times of a week, a month or a year."""

    def __init__(self, rule: Rule, start: datetime) -> None:
        self._rule = rule
        self._matching = matching_days(rule)
        self._times = FieldTimes(rule.hours, rule.minutes, rule.seconds)
        self._picks = lru_cache(maxsize=2)(by_kind_of_year(self._pick))
        self.slots = self._times.slots()
        picked, due = by_kind_of_year(lambda year: bits_at(self._picks(year))), in_interval(rule, start)
        self.days = DaySet(lambda year: picked(year) & due(year))

    def times_on(self, day: int) -> int:
        return self._bits_of(self._picks_on(day))

    def count_on(self, day: int) -> int:
        return len(self._picks_on(day))

    @cached_property
    def weekly_slots(self) -> tuple[Slots, ...]:
        indexes: list[set[int]] = [set() for _ in range(7)]
        for year in range(2000, 2028):  # Every kind of year.
            for day, picks in self._picks(year).items():
                indexes[(new_year(year) + day) % 7].update(picks)
        return tuple(Slots(self._bits_of(its_indexes)) for its_indexes in indexes)

    def _bits_of(self, indexes: Iterable[int]) -> int:
        return bits_at(2 * self._times[index] for index in indexes)

    def _picks_on(self, day: int) -> Sequence[int]:
        year = date_of(day).year
        return self._picks(year).get(day - new_year(year), ())

    def _pick(self, year: int) -> dict[int, list[int]]:
        """By the day of the year, which of the times it has."""
        picks: dict[int, list[int]] = {}
        first_day, end, times_a_day = new_year(year), new_year(year + 1), len(self._times)
        for period in periods_of_year(year, self._rule.unit, self._rule.week_start):
            days = members(self._matching.bits(period.start, len(period)))
            for index in _indexes(self._rule.positions, len(days) * times_a_day):
                day = period[days[index // times_a_day]]
                if first_day <= day < end:
                    picks.setdefault(day - first_day, []).append(index % times_a_day)
        return picks


def _picked_times(times: FieldTimes, positions: Sequence[int]) -> Slots:
    if not positions:
        return times.slots()
    return Slots(bits_at(2 * times[index] for index in _indexes(positions, len(times))))


def _indexes(positions: Sequence[int], length: int) -> set[int]:
    return {place - 1 if place > 0 else length + place for place in positions if abs(place) <= length}
