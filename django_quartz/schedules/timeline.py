from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property
from typing import NamedTuple

from .after import After
from .at import At
from .calendar_rules import CalendarRules
from .invalid import InvalidSchedule, shown
from .schedule import Schedule
from .search.carry import read_carry, write_carry
from .search.edits import carry_over
from .search.fires import Fires
from .search.instants import DAY, EARLIEST, LATEST, NEVER, to_datetime, to_instant
from .search.placement import Landing
from .search.spans import Spans
from .search.track import Track

ON_EXCLUDED = ("skip", "next", "previous")
MISFIRE_POLICIES = ("fire_once", "skip", "fire_all")


class Fire(NamedTuple):
    time: datetime
    nominal: datetime  # Before a calendar moved it.


class Missed(NamedTuple):
    """Fires that a misfire policy passed over. Unless `exact`, there were at least `count`."""

    first: datetime
    last: datetime
    count: int  # type: ignore[assignment]  # Hides tuple.count.
    exact: bool


class Step(NamedTuple):
    """What becomes of a due trigger: which fire runs, which don't, and which follows."""

    run: Fire | None
    missed: Missed | None
    following: Fire | None


@dataclass(frozen=True, kw_only=True, eq=False)
class Timeline:
    """When a trigger fires: its schedule, between its start and end, under its calendar.

    `carry` is what `with_calendar` left to remember. Clear it when the schedule or the start changes.
    """

    schedule: Schedule
    start_at: datetime
    end_at: datetime | None = None
    calendar: CalendarRules | None = None
    on_excluded: str = "skip"
    carry: str = ""

    def validate(self) -> None:
        if self.on_excluded not in ON_EXCLUDED:
            raise InvalidSchedule(
                f"on_excluded must be 'skip', 'next' or 'previous', not {shown(self.on_excluded)}.",
                "on_excluded",
            )
        if self.on_excluded != "skip" and self.calendar and not self.calendar.whole_days:
            raise InvalidSchedule(
                f"A fire can only move to the {self.on_excluded} included day if its calendar excludes "
                "nothing but whole days, and this one excludes times of day. Have the trigger skip "
                "excluded fires, or keep the calendar to whole days.",
                "on_excluded",
            )
        if isinstance(self.schedule, After) and (self.calendar or self.end_at):
            raise InvalidSchedule(
                "A trigger that follows other jobs has no times of its own, so it takes no calendar and "
                "no end. Give those to the job that it follows.",
                "calendar" if self.calendar else "end_at",
            )
        start, end = self._bounds
        if end < start and not isinstance(self.schedule, At):
            raise InvalidSchedule("end_at: The end is before the start. Make it later.", "end_at")
        read_carry(self.carry, len(self.schedule.parts(start)))

    def first(self, not_before: datetime | None = None) -> Fire | None:
        instant = EARLIEST if not_before is None else to_instant(not_before, "not_before")
        return _fire(self._fires.first(instant))

    def after(self, instant: datetime) -> Fire | None:
        return _fire(self._fires.first(to_instant(instant, "instant") + 1))

    def following(self, fire: Fire) -> Fire | None:
        """The next after one that was stored, perhaps when a new `holidays` hadn't yet moved its day."""
        period = self.schedule.period_of(fire.nominal)
        return self.after(max(fire.time, period[1]) if period else fire.time)

    def settle_misfire(self, pending: Fire, now: datetime, policy: str) -> Step:
        """Apply a misfire policy to every fire from `pending` up to `now`."""
        if policy not in MISFIRE_POLICIES:
            raise InvalidSchedule(
                f"misfire must be 'fire_once', 'skip' or 'fire_all', not {shown(policy)}.", "misfire"
            )
        fires, first = self._fires, to_instant(pending.time, "pending")
        last = first if policy == "fire_all" else fires.last(first, to_instant(now, "now"))
        following = self.following(pending) if last == first else _fire(fires.first(last + 1))
        if policy == "skip":
            return Step(None, self._missed(first, last), following)
        if last == first:
            return Step(pending, None, following)
        return Step(_fire(fires.first(last)), self._missed(first, fires.last(first, last - 1)), following)

    def _missed(self, first: int, last: int) -> Missed:
        later, exact = self._fires.count(first + 1, last)
        return Missed(to_datetime(first), to_datetime(last), 1 + later, exact)

    def with_calendar(
        self,
        calendar: CalendarRules | None,
        *,
        pending: Fire | None,
        settled: datetime,
        now: datetime,
        on_excluded: str | None = None,
        last_fire: datetime | None = None,
    ) -> tuple["Timeline", Fire | None]:
        """The timeline and its next fire after a change of calendar, such that each nominal time fires once.

        `pending` is the next fire under the old rules, and `settled` the instant through which fires have
        been dealt with.
        """
        edited = replace(self, calendar=calendar, on_excluded=on_excluded or self.on_excluded, carry="")
        present = to_instant(now, "now")
        open_from = max(to_instant(settled, "settled") + 1, present)
        due = to_instant(pending.time, "pending") if pending else NEVER
        if present <= due and self.on_excluded == "skip" and not self.carry and not edited._moves_fires:
            # With nothing moved or overdue there is nothing to remember, and this is several times as quick.
            fire = edited._fires.first(min(open_from, due))
            if fire[0] > present:
                return edited, _fire(fire)
        if self._fires.first(open_from, present)[0] < due:  # A fire of this very instant has been used up.
            open_from += 1
        open_from = min(open_from, due)
        pairs = zip(self._fires.tracks, edited._fires.tracks, strict=True)
        spent = self._spent_period(last_fire, pending)
        carry = write_carry(
            [carry_over(*pair, open_from=open_from, now=present, spent=spent) for pair in pairs]
        )
        edited = replace(edited, carry=carry)
        return edited, _fire(edited._fires.first(open_from))

    def without_spent_period(self, last_fire: datetime | None, pending: Fire | None) -> "Timeline":
        """With no more fires in the period of `last_fire`. `pending` was to follow that one."""
        spent = self._spent_period(last_fire, pending)
        carries = [track.carry._replace(done=track.carry.done | spent) for track in self._fires.tracks]
        return replace(self, carry=write_carry(carries))

    def _spent_period(self, last_fire: datetime | None, pending: Fire | None) -> Spans:
        """The old rules may not show it: they may be lost, or have other holidays than they had then."""
        period = self.schedule.period_of(last_fire) if last_fire else None
        # A period that still has its own fire to come has only had a catch-up for an earlier one.
        if period is None or (pending and pending.nominal <= period[1]):
            return Spans()
        return Spans([(to_instant(period[0]), to_instant(period[1]) + 1)])

    def shifted_by_clock_change(self, fire: Fire) -> bool:
        """Whether the fire is late because the clocks skipped the time that it was meant for."""
        time, nominal = to_instant(fire.time, "fire"), to_instant(fire.nominal, "fire")
        for track in self._fires.tracks:
            series = track.series
            clock = series.clock or (track.exclusions.clock if track.exclusions else None)
            if clock is None or series.first(nominal) != nominal:
                continue
            gap_start, gap_end = clock.wall_from(time), clock.wall(time)
            days_moved = round((gap_end - clock.wall(nominal)) / DAY) * DAY
            # If it is meant for the end of the gap as well, it is on time.
            if (
                gap_start < gap_end
                and series.first_wall(gap_end - days_moved, clock)[0] != gap_end - days_moved
            ):
                return True
        return False

    @property
    def _moves_fires(self) -> bool:
        return self.on_excluded != "skip" or self.schedule.follows_calendar

    @property
    def _bounds(self) -> tuple[int, int]:
        end = LATEST if self.end_at is None else to_instant(self.end_at, "end_at")
        return to_instant(self.start_at, "start_at"), end

    @cached_property
    def _fires(self) -> Fires:
        start, end = self._bounds
        parts = self.schedule.parts(start)
        start = EARLIEST if isinstance(self.schedule, At) else max(start, EARLIEST)
        exclusions = self.calendar.exclusions if self.calendar else None
        return Fires(
            [
                Track(part, start, min(end, LATEST), exclusions, self.on_excluded, carry)
                for part, carry in zip(parts, read_carry(self.carry, len(parts)), strict=True)
            ]
        )

    def _meaning(self) -> tuple[object, ...]:
        # Not the datetimes themselves: two in one zone compare equal across a repeated hour.
        return self.schedule, self._bounds, self.calendar, self.on_excluded, self.carry

    def __eq__(self, other: object) -> bool:
        return self._meaning() == other._meaning() if isinstance(other, Timeline) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._meaning())

    def __getstate__(self) -> dict[str, object]:
        return {name: value for name, value in vars(self).items() if name != "_fires"}


def _fire(landing: Landing) -> Fire | None:
    time, nominal = landing
    if time == NEVER:
        return None
    moment = to_datetime(time)
    return Fire(moment, moment if nominal == time else to_datetime(nominal))
