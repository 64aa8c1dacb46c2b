"""How close together a schedule's fires come."""

from datetime import datetime, timedelta
from itertools import pairwise

from .conversion import schedule_from_json
from .schedule import Schedule
from .timeline import Timeline

_MOST_FIRES = 1_000
_LONGEST_LOOK = timedelta(days=29 * 366)  # Dates and weekdays line up again after 28 years.


def shortest_gap(schedule: Schedule, start: datetime) -> timedelta | None:
    """The least distance among its first fires from `start`, or None if it fires once at most."""
    if schedule.keeps_wall_time:  # A night that the clocks shorten is still a day.
        schedule = schedule_from_json(schedule.to_json() | {"tz": "UTC"})
    timeline = Timeline(schedule=schedule, start_at=start)
    times: list[datetime] = []
    fire = timeline.first()
    while fire and len(times) < _MOST_FIRES:
        times.append(fire.time)
        fire = timeline.after(fire.time) if fire.time - times[0] < _LONGEST_LOOK else None
    return min((later - earlier for earlier, later in pairwise(times)), default=None)
