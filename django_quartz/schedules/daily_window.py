from collections.abc import Hashable, Iterable
from datetime import time
from typing import Any
from zoneinfo import ZoneInfo

from .every import every_interval
from .inputs import read_amount, read_time, read_weekdays, second_of
from .invalid import InvalidSchedule
from .schedule import Schedule
from .search.clocks import clock_of
from .search.days import every_week_on
from .search.instants import SECONDS_A_DAY
from .search.series import Part, TimesOnDays
from .search.times import SteppedTimes
from .wording import WEEKDAY_CODES, capitalised, clock_time, weekday_names
from .zones import read_zone_name


class DailyWindow(Schedule):
    """Fires at an interval from `start` to `end`, both included, counted afresh on each of `weekdays`."""

    start: time
    end: time
    seconds: float
    minutes: float
    hours: float
    weekdays: tuple[str, ...]
    _times: range

    def __init__(
        self,
        start: time | str,
        end: time | str,
        *,
        seconds: float = 0,
        minutes: float = 0,
        hours: float = 0,
        weekdays: Iterable[str] | None = None,
        tz: str | ZoneInfo | None = None,
    ) -> None:
        days = range(7) if weekdays is None else read_weekdays(weekdays, "weekdays")
        self._keep(
            start=read_time(start, "start"),
            end=read_time(end, "end"),
            seconds=read_amount(seconds, "seconds", SECONDS_A_DAY),
            minutes=read_amount(minutes, "minutes", 1_440),
            hours=read_amount(hours, "hours", 24),
            weekdays=tuple(WEEKDAY_CODES[day] for day in days),
            tz=read_zone_name(tz),
        )
        step = round(self.hours * 3600 + self.minutes * 60 + self.seconds, 6)
        if not 1 <= step <= SECONDS_A_DAY or step % 1:
            raise InvalidSchedule(
                "A daily window needs an interval of whole seconds, up to 24 hours.",
                [*self._amounts][-1] if self._amounts else "minutes",
                in_code="Give one such as minutes=15.",
            )
        if self.end < self.start:
            raise InvalidSchedule(
                f"The window ends at {clock_time(second_of(self.end))}, before starting at "
                f"{clock_time(second_of(self.start))}. One that crosses midnight has to be two schedules.",
                "end",
                in_code="Use two triggers, or Every with a calendar's only_between.",
            )
        if not self.weekdays:
            raise InvalidSchedule(
                "The list of weekdays is empty. Choose at least one.",
                "weekdays",
                in_code="For every day, leave it out.",
            )
        self._keep(_times=range(second_of(self.start), second_of(self.end) + 1, int(step)))

    @property
    def _amounts(self) -> dict[str, float]:
        return {unit: getattr(self, unit) for unit in ("hours", "minutes", "seconds") if getattr(self, unit)}

    def describe(self) -> str:
        start, end = clock_time(second_of(self.start)), clock_time(second_of(self.end))
        times = f"{every_interval(self._amounts)} from {start} to {end}" if self._times[1:] else f"at {start}"
        weekdays = weekday_names(map(WEEKDAY_CODES.index, self.weekdays))
        days = "every day" if len(self.weekdays) == 7 else f"on {weekdays}"
        return f"{capitalised(times)} {days} ({self._zone_in_words})"

    def to_json(self) -> dict[str, Any]:
        return {
            "type": "DailyWindow",
            "start": self.start.isoformat(),
            "end": self.end.isoformat(),
            **self._amounts,
            "weekdays": list(self.weekdays),
            "tz": self._zone_name,
        }

    def parts(self, start: int) -> tuple[Part, ...]:
        times = self._times
        all_day = times[0] < 3600 and times[-1] >= 23 * 3600
        every_hour = all_day and (times.step <= 3600 or len(times) == 24)
        clock, days = clock_of(self._zone_name), every_week_on(*map(WEEKDAY_CODES.index, self.weekdays))
        return (Part(TimesOnDays(clock, days, SteppedTimes(times), every_hour=every_hour)),)

    def _meaning(self) -> Hashable:
        return self.start, self.end, self._times.step, self.weekdays, self._zone_name

    def __repr__(self) -> str:
        weekdays = list(self.weekdays) if len(self.weekdays) < 7 else None
        return self._call(str(self.start), str(self.end), **self._amounts, weekdays=weekdays, tz=self.tz)
