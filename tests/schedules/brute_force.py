"""Random schedules and calendars, each with its answers worked out the slow way, on `datetime` alone."""

import os
import random
from datetime import UTC, date, datetime, time, timedelta
from functools import cache
from typing import NamedTuple
from zoneinfo import ZoneInfo

from django_quartz.schedules import CalendarRules, Cron, DailyWindow, Every

DAY = timedelta(days=1)
TICK = timedelta(microseconds=1)
CODES = ["MON", "TUE", "WED", "THU", "FRI", "SAT", "SUN"]
CLOCK_CHANGES = [
    ("Europe/Berlin", date(2027, 3, 28)),
    ("Europe/Berlin", date(2027, 10, 31)),
    ("America/New_York", date(2027, 11, 7)),
    ("America/Havana", date(2027, 3, 14)),  # No midnight.
    ("America/Havana", date(2027, 11, 7)),  # Two midnights.
    ("America/Santiago", date(2027, 4, 4)),  # Back from midnight into the day before.
    ("America/Nuuk", date(2027, 3, 27)),  # A day without its last hour.
    ("Australia/Lord_Howe", date(2027, 4, 4)),  # Half an hour.
    ("Australia/Lord_Howe", date(2027, 10, 3)),
    ("Antarctica/Troll", date(2027, 3, 28)),  # Two hours.
    ("Pacific/Apia", date(2011, 12, 30)),  # A skipped day.
    ("Asia/Kathmandu", date(2027, 12, 31)),
]


def seeds(count):
    """Seeded generators. `SCHEDULE_FUZZ=100` tries a hundred times as many."""
    return ((seed, random.Random(seed)) for seed in range(count * int(os.environ.get("SCHEDULE_FUZZ", 1))))


def wall_of(instant, zone):
    return instant.astimezone(zone).replace(tzinfo=None, fold=0)


def occurrences(wall, zone):
    instants = {wall.replace(tzinfo=zone, fold=fold).astimezone(UTC) for fold in (0, 1)}
    return sorted(instant for instant in instants if wall_of(instant, zone) == wall)


@cache
def first_occurrence(wall, zone):
    while not (found := occurrences(wall, zone)):
        wall = wall.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return found[0]


class Nominal(NamedTuple):
    instant: datetime
    wall: datetime  # The time that it was meant for.


class Case:
    """A schedule that runs from some days before a change of the clocks until some days after."""

    def __init__(self, rng):
        self.rng = rng
        name, self.day = rng.choice(CLOCK_CHANGES)
        self.zone = ZoneInfo(name)
        midnight = datetime.combine(self.day, time(), UTC)
        self.start = midnight - timedelta(days=rng.randint(1, 6), minutes=30 * rng.randrange(48))
        self.start += rng.choice([0, 0, 250_000]) * TICK
        self.end = midnight + timedelta(days=rng.randint(1, 7), minutes=30 * rng.randrange(48))
        self.days = [self.day + offset * DAY for offset in range(-9, 10)]
        self.elapsed = False
        self.schedule, nominals = rng.choice([self._cron, self._cron, self._window, self._every])()
        self.nominals = [nominal for nominal in nominals if self.start <= nominal.instant <= self.end]

    def _some(self, values, most):
        return sorted(self.rng.sample(list(values), self.rng.randint(1, most)))

    def _cron(self):
        hours = range(24) if self.rng.random() < 0.2 else self._some([0, 1, 2, 3, 9, 17, 23], 3)
        minutes, weekdays = self._some([0, 15, 30, 59], 2), self._some(range(7), 7)
        fields = [",".join(map(str, values)) for values in (minutes, hours, [CODES[day] for day in weekdays])]
        cron = Cron("0 {} {} ? * {}".format(*fields), tz=self.zone)
        return cron, self._on(weekdays, [time(hour, minute) for hour in hours for minute in minutes])

    def _window(self):
        first, step = self.rng.choice([0, 30, 135]), self.rng.choice([45, 60, 200, 420])
        last, weekdays = self.rng.choice([180, 240, 1439]), self._some(range(7), 7)
        ends = [time(*divmod(minute, 60)) for minute in (first, last)]
        window = DailyWindow(*ends, minutes=step, weekdays=[CODES[day] for day in weekdays], tz=self.zone)
        return window, self._on(
            weekdays, [time(*divmod(minute, 60)) for minute in range(first, last + 1, step)]
        )

    def _on(self, weekdays, times):
        walls = [datetime.combine(day, at) for day in self.days if day.weekday() in weekdays for at in times]
        if len({at.hour for at in times}) == 24:
            return [Nominal(instant, wall) for wall in walls for instant in occurrences(wall, self.zone)]
        return [Nominal(first_occurrence(wall, self.zone), wall) for wall in walls]

    def _every(self):
        repeat = self.rng.choice([None, None, 3, 40])
        count = 400 if repeat is None else repeat + 1
        if self.rng.random() < 0.4:
            days = self.rng.choice([1, 1, 2])
            walls = [wall_of(self.start, self.zone) + step * days * DAY for step in range(min(count, 20))]
            nominals = [Nominal(first_occurrence(wall, self.zone), wall) for wall in walls]
            return Every(days=days, repeat=repeat, tz=self.zone), nominals
        self.elapsed = True
        seconds = self.rng.choice([3600, 3599.75, 3601, 4020, 5400.25, 25_200, 86_400, 86_401, 100_000])
        instants = [self.start + timedelta(seconds=step * seconds) for step in range(count)]
        return Every(seconds=seconds, repeat=repeat), [Nominal(at, wall_of(at, self.zone)) for at in instants]

    def calendar(self, *, times_of_day=False, other_zones=True, depth=0):
        rng, rules = self.rng, {"tz": self.zone}
        if other_zones and (depth or not self.elapsed) and rng.random() < 0.3:
            rules["tz"] = rng.choice(["UTC", "Asia/Kolkata", "America/New_York"])
        if rng.random() < 0.5 and not depth:
            rules["exclude_weekdays"] = rng.choice([["SAT", "SUN"], ["SUN"], ["FRI", "SUN", "MON"]])
        rules["exclude_dates"] = rng.sample(self.days, rng.randint(0, 6))
        if times_of_day:
            ends = [time(rng.choice([0, 1, 2, 3, 9, 23]), rng.choice([0, 30])) for _ in range(2)]
            hours = self._some([0, 1, 2, 3, 9, 23], 3)
            rules |= rng.choice(
                [
                    {"exclude_between": ends},
                    {"only_between": ends},
                    {"exclude_cron": f"* * {','.join(map(str, hours))} ? * SAT,SUN"},
                ]
            )
        if not depth and rng.random() < 0.3:
            rules["base"] = self.calendar(times_of_day=times_of_day, other_zones=other_zones, depth=1)
        return CalendarRules(**rules)

    def landing(self, nominal, calendar, on_excluded):
        """When that nominal time fires, whatever the bounds; None if it is dropped."""
        instant, wall = nominal
        while not includes(calendar, instant):
            if on_excluded == "skip":
                return None
            wall += DAY if on_excluded == "next" else -DAY
            instant = first_occurrence(wall, self.zone)
        return instant

    def fires(self, calendar=None, on_excluded="skip"):
        landings = {self.landing(nominal, calendar, on_excluded) for nominal in self.nominals}
        return sorted(landing for landing in landings if landing and self.start <= landing <= self.end)

    def instant(self):
        """Any instant, but often one at the edge of a fire."""
        if self.nominals and self.rng.random() < 0.5:
            return self.rng.choice(self.nominals).instant + self.rng.randint(-1, 1) * TICK
        return self.start + (self.end - self.start) * self.rng.random()


def includes(calendar, instant):
    if calendar is None:
        return True
    wall = wall_of(instant, ZoneInfo(calendar.tz))

    def between(first, last):
        return first <= wall.time() <= last if first <= last else not last < wall.time() < first

    hours = calendar.exclude_cron.split()[2].split(",") if calendar.exclude_cron else []
    return includes(calendar.base, instant) and not (
        wall.date() in calendar.exclude_dates
        or CODES[wall.weekday()] in calendar.exclude_weekdays
        or (calendar.exclude_between and between(*calendar.exclude_between))
        or (calendar.only_between and not between(*calendar.only_between))
        or (str(wall.hour) in hours and wall.weekday() >= 5)
    )
