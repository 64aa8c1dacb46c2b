from collections.abc import Hashable
from datetime import datetime
from typing import Any
from zoneinfo import ZoneInfo

from .inputs import second_of
from .invalid import InvalidSchedule
from .schedule import Schedule
from .search.instants import DAY, EARLIEST, LATEST, to_datetime, to_instant
from .search.series import ElapsedSeries, Part
from .wording import clock_time, day_in_words
from .zones import read_zone_name, zone_in_words, zone_name_of


class At(Schedule):
    """One fire. An instant in the past fires at once. It is shown in `tz`, or else in the instant's zone."""

    instant: datetime

    def __init__(self, instant: datetime, tz: str | ZoneInfo | None = None) -> None:
        value = to_instant(instant, "instant")
        if not EARLIEST <= value <= LATEST:
            raise InvalidSchedule(
                "instant: The time must lie between 3 January 0001 and 29 December 9999.", "instant"
            )
        self._keep(instant=to_datetime(value), tz=read_zone_name(tz) or zone_name_of(instant))

    @property
    def keeps_wall_time(self) -> bool:
        return False

    def describe(self) -> str:
        local = self.instant.astimezone(self.shown_zone)
        day, zone = day_in_words(local), zone_in_words(str(self.shown_zone))
        return f"Once, at {clock_time(second_of(local.time()))} on {day} ({zone})"

    def to_json(self) -> dict[str, Any]:
        return {"type": "At", "instant": self.instant.isoformat().replace("+00:00", "Z"), **self._kept_zone}

    def parts(self, start: int) -> tuple[Part, ...]:
        return (Part(ElapsedSeries(to_instant(self.instant), DAY, repeat=0)),)

    def _meaning(self) -> Hashable:
        return self.instant

    def __repr__(self) -> str:
        return self._call(self.instant, tz=self.tz)
