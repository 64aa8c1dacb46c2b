"""The nominal times of each kind of schedule, before any calendar is applied."""

from abc import ABC, abstractmethod
from copy import copy
from functools import lru_cache
from math import gcd, lcm
from typing import TYPE_CHECKING, NamedTuple

from .clocks import Clock, clock_of
from .days import DaySet, bits_at, date_of, day_of, month_length
from .instants import DAWN, DAY, LATEST, MINUTE, NEVER, SECOND, SECONDS_A_DAY
from .times import Slots, Times, slot_of

if TYPE_CHECKING:
    from .exclusions import Exclusions

_AVERAGE_MONTH = 146_097 * DAY // 4_800


class Outline(NamedTuple):
    """Days (None for all) and times of day outside which a series has nothing, but for the ends of gaps."""

    clock: Clock
    days: DaySet | None
    slots: Slots
    #: Fewer times for each day of the week from Monday, if they differ.
    weekly_slots: tuple[Slots, ...] = ()


class Series(ABC):
    """Instants in order. `NEVER` is the answer when there are no more."""

    clock: Clock | None = None  # The wall clock that it keeps to, if any.

    @abstractmethod
    def first(self, instant: int) -> int:
        """The first member at or after `instant`."""

    @abstractmethod
    def count(self, start: int, end: int) -> int:
        """The number of members from `start` until before `end`."""

    @abstractmethod
    def outline(self, start: int, end: int) -> Outline:
        """An outline that holds from `start` until `end`."""

    def first_wall(self, wall: int, clock: Clock) -> tuple[int, int]:
        """The earliest wall time from `wall` on that a member is meant for, and that member."""
        member = self.first(clock.instant(wall))
        if member != NEVER and clock.wall(member) < wall:  # It is in the second pass of a repeated hour.
            member = self.first(member + wall - clock.wall(member))
        if member == NEVER:
            return NEVER, NEVER
        found = clock.wall(member), member
        following = clock.period(clock.period(member).end)
        if following.start + following.offset < found[0]:  # A second pass is to come, and may show less.
            later = self.first(max(following.start, wall - following.offset))
            found = min(found, (later + following.offset, later))
        return found

    def soonest_wall(self, wall: int, clock: Clock) -> int:
        """A bound: no member, moved by whole days, lands from `wall` until before the result."""
        return wall

    def under(self, exclusions: "Exclusions") -> "Series":
        """With a calendar. Only business days are then other days."""
        return self

    def backwards(self) -> "Series":
        """With the members that it would have had before its start, unless it counts them from there."""
        return self


class Part(NamedTuple):
    """Some of a schedule's times. Only a cron expression with `C` in a list has more than one part."""

    series: Series
    follows_calendar: bool = False  # The calendar chooses the day, whatever `on_excluded` says.


def day_and_second(wall: int) -> tuple[int, int]:
    """Of the first whole second from `wall` on."""
    return divmod(-(-wall // SECOND), SECONDS_A_DAY)


class WallSeries(Series):
    """Wall times on certain days, under the daylight-saving rule."""

    clock: Clock

    def __init__(self, clock: Clock, days: DaySet, *, every_hour: bool) -> None:
        self.clock = clock
        self._days = days
        self._every_hour = every_hour

    @abstractmethod
    def _match(self, wall: int) -> int:
        """The first of its wall times from `wall` on."""

    @abstractmethod
    def _count_on_days(self, first: int, bits: int) -> int:
        """How many wall times it has on those of its days, with `first` as bit 0."""

    @abstractmethod
    def _count_before(self, day: int, second: int) -> int: ...

    def first(self, instant: int) -> int:
        if instant > LATEST:
            return NEVER
        if self._every_hour:
            return self._first_shown(instant)
        wall = self._match(self.clock.wall_from(instant))
        return NEVER if wall == NEVER else self.clock.instant(wall)

    def _first_shown(self, instant: int) -> int:
        """The first instant at which the clock really shows a matching time."""
        while True:
            period = self.clock.period(instant)
            wall = self._match(instant + period.offset)
            if wall - period.offset < period.end:
                return wall - period.offset
            if period.end - instant <= DAY:  # The clock may be about to go back over earlier matches.
                instant = period.end
            elif wall == NEVER:
                return NEVER
            else:
                instant = max(period.end, wall - DAY)

    def count(self, start: int, end: int) -> int:
        total = 0
        for period in self.clock.periods(start, end):
            # The first one is counted apart, since it may stand for all the matches in a gap.
            first, stop = self.first(max(start, period.start)), min(end, period.end)
            if first < stop:
                total += 1 + self._count_matches(first + 1 + period.offset, stop + period.offset)
        return total

    def _count_matches(self, start: int, end: int) -> int:
        first_day, first_second = day_and_second(start)
        last_day, last_second = day_and_second(end)
        total = self._count_on_days(first_day, self._days.bits(first_day, last_day - first_day))
        if first_day in self._days:
            total -= self._count_before(first_day, first_second)
        if last_day in self._days:
            total += self._count_before(last_day, last_second)
        return total

    def first_wall(self, wall: int, clock: Clock) -> tuple[int, int]:
        while (wall := self._match(wall)) != NEVER:
            instant = clock.instant(wall)
            if not self._every_hour or clock.wall(instant) == wall:
                return wall, instant
            wall = clock.wall(instant)
        return NEVER, NEVER


class TimesOnDays(WallSeries):
    """The same times on each of its days."""

    def __init__(
        self, clock: Clock, days: DaySet, times: Times, *, every_hour: bool, last_year: int = 0
    ) -> None:
        super().__init__(clock, days, every_hour=every_hour)
        self._times = times
        self._last_year = last_year

    def _match(self, wall: int) -> int:
        today, second = day_and_second(max(wall, 0))
        index = self._times.count_before(second)
        day = self._days.first_from(today + (index == len(self._times)), self._last_year)
        if day is None:
            return NEVER
        return day * DAY + self._times[index if day == today else 0] * SECOND

    def _count_on_days(self, first: int, bits: int) -> int:
        return bits.bit_count() * len(self._times)

    def _count_before(self, day: int, second: int) -> int:
        return self._times.count_before(second)

    def outline(self, start: int, end: int) -> Outline:
        return Outline(self.clock, self._days, self._times.slots())

    def soonest_wall(self, wall: int, clock: Clock) -> int:
        day, second = day_and_second(wall)
        days_on, index = divmod(self._times.count_before(second), len(self._times))
        return (day + days_on) * DAY + self._times[index] * SECOND


class ElapsedSeries(Series):
    """`start`, and `repeat` more (None for no limit) at a fixed distance."""

    def __init__(self, start: int, step: int, repeat: int | None) -> None:
        self._start = start
        self._step = step
        self._repeat = repeat
        self._last = LATEST if repeat is None else min(start + repeat * step, LATEST)

    def first(self, instant: int) -> int:
        member = instant + (self._start - instant) % self._step if instant > self._start else self._start
        return member if member <= self._last else NEVER

    def count(self, start: int, end: int) -> int:
        return len(range(self.first(start), min(end, self._last + 1), self._step))

    def outline(self, start: int, end: int) -> Outline:
        # An interval just off a round one creeps round the dial, and stays in narrow bands for months.
        round_step = round(self._step / MINUTE) * MINUTE
        drift = (self._step - round_step) * self.count(start, end)
        if round_step and 0 < abs(drift) < (grid := gcd(round_step, DAY)):
            band_start = (self.first(start) + min(drift, 0)) % grid
            return Outline(
                clock_of("UTC"), None, _band_slots(band_start // SECOND, abs(drift) // SECOND + 2, grid)
            )
        grid = gcd(self._step, DAY)
        return Outline(clock_of("UTC"), None, _grid_slots(self._start % grid, grid))

    def soonest_wall(self, wall: int, clock: Clock) -> int:
        grid = gcd(self._step, 30 * MINUTE)  # Clocks change by half hours.
        return wall + (clock.wall(self._start) - wall) % grid

    def backwards(self) -> Series:
        return ElapsedSeries(self._start % self._step, self._step, None) if self._repeat is None else self


class CalendarSeries(Series):
    """`start`, and `repeat` more at its wall time, each counted in months and days from `start` itself."""

    clock: Clock

    def __init__(self, clock: Clock, start: int, months: int, days: int, repeat: int | None) -> None:
        self.clock = clock
        self._start = start
        self._start_wall = clock.wall(start)
        self._months = months
        self._days = days
        self._size = NEVER if repeat is None else repeat + 1
        self._lowest_index = 0

    def first(self, instant: int) -> int:
        return self._member(self._index_from(instant))

    def count(self, start: int, end: int) -> int:
        return self._index_from(end) - self._index_from(start)

    def outline(self, start: int, end: int) -> Outline:
        return Outline(self.clock, None, _grid_slots(self._start_wall % DAY, DAY))

    def first_wall(self, wall: int, clock: Clock) -> tuple[int, int]:
        index = self._index_from_wall(wall)
        return self._wall(index), self._member(index)

    def soonest_wall(self, wall: int, clock: Clock) -> int:
        return wall + (self._start_wall - wall) % DAY

    def backwards(self) -> Series:
        series = copy(self)
        series._lowest_index = DAWN if self._size == NEVER else 0
        return series

    def _index_from(self, instant: int) -> int:
        if instant <= self._start:
            return min(0, self._index_from_wall(self.clock.wall_from(instant))) if self._lowest_index else 0
        return max(1, self._index_from_wall(self.clock.wall_from(min(instant, LATEST + 1))))

    def _index_from_wall(self, wall: int) -> int:
        step = self._months * _AVERAGE_MONTH + self._days * DAY
        index = min(max(self._lowest_index, (wall - self._start_wall) // step), self._size)
        while self._wall(index) < wall:
            index += 1
        return index

    def _member(self, index: int) -> int:
        if index == 0:
            return self._start
        wall = self._wall(index)
        return NEVER if wall == NEVER else self.clock.instant(wall)

    def _wall(self, index: int) -> int:
        if index >= self._size:
            return NEVER
        wall = self._start_wall + index * self._days * DAY
        if self._months:
            start = date_of(self._start_wall // DAY)
            years, month = divmod(start.month - 1 + index * self._months, 12)
            year, month = start.year + years, month + 1
            if not 1 <= year <= 9999:
                return NEVER if year > 9999 else DAWN
            moved = start.replace(year, month, min(start.day, month_length(year, month)))
            wall += (day_of(moved) - day_of(start)) * DAY
        return wall if wall <= LATEST + DAY else NEVER


@lru_cache(maxsize=64)
def _band_slots(first_second: int, seconds: int, step: int) -> Slots:
    """Some whole seconds, again at each step that divides a day."""
    band = ((1 << 2 * seconds) - 1) << 2 * first_second
    return Slots.repeating(band | band >> slot_of(step), slot_of(step))


@lru_cache(maxsize=64)
def _grid_slots(first: int, step: int) -> Slots:
    """The times of day from `first` in steps that divide a day."""
    cycle = lcm(step, SECOND)
    return Slots.repeating(bits_at(map(slot_of, range(first, cycle, step))), slot_of(cycle))
