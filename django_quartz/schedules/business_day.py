from collections.abc import Hashable
from datetime import datetime, time
from typing import Any
from zoneinfo import ZoneInfo

from .inputs import read_time, second_of
from .invalid import InvalidSchedule, shown
from .schedule import Schedule
from .search.business_days import BusinessDays
from .search.clocks import clock_of
from .search.instants import to_datetime, to_instant
from .search.series import Part
from .wording import clock_time, listed, place_in_words
from .zones import read_zone_name

#: The periods, each with the most days that it can have.
PERIODS = {"week": 7, "month": 31, "quarter": 92, "year": 366}


class BusinessDay(Schedule):
    """The `n`th day of each period that the trigger's calendar includes, or of Monday to Friday without one.

    A negative `n` counts from the period's end.
    """

    n: int
    at: time
    of: str

    def __init__(
        self, n: int, at: time | str = "00:00", of: str = "month", tz: str | ZoneInfo | None = None
    ) -> None:
        if not isinstance(of, str) or of not in PERIODS:
            periods = listed(map(repr, PERIODS), "or")
            raise InvalidSchedule(f"of: The period must be {periods}, not {shown(of)}.", "of")
        if isinstance(n, bool) or not isinstance(n, int) or not 1 <= abs(n) <= PERIODS[of]:
            raise InvalidSchedule(
                f"n: The day of a {of} is from 1 to {PERIODS[of]}, or from -1 for the last to "
                f"-{PERIODS[of]}, not {shown(n)}.",
                "n",
            )
        self._keep(n=int(n), at=read_time(at, "at"), of=str(of), tz=read_zone_name(tz))

    @property
    def follows_calendar(self) -> bool:
        return True

    def period_of(self, nominal: datetime) -> tuple[datetime, datetime]:
        start, end = self._series().period_at(to_instant(nominal))
        return to_datetime(start), to_datetime(end - 1)

    def describe(self) -> str:
        day = f"the {place_in_words(self.n)} business day of every {self.of}"
        return f"At {clock_time(second_of(self.at))} on {day} ({self._zone_in_words})"

    def to_json(self) -> dict[str, Any]:
        return {"type": "BusinessDay", "n": self.n, "at": str(self.at), "of": self.of, "tz": self._zone_name}

    def parts(self, start: int) -> tuple[Part, ...]:
        return (Part(self._series(), follows_calendar=True),)

    def _series(self) -> BusinessDays:
        return BusinessDays(clock_of(self._zone_name), self.n, self.of, second_of(self.at))

    def _meaning(self) -> Hashable:
        return self.n, self.at, self.of, self._zone_name

    def __repr__(self) -> str:
        of = None if self.of == "month" else self.of
        return self._call(self.n, at=clock_time(second_of(self.at)), of=of, tz=self.tz)
