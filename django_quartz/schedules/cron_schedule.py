from collections.abc import Hashable, Iterable
from datetime import datetime
from typing import Any, Self
from zoneinfo import ZoneInfo

from .cron.english import describe_pattern
from .cron.parsing import read_expression
from .cron.pattern import Pattern
from .inputs import read_weekdays, read_whole
from .invalid import InvalidSchedule
from .schedule import Schedule
from .search.clocks import clock_of
from .search.instants import EARLIEST, LATEST, to_datetime, to_instant
from .search.series import Part, TimesOnDays
from .wording import WEEKDAY_CODES, capitalised
from .zones import read_zone_name


class Cron(Schedule):
    """A cron expression: Quartz's six or seven fields, Unix's five, or a macro such as `@daily`."""

    expression: str

    def __init__(self, expression: str, tz: str | ZoneInfo | None = None) -> None:
        read, zone = read_expression(expression), read_zone_name(tz)
        if read.zone and zone and read.zone != zone:
            raise InvalidSchedule(
                f"tz: The expression names the time zone {read.zone}, but {zone} is given as well. "
                "Make them the same.",
                "tz",
            )
        self._keep(expression=read.text, tz=zone or read.zone or read.usual_zone)

    @classmethod
    def daily(cls, hour: int, minute: int = 0, tz: str | ZoneInfo | None = None) -> Self:
        return cls(f"{_time_fields(hour, minute)} * * ?", tz)

    @classmethod
    def weekly(
        cls, weekday: str | Iterable[str], hour: int, minute: int = 0, tz: str | ZoneInfo | None = None
    ) -> Self:
        if not (weekdays := read_weekdays(weekday, "weekday")):
            raise InvalidSchedule("weekday: No day is given. Name one, such as 'FRI'.", "weekday")
        return cls(f"{_time_fields(hour, minute)} ? * {','.join(WEEKDAY_CODES[day] for day in weekdays)}", tz)

    @classmethod
    def monthly(cls, day: int, hour: int, minute: int = 0, tz: str | ZoneInfo | None = None) -> Self:
        """A month that lacks `day` has no fire."""
        return cls(f"{_time_fields(hour, minute)} {read_whole(day, 'day', 1, 31)} * ?", tz)

    @property
    def _pattern(self) -> Pattern:
        return read_expression(self.expression).pattern

    @property
    def follows_calendar(self) -> bool:
        return bool(self._pattern.calendar_days)

    def next_after(self, instant: datetime) -> datetime | None:
        """The first fire strictly after `instant`, in UTC, or None if there are no more."""
        start = max(to_instant(instant, "instant") + 1, EARLIEST)
        found = min(part.series.first(start) for part in self.parts(start))
        return to_datetime(found) if found <= LATEST else None

    def describe(self) -> str:
        return f"{capitalised(describe_pattern(self._pattern))} ({self._zone_in_words})"

    def to_json(self) -> dict[str, Any]:
        return {"type": "Cron", "expression": self.expression, "tz": self._zone_name}

    def parts(self, start: int) -> tuple[Part, ...]:
        pattern, clock = self._pattern, clock_of(self._zone_name)
        every_hour = len(pattern.times.hours) == 24
        last_year = pattern.years[-1] if pattern.years else 0
        return tuple(
            Part(TimesOnDays(clock, days, pattern.times, every_hour=every_hour, last_year=last_year), marked)
            for days, marked in pattern.day_sets
        )

    def _meaning(self) -> Hashable:
        return self.expression.replace("?", "*"), self._zone_name

    def __repr__(self) -> str:
        return self._call(self.expression, tz=self.tz)


def _time_fields(hour: int, minute: int) -> str:
    return f"0 {read_whole(minute, 'minute', 0, 59)} {read_whole(hour, 'hour', 0, 23)}"
