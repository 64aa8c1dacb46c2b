from dataclasses import dataclass
from functools import cached_property

from .business_days import BusinessDays
from .carry import Carry
from .exclusions import Exclusions
from .instants import EARLIEST, LATEST
from .moving import Moving, preference
from .placement import NO_FIRE, Landing, Placement, Skipping, Unmoved
from .series import Part, Series
from .spans import Spans
from .within import Within


@dataclass
class Track:
    """The fires of one part of a schedule, under a trigger's bounds, calendar and carry."""

    part: Part
    start: int
    end: int  # Included.
    exclusions: Exclusions | None
    on_excluded: str
    carry: Carry

    @property
    def series(self) -> Series:
        return self.part.series.under(self.exclusions) if self.exclusions else self.part.series

    @cached_property
    def nominals(self) -> Spans:
        """The nominal times in bounds. If the calendar chooses the day, only where a fire lands counts."""
        return Spans([(EARLIEST, LATEST + 1) if self.part.follows_calendar else (self.start, self.end + 1)])

    @cached_property
    def placement(self) -> Placement:
        done, owed, _ = self.carry
        return self.place(self.nominals - done - owed if done or owed else self.nominals)

    @cached_property
    def catch_up(self) -> Landing:
        """The one fire for the nominal times that an edit moved into the past."""
        time, nominal = self.place(self.nominals & self.carry.owed).first(EARLIEST, self.carry.at)
        return (self.carry.at, nominal) if time <= self.carry.at else NO_FIRE

    def place(self, nominals: Spans) -> Placement:
        series, exclusions = self.series, self.exclusions
        if isinstance(series, BusinessDays):
            return series.place(nominals, exclusions)
        series = Within(series, nominals)
        if exclusions is None:
            return Unmoved(series)
        if not exclusions.closed_days or (self.on_excluded == "skip" and not self.part.follows_calendar):
            return Skipping(Unmoved(series), exclusions)
        moving = Moving(series, exclusions, forward=self.part.follows_calendar or self.on_excluded == "next")
        return moving if exclusions.whole_days else Skipping(moving, exclusions)

    def first(self, instant: int, limit: int) -> Landing:
        """The first fire from `instant` to `limit`."""
        limit = min(limit, self.end)
        if instant > limit:
            return NO_FIRE
        fire = self.placement.first(max(instant, self.start), limit)
        if self.carry.owed and instant <= self.carry.at:
            fire = min(fire, self.catch_up, key=preference)
        return fire if fire[0] <= limit else NO_FIRE

    def count_some(self, fire: int, end: int) -> tuple[int, int]:
        if fire == self.carry.at:
            return 1, fire + 1
        return self.placement.count_some(
            fire, min(end, self.end + 1, self.carry.at if fire < self.carry.at else end)
        )
