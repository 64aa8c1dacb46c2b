"""Sets of days, held as one bit a day so that a whole year is searched at once."""

from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import MAXYEAR, MINYEAR, date
from functools import cache
from typing import TypeVar

T = TypeVar("T")

_LAST_DAY = date.max.toordinal() - 1
_MONTH_LENGTHS = (31, 28, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31)
_YEARS_REMEMBERED = 128


def day_of(value: date) -> int:
    return value.toordinal() - 1


def date_of(day: int) -> date:
    return date.fromordinal(min(max(day, 0), _LAST_DAY) + 1)


def new_year(year: int) -> int:
    """The day on which `year` begins."""
    past = year - 1
    return past * 365 + past // 4 - past // 100 + past // 400


def month_length(year: int, month: int) -> int:
    return new_year(year + 1) - new_year(year) - 337 if month == 2 else _MONTH_LENGTHS[month - 1]


def bits_at(positions: Iterable[int]) -> int:
    return sum(1 << position for position in set(positions))


def members(bits: int) -> list[int]:
    """The reverse of `bits_at`, in order."""
    return [position for position, digit in enumerate(reversed(f"{bits:b}")) if digit == "1"]


def lowest_bit(bits: int) -> int:
    return (bits & -bits).bit_length() - 1


class DaySet:
    """The days that `rule` picks. It is given a year, and sets bit 0 for 1 January and so on."""

    def __init__(self, rule: Callable[[int], int]) -> None:
        self._rule = rule
        self._years: dict[int, int] = {}

    def __contains__(self, day: int) -> bool:
        year = date_of(day).year
        return day >= 0 and bool(self.in_year(year) >> (day - new_year(year)) & 1)

    def in_year(self, year: int) -> int:
        bits = self._years.get(year)
        if bits is None:
            if len(self._years) >= _YEARS_REMEMBERED:
                self._years.clear()
            bits = self._years[year] = self._rule(year) if MINYEAR <= year <= MAXYEAR else 0
        return bits

    def bits(self, first: int, count: int) -> int:
        """`count` days, with `first` as bit 0."""
        bits = 0
        for year in range(date_of(first).year, date_of(first + count - 1).year + 1):
            shift = new_year(year) - first
            bits |= self.in_year(year) << shift if shift >= 0 else self.in_year(year) >> -shift
        return bits & ((1 << count) - 1)

    def first_from(self, day: int, last_year: int = 0) -> int | None:
        """The first member from `day` on, looking as far as `last_year` or through every kind of year."""
        year = date_of(day).year
        if bits := self.in_year(year) >> (day - new_year(year)):
            return day + lowest_bit(bits)
        # Each of the 14 kinds of year (leap or not, by first weekday) comes within any 40 years.
        for later in range(year + 1, (last_year or year + 40) + 1):
            if bits := self.in_year(later):
                return new_year(later) + lowest_bit(bits)
        return None


def union(sets: Sequence[DaySet]) -> DaySet:
    def rule(year: int) -> int:
        whole_year = (1 << new_year(year + 1) - new_year(year)) - 1
        bits = 0
        for days in sets:
            if bits != whole_year:  # Later sets may be slow, and could add nothing.
                bits |= days.in_year(year)
        return bits

    return DaySet(rule)


def by_kind_of_year(work_out: Callable[[int], T]) -> Callable[[int], T]:
    """Remembers what depends only on how the weekdays fall in a year and in those on either side of it."""
    kinds: dict[tuple[int, ...], T] = {}

    def of_year(year: int) -> T:
        kind = tuple(new_year(year + offset) % 7 for offset in (-1, 0, 1, 2))
        if kind not in kinds:
            kinds[kind] = work_out(2000 + year % 400)  # The same kind, and clear of the ends of `date`.
        return kinds[kind]

    return of_year


def by_month(pick: Callable[[int, int, int], Iterable[int]]) -> Callable[[int], int]:
    """A `DaySet` rule from `pick(month, its length, its first weekday)`, which gives days of the month."""
    kinds: dict[tuple[int, int], int] = {}

    def rule(year: int) -> int:
        kind = new_year(year) % 7, month_length(year, 2)
        if kind not in kinds:
            bits = start = 0
            for month in range(1, 13):
                length = month_length(year, month)
                days = pick(month, length, (kind[0] + start) % 7)
                bits |= bits_at(day - 1 for day in days if 1 <= day <= length) << start
                start += length
            kinds[kind] = bits
        return kinds[kind]

    return rule


def days_on(weekdays: Collection[int], first_weekday: int) -> list[int]:
    """The days of a month that fall on `weekdays` (0 is Monday)."""
    return [day for weekday in weekdays for day in range(1 + (weekday - first_weekday) % 7, 32, 7)]


@cache
def every_week_on(*weekdays: int) -> DaySet:
    return DaySet(by_month(lambda month, length, first_weekday: days_on(weekdays, first_weekday)))
