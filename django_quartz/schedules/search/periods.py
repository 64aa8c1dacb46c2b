"""Days, weeks, months, quarters and years, each as the range of its days."""

from collections.abc import Iterator

from .days import date_of, day_of, month_length, new_year

_MONTHS_IN = {"month": 1, "quarter": 3, "year": 12}


def period_around(day: int, unit: str, week_start: int = 0) -> range:
    if unit == "day":
        return range(day, day + 1)
    if unit == "week":
        first = day - (day - week_start) % 7
        return range(first, first + 7)
    its_date, size = date_of(day), _MONTHS_IN[unit]
    month = its_date.month - (its_date.month - 1) % size
    first = day_of(its_date.replace(month=month, day=1))
    return range(first, first + sum(month_length(its_date.year, each) for each in range(month, month + size)))


def periods_of_year(year: int, unit: str, week_start: int = 0) -> Iterator[range]:
    """The first week may begin in the year before, and the last end in the next."""
    day, end = new_year(year), new_year(year + 1)
    while day < end:
        period = period_around(day, unit, week_start)
        yield period
        day = period.stop
