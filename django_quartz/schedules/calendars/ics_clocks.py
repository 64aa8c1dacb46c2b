"""Which days an event's times stand for. Many programs write a whole day as two midnights, even in UTC."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple

from .ics_file import Unusable

_MINUTE = timedelta(minutes=1)
#: Nearly every place begins a day at most this long before UTC does, and less than 11 hours after.
_FURTHEST_AHEAD = timedelta(hours=13)
_SHORTEST_DAY = timedelta(hours=23) - _MINUTE


class Stretch(NamedTuple):
    first: date
    length: int


@dataclass(frozen=True)
class Clocks:
    #: The zones whose midnight a time may mean, if it isn't midnight as it is written.
    zones: tuple[tzinfo, ...]

    def stretch(self, start: date, end: date | timedelta | None, *, is_all_day: bool = False) -> Stretch:
        """The days from `start` up to `end`, which isn't one of them."""
        is_all_day = is_all_day or not isinstance(start, datetime)
        start = _as_datetime(start)
        end = start + end if isinstance(end, timedelta) else _as_datetime(end or start)
        for begins, ends in zip(self._readings(start), self._readings(end), strict=True):
            if ends < begins and (start.tzinfo is end.tzinfo):
                raise Unusable("ends before it begins")
            if begins.time() == time() and _is_edge(ends):
                length = ((ends + _MINUTE).date() - begins.date()).days
                if length > 0 or (is_all_day and length == 0):
                    return Stretch(begins.date(), max(length, 1))
        if is_all_day and _is_utc(start) and _is_utc(end) and (end == start or end - start >= _SHORTEST_DAY):
            return Stretch(_day_begun(start), max((_day_begun(end) - _day_begun(start)).days, 1))
        raise Unusable("not whole days")

    def day(self, moment: date) -> date:
        """The day that begins at this moment, or whose last minute it is in. Failing that, as written."""
        moment = _as_datetime(moment)
        if edge := next(filter(_is_edge, self._readings(moment)), None):
            return edge.date()
        # Programs write noon so that the date is the same everywhere.
        if _is_utc(moment) and moment.time() != time(12):
            if moment.minute in (0, 30):
                return _day_begun(moment)
            if moment.minute in (59, 29):
                return _day_begun(moment + _MINUTE) - timedelta(days=1)
        return moment.date()

    def _readings(self, moment: datetime) -> Iterator[datetime]:
        yield moment.replace(tzinfo=None)
        for zone in self.zones:
            yield moment.astimezone(zone).replace(tzinfo=None) if moment.tzinfo else moment


def _as_datetime(moment: date) -> datetime:
    return moment if isinstance(moment, datetime) else datetime.combine(moment, time())


def _is_edge(wall: datetime) -> bool:
    return wall.time() == time() or wall.time() >= time(23, 59)


def _is_utc(moment: datetime) -> bool:
    return moment.tzname() == "UTC"


def _day_begun(midnight_somewhere: datetime) -> date:
    return (midnight_somewhere.astimezone(UTC) + _FURTHEST_AHEAD).date()
