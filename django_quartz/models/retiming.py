"""How a trigger's next fire follows edits of its schedule, start, end and calendar."""

from collections.abc import Hashable
from copy import copy
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, Self

from django.core.exceptions import ValidationError

from django_quartz.jobs.options import TRIGGER_ARGUMENTS
from django_quartz.models.calendar import Calendar
from django_quartz.models.editable import same_value
from django_quartz.models.lost_rules import rules_that_fit
from django_quartz.models.thinning import SpentFire
from django_quartz.models.timing import ON_EXCLUDED, TICK, NeverFires, TriggerTiming
from django_quartz.models.unreadable import Unreadable
from django_quartz.schedules import At, Cron, DailyWindow, Every, Fire, Timeline

#: The arguments that define a trigger, besides its name and start.
_DEFINITION = ("schedule", "data", *(name for name in TRIGGER_ARGUMENTS if name != "start_at"))


class TriggerRetiming(TriggerTiming):
    """Like its base, it changes the instance and writes nothing."""

    #: Whether a node has dealt with this one-off, where that was looked up for many triggers at once.
    known_spent: bool | None = None

    if TYPE_CHECKING:
        executions: Any

    class Meta:
        abstract = True

    def follow_edits(
        self, before: Self, now: datetime, *, revive: bool = False, start_given_at: datetime | None = None
    ) -> None:
        """Moves the next fire as far as the edits call for. Every change of a schedule comes through here.

        `before` is the trigger without its edits. With `revive`, a complete trigger fires again. Repeats
        count from now, unless the start was edited, or given again: `start_given_at` says when.
        """
        edits = self.edits().keys()
        # One that is only shown in another zone is edited, but equal.
        is_new_schedule = "schedule" in edits and self.schedule != before.schedule
        is_revived = revive and not self.is_live
        if "jitter" in edits:
            self.due_at = None
        if is_new_schedule:
            self.carry = ""
        if is_new_schedule or "start_at" in edits:
            last_end = None if "start_at" in edits else self.counted_from
            self.counted_from = (last_end or self.start_at) if self.counts_from_end else None
        if revive:
            self._forget_unreadable_carry()
        if (is_new_schedule or is_revived) and not start_given_at and "start_at" not in edits:
            self._count_repeats_from(now, is_new_schedule=is_new_schedule)

        if self.unscheduled and not revive:
            if not is_new_schedule and edits & {"calendar_id", "on_excluded"}:
                self.change_calendar(before.calendar, before.on_excluded, now)
        elif is_new_schedule or is_revived or "start_at" in edits or self.carry != before.carry:
            self._keep_period_spent(before, now)
            self._restart(before._readable_timeline(), now, start_given_at)
        else:
            self._follow_limits(before, now)

    def redefine(
        self, wanted: Self, now: datetime, *, replace: bool = True, asked_at: datetime | None = None
    ) -> None:
        """Takes on the whole definition of `wanted`: from a declaration, or a call with this name."""
        before = copy(self)
        # A call starts a complete trigger afresh, unless it only replaces one that has run out by its like.
        is_repeated = replace and not self.unscheduled and self.schedule == wanted.schedule
        is_afresh = not self.is_live and not self.declared and not is_repeated
        for field in _DEFINITION:
            if not same_value(getattr(self, field), getattr(wanted, field)):
                setattr(self, field, getattr(wanted, field))
        # A start to come goes unless it is asked for again. Only a call that gives an interval leaves it.
        keeps_start = self.start_at <= now + TICK or (self.schedule.counts_from_start and not self.declared)
        start_given_at = None
        if wanted.start_at:
            self.start_at, start_given_at = wanted.start_at, asked_at or now
        elif is_afresh or not keeps_start:
            self.start_at = now
        self._forget_unreadable_carry()
        self.follow_edits(before, now, revive=is_afresh, start_given_at=start_given_at)

    def change_calendar(self, calendar: Calendar | None, on_excluded: str, now: datetime) -> None:
        """Follows an edit of the calendar, given what the calendar and `on_excluded` were before."""
        try:
            after = self._valid_timeline()
        except ValidationError as error:
            if self.pending is None:  # What is over mustn't stand in the way of an edit.
                return
            # Only the old rules tell which fires they have moved, so that can't be left to a node.
            moves_fires = self.schedule.follows_calendar or {on_excluded, self.on_excluded} != {"skip"}
            if moves_fires or not isinstance(error, Unreadable):
                raise
            self._leave_to_a_node(now)
            return
        if self.pending is None and self._is_spent():
            return
        before = self._under(after, calendar, on_excluded)
        if self.unscheduled:  # It keeps track too, or rescheduling it could repeat a moved fire.
            pending = before.first(max(now, self.settled_through + TICK))
        else:
            pending = self.next_fire(before)
        timeline, fire = before.with_calendar(
            after.calendar,
            on_excluded=self.on_excluded,
            pending=pending,
            settled=self.settled_through,
            last_fire=self.previous_fire_time,
            now=now,
        )
        self.carry = timeline.carry
        if self.unscheduled:
            return
        if pending and pending.time < now and (fire is None or fire.time > now):
            self._discard_overdue(before, "its calendar was changed", now)
        if pending and fire is None:
            name = f" {self.calendar.name!r}" if self.calendar else ""
            self._drop(pending, f"its calendar{name} was changed, and now leaves it no time", now)
        else:
            self._set_next(fire, now)

    def follow_calendar(self, before: Calendar, now: datetime, found: dict[Hashable, Fire]) -> None:
        """change_calendar(), for each trigger of an edited calendar. Like ones share a search in `found`."""
        pending = self.pending
        # Then its fires depend on neither its start nor its past.
        is_plain = (
            isinstance(self.schedule, Cron | DailyWindow) and self.on_excluded == "skip" and not self.carry
        )
        is_ahead = pending is not None and self.start_at <= now < pending.time and not self.is_provisional
        if not (is_plain and is_ahead) or before.why_unreadable:
            self.change_calendar(before, self.on_excluded, now)
            return
        likeness = self.schedule, self.end_at, pending
        fire = found.get(likeness)
        if fire and fire.time > now:
            self._set_next(fire, now)
            return
        self.change_calendar(before, self.on_excluded, now)
        if self.pending and not self.carry and not self.is_provisional:
            found[likeness] = self.pending

    def _forget_unreadable_carry(self) -> None:
        """Whoever gives the trigger a schedule, even its own, means it to fire by that."""
        if not self._can_read_carry():
            self.carry = ""

    def work_out(self, now: datetime) -> None:
        """Finds a provisional next fire. Raises Unreadable if this process can't either."""
        pending, fire = self.pending, self.next_fire(self.timeline())
        if pending and fire is None and self._fires_once:
            self._drop(pending, "the trigger was edited or resumed, and has no time left", now)
        else:
            self._set_next(fire, now)

    def run_out(self, now: datetime) -> None:
        """Completes a trigger whose declaration leaves it no fire."""
        instant = self.schedule.instant if isinstance(self.schedule, At) else self.start_at
        is_wanted = self.is_one_off or self.pending is not None or instant >= now
        if self._fires_once and is_wanted:
            self._drop(
                Fire(instant, instant), "the calendar or end that it is declared with leaves it no time", now
            )
        else:
            self._set_next(None, now)

    @property
    def _fires_once(self) -> bool:
        return self.is_one_off or (isinstance(self.schedule, Every) and self.schedule.repeat == 0)

    def _count_repeats_from(self, now: datetime, *, is_new_schedule: bool) -> None:
        """From the old start, repeats would be used up before they had run."""
        if not self.is_counted:
            return
        start = max(now, self.settled_through + TICK)
        if not is_new_schedule:
            has_begun = self.previous_fire_time is not None and self.previous_fire_time >= self.start_at
            if has_begun and replace(self.timeline(), end_at=None).first(start):
                return  # It goes on with the repeats that it has left.
        self.start_at = max(start, self.start_at)

    def _keep_period_spent(self, before: Self, now: datetime) -> None:
        """A business day that has fired gets no second fire from another day, time, start or calendar."""
        last_fire = self.previous_fire_time
        period = self.schedule.period_of(last_fire) if last_fire else None
        if last_fire and period and now <= period[1] and period == before.schedule.period_of(last_fire):
            self.carry = self.timeline().without_spent_period(last_fire, before.pending).carry

    def _restart(self, before: Timeline | None, now: datetime, start_given_at: datetime | None) -> None:
        """Goes on from now. `before` is None if the old fires can't be read."""
        settled, fire = self.settled_through, None
        if not self._is_spent():
            settled = max(settled, self._earliest(now, start_given_at) - TICK)
            fire = self._first_fire(settled + TICK)
        if fire != self.pending:
            self._discard_overdue(before, "the trigger was rescheduled", now)
        self.settled_through, self.unscheduled, self.unscheduled_by = settled, False, None
        self._set_next(fire, now)

    def _follow_limits(self, before: Self, now: datetime) -> None:
        """Follows a new end, and then another calendar or `on_excluded`."""
        edits = self.edits().keys()
        if self.runs_after_others:
            self._valid_timeline()
        if "end_at" in edits:
            timeline = self._under(self.timeline(), before.calendar, before.on_excluded)
            self._change_end(timeline, before.end_at, now)
        if edits & {"calendar_id", "on_excluded"}:
            was_live = self.pending is not None
            self.change_calendar(before.calendar, before.on_excluded, now)
            if was_live and self.pending is None:
                raise NeverFires("calendar", "With this calendar the trigger would never fire again.")
            if self.pending and not was_live:
                self.discarded = None  # The new calendar has brought the fire back before the new end.

    def _change_end(self, timeline: Timeline, old_end: datetime | None, now: datetime) -> None:
        if self.end_at and self.end_at < self.start_at and not self.is_one_off:
            raise NeverFires("end_at", "The trigger would end before it starts. Move or remove the end.")
        before = replace(timeline, end_at=old_end)
        pending = self.next_fire(before)
        if pending is None:
            if not self._is_spent():
                not_before = None if self.is_one_off else max(now, self.settled_through + TICK)
                self._set_next(timeline.first(not_before), now)
            return
        fire = timeline.first(pending.time)
        if fire != pending:
            self._discard_overdue(before, "the trigger's end was moved", now)
        if fire is None and self._fires_once:
            self._drop(pending, "the trigger's end was moved to before it", now)
        else:
            self._set_next(fire, now)

    def _drop(self, fire: Fire, why: str, now: datetime) -> None:
        """Completes the trigger without its pending fire, which undoing the edit would bring back."""
        if self.discarded is None:
            time = f"{fire.time.astimezone(UTC):%Y-%m-%d %H:%M:%S}"
            reason = f"The fire at {time} UTC won't run: {why}. Undoing that in time brings it back."
            self._discard(fire.time, reason, now)
        self._set_next(None, now)
        self.completed_at = max(now, fire.time, fire.nominal)

    def _leave_to_a_node(self, now: datetime) -> None:
        if self.next_fire_time and not self.is_provisional:
            self.settled_through = max(self.settled_through, min(now, self.next_fire_time) - TICK)
            self._make_provisional()

    def _under(self, timeline: Timeline, calendar: Calendar | None, on_excluded: str) -> Timeline:
        """The timeline with the calendar and `on_excluded` that the trigger had before an edit."""
        if on_excluded not in ON_EXCLUDED:
            on_excluded = self.on_excluded
        if calendar is None:
            rules = None
        elif calendar.why_unreadable:
            rules = rules_that_fit(self, timeline)
        else:
            rules = calendar.stored_rules
        return replace(timeline, calendar=rules, on_excluded=on_excluded)

    def _is_spent(self) -> bool:
        """Whether it is a one-off that a node has dealt with."""
        if not isinstance(self.schedule, At):
            return False
        if self.previous_fire_time == self.schedule.instant:
            return True
        if self.known_spent is not None:
            return self.known_spent
        if self.executions.filter(nominal_time=self.schedule.instant).exists():
            return True
        # In this order, since a run may be giving way to its stand-in just now.
        return SpentFire.objects.filter(trigger_id=self.pk, nominal_time=self.schedule.instant).exists()
