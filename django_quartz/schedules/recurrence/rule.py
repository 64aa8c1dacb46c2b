"""What a rule means, and its one spelling."""

from dataclasses import dataclass, replace
from datetime import date, datetime
from typing import Any, NamedTuple

from ..wording import WEEKDAY_CODES

#: From the shortest to the longest, each with what it counts.
UNITS = {
    "SECONDLY": "second",
    "MINUTELY": "minute",
    "HOURLY": "hour",
    "DAILY": "day",
    "WEEKLY": "week",
    "MONTHLY": "month",
    "YEARLY": "year",
}
SECONDS_IN = {"second": 1, "minute": 60, "hour": 3600}
DAY_CODES = tuple(code[:2] for code in WEEKDAY_CODES)


class NumberPart(NamedTuple):
    attribute: str
    least: int  # If it is negative, the numbers count from either end, and none is 0.
    most: int


NUMBER_PARTS = {
    "BYMONTH": NumberPart("months", 1, 12),
    "BYWEEKNO": NumberPart("weeks", -53, 53),
    "BYYEARDAY": NumberPart("yeardays", -366, 366),
    "BYMONTHDAY": NumberPart("monthdays", -31, 31),
    "BYHOUR": NumberPart("hours", 0, 23),
    "BYMINUTE": NumberPart("minutes", 0, 59),
    "BYSECOND": NumberPart("seconds", 0, 59),
    "BYSETPOS": NumberPart("positions", -366, 366),
}


class Weekday(NamedTuple):
    """`TU`, `2TU` or `-1TU`. Day 0 is Monday, and an `nth` of 0 is every such day."""

    day: int
    nth: int = 0

    def __str__(self) -> str:
        return f"{self.nth or ''}{DAY_CODES[self.day]}"


@dataclass(frozen=True)
class Rule:
    """Naive times are on the schedule's clock, and aware ones are in UTC. An empty part wasn't given."""

    frequency: str
    interval: int = 1
    count: int | None = None
    until: datetime | None = None
    months: tuple[int, ...] = ()
    weeks: tuple[int, ...] = ()
    yeardays: tuple[int, ...] = ()
    monthdays: tuple[int, ...] = ()
    weekdays: tuple[Weekday, ...] = ()
    hours: tuple[int, ...] = ()
    minutes: tuple[int, ...] = ()
    seconds: tuple[int, ...] = ()
    positions: tuple[int, ...] = ()
    week_start: int = 0
    start: datetime | None = None
    excepted_days: tuple[date, ...] = ()
    excepted_times: tuple[datetime, ...] = ()

    @property
    def unit(self) -> str:
        return UNITS[self.frequency]

    @property
    def counts_weekdays_in_year(self) -> bool:
        """Whether `2TU` is the year's second Tuesday, rather than the month's."""
        return self.unit == "year" and not self.months

    def is_longer_than(self, unit: str) -> bool:
        order = list(UNITS.values())
        return order.index(self.unit) > order.index(unit)

    def starting(self, start: datetime) -> "Rule":
        """With that start, from which it takes the day and the time that it doesn't name."""
        taken: dict[str, Any] = {
            f"{unit}s": (getattr(start, unit),) for unit in SECONDS_IN if self.is_longer_than(unit)
        }
        if not (self.weeks or self.yeardays or self.monthdays or self.weekdays):
            if self.unit == "week":
                taken["weekdays"] = (Weekday(start.weekday()),)
            if self.unit in ("month", "year"):
                taken["monthdays"] = (start.day,)
            if self.unit == "year":
                taken["months"] = (start.month,)
        missing = {name: values for name, values in taken.items() if not getattr(self, name)}
        return replace(self, start=start, **missing)

    def __str__(self) -> str:
        parts = {
            "FREQ": self.frequency,
            "INTERVAL": self.interval if self.interval > 1 else None,
            "COUNT": self.count,
            "UNTIL": _written(self.until) if self.until else None,
            "BYDAY": ",".join(map(str, self.weekdays)),
            **{
                name: ",".join(map(str, getattr(self, part.attribute))) for name, part in NUMBER_PARTS.items()
            },
            "WKST": DAY_CODES[self.week_start] if self.week_start else None,
        }
        lines = {
            "DTSTART": _written(self.start) if self.start else "",
            "RRULE": ";".join(f"{name}={value}" for name, value in parts.items() if value),
            "EXDATE;VALUE=DATE": ",".join(map(_written, self.excepted_days)),
            "EXDATE": ",".join(map(_written, self.excepted_times)),
        }
        text = "\n".join(f"{name}:{value}" for name, value in lines.items() if value)
        return text if "\n" in text else lines["RRULE"]


def _written(value: date) -> str:
    return value.isoformat().replace("+00:00", "Z").replace("-", "").replace(":", "")
