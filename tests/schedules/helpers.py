from datetime import UTC, datetime
from itertools import islice
from zoneinfo import ZoneInfo

from django_quartz.schedules import Timeline, as_schedule

BERLIN = "Europe/Berlin"


def at(text, zone="UTC", fold=0):
    """A local time, as UTC."""
    return datetime.fromisoformat(text).replace(tzinfo=ZoneInfo(zone), fold=fold).astimezone(UTC)


def timeline(when, start="2027-01-01", **arguments):
    start_at = at(start) if isinstance(start, str) else start
    return Timeline(schedule=as_schedule(when), start_at=start_at, **arguments)


def fires_from(line, fire):
    while fire:
        yield fire
        fire = line.after(fire.time)


def times(line, count):
    return [fire.time for fire in islice(fires_from(line, line.first()), count)]


def local(line, count, zone="UTC"):
    """The first fires, as text such as "2027-03-28 03:00"."""
    return [time.astimezone(ZoneInfo(zone)).isoformat(" ")[:16] for time in times(line, count)]
