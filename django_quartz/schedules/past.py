"""The fires that a trigger would have had, if it had always been there."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

from .search.carry import NOTHING
from .search.fires import Fires
from .search.instants import LATEST, NEVER, SECOND, to_datetime, to_instant
from .search.track import Track
from .timeline import Timeline

#: A longest interval and more before any time that can be asked for.
_ALWAYS = to_instant(datetime(1700, 1, 1, tzinfo=UTC))


class PastFire(NamedTuple):
    time: datetime
    nominal: datetime
    #: The time of the fire before it.
    previous: datetime | None


def past_fires(timeline: Timeline, start: datetime, end: datetime) -> Iterator[PastFire]:
    """Both ends are included. The timeline's start only gives an interval its phase, but its end holds."""
    fires, instant, limit = _fires(timeline), to_instant(start), to_instant(end)
    previous = _last_before(fires, instant)
    while (landing := fires.first(instant, limit))[0] != NEVER:
        fire = PastFire(to_datetime(landing[0]), to_datetime(landing[1]), previous)
        yield fire
        instant, previous = landing[0] + 1, fire.time


def _fires(timeline: Timeline) -> Fires:
    end = LATEST if timeline.end_at is None else to_instant(timeline.end_at)
    exclusions = timeline.calendar.exclusions if timeline.calendar else None
    parts = timeline.schedule.parts(to_instant(timeline.start_at))
    endless = [part._replace(series=part.series.backwards()) for part in parts]
    return Fires([Track(part, _ALWAYS, end, exclusions, timeline.on_excluded, NOTHING) for part in endless])


def _last_before(fires: Fires, instant: int) -> datetime | None:
    since, stride = instant, SECOND
    while since > _ALWAYS:
        since, stride = max(instant - stride, _ALWAYS), stride * 8
        if (found := fires.first(since, instant - 1)[0]) != NEVER:
            return to_datetime(fires.last(found, instant - 1))
    return None
