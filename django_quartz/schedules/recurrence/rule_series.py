"""A rule's times as a series, from its start to its end and without its exceptions."""

from bisect import bisect_left
from datetime import UTC, datetime
from functools import lru_cache

from ..search.clocks import Clock
from ..search.days import bits_at, date_of, day_of, lowest_bit, members, new_year
from ..search.instants import DAWN, DAY, NEVER, SECOND, SECONDS_A_DAY, to_datetime, to_instant
from ..search.series import Outline, Series, WallSeries, day_and_second
from ..search.spans import Spans
from ..search.times import SLOTS_A_DAY, start_of
from ..search.within import Within
from .rule import Rule
from .timetables import Timetable, timetable_of

#: A rule that has no time for this long is over.
QUIET_YEARS = 100
#: A COUNT that isn't reached by then ends the rule all the same.
COUNTED_YEARS = 300
_SLOTS_AN_HOUR = SLOTS_A_DAY // 24


def series_of(rule: Rule, clock: Clock, trigger_start: int) -> Series:
    if rule.start:
        return _series_from(rule, clock, rule.start, _wall_of(rule.start, clock))
    # Rounded up, or the first time would come just before the trigger's start.
    second = -(-trigger_start // SECOND) * SECOND
    wall = clock.wall(second)
    # In the second pass of a repeated hour, the rest of that hour's times have gone by.
    return _series_from(
        rule, clock, to_datetime(wall).replace(tzinfo=None), max(wall, clock.wall_from(second))
    )


@lru_cache(maxsize=512)
def _series_from(rule: Rule, clock: Clock, start: datetime, first_wall: int) -> Series:
    timetable = timetable_of(rule.starting(start), start)
    # Otherwise the trigger's start only gives the phase, and a backfill can reach further back.
    first = clock.instant(first_wall) if rule.start or rule.count else DAWN
    last = _instant_of(rule.until, clock) if rule.until else NEVER - 1
    if rule.count:
        last = clock.instant(_counted(timetable, first_wall, rule.count))
    return Within(_RuleSeries(clock, timetable, rule, start), Spans([(first, last + 1)]))


class _RuleSeries(WallSeries):
    def __init__(self, clock: Clock, timetable: Timetable, rule: Rule, start: datetime) -> None:
        times = timetable.times_on(day_of(start))
        hours = (times >> hour * _SLOTS_AN_HOUR & (1 << _SLOTS_AN_HOUR) - 1 for hour in range(24))
        # A second pass of the clock would give more fires than were counted.
        super().__init__(clock, timetable.days, every_hour=all(hours) and not rule.count)
        self._timetable = timetable
        self._excepted_days = set(map(day_of, rule.excepted_days))
        seconds: dict[int, set[int]] = {}
        for moment in rule.excepted_times:
            day, second = day_and_second(_wall_of(moment, clock))
            seconds.setdefault(day, set()).add(second)
        self._excepted_seconds = {day: frozenset(its_seconds) for day, its_seconds in seconds.items()}

    def outline(self, start: int, end: int) -> Outline:
        return Outline(self.clock, self._days, self._timetable.slots, self._timetable.weekly_slots)

    def _match(self, wall: int) -> int:
        from_day, second = day_and_second(max(wall, 0))
        last_year = date_of(from_day).year + QUIET_YEARS
        while (day := self._days.first_from(from_day, last_year)) is not None:
            slot = 2 * second if day == from_day else 0
            if later := self._times_on(day) >> slot:
                return day * DAY + start_of(slot + lowest_bit(later))
            from_day, second = day + 1, 0
        return NEVER

    def _count_on_days(self, first: int, bits: int) -> int:
        return sum(self._count_on(first + day) for day in members(bits))

    def _count_on(self, day: int) -> int:
        if day in self._excepted_days or day in self._excepted_seconds:
            return self._times_on(day).bit_count()
        return self._timetable.count_on(day)

    def _count_before(self, day: int, second: int) -> int:
        return _count_before(self._times_on(day), second)

    def _times_on(self, day: int) -> int:
        if day in self._excepted_days:
            return 0
        times = self._timetable.times_on(day)
        return times & _all_but(self._excepted_seconds[day]) if day in self._excepted_seconds else times


@lru_cache(maxsize=8)
def _all_but(seconds: frozenset[int]) -> int:
    return ~bits_at(2 * second for second in seconds)


def _counted(timetable: Timetable, first_wall: int, count: int) -> int:
    """The wall time of the `count`th from `first_wall` on. Exceptions count, as in RFC 5545."""
    first_day, first_second = day_and_second(first_wall)
    first_year = date_of(first_day).year
    if first_day in timetable.days:
        count += _count_before(timetable.times_on(first_day), first_second)
    for year in range(first_year, first_year + COUNTED_YEARS):
        from_day = max(new_year(year), first_day)
        for offset in members(timetable.days.in_year(year) >> from_day - new_year(year)):
            day = from_day + offset
            if count <= (on_day := timetable.count_on(day)):
                return day * DAY + _nth_second(timetable.times_on(day), count) * SECOND
            count -= on_day
    return new_year(first_year + COUNTED_YEARS) * DAY - SECOND


def _nth_second(times: int, nth: int) -> int:
    return bisect_left(range(SECONDS_A_DAY), nth, key=lambda second: _count_before(times, second + 1))


def _count_before(times: int, second: int) -> int:
    return (times & (1 << 2 * second) - 1).bit_count()


def _wall_of(moment: datetime, clock: Clock) -> int:
    return clock.wall(to_instant(moment)) if moment.tzinfo else to_instant(moment.replace(tzinfo=UTC))


def _instant_of(moment: datetime, clock: Clock) -> int:
    return to_instant(moment) if moment.tzinfo else clock.instant(_wall_of(moment, clock))
