"""A trigger's next fire: how it is first found, held back, let go and given up."""

import random
from copy import copy
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Self

from django.core.exceptions import ValidationError
from django.db import models
from django.utils.translation import gettext_lazy as _

from django_quartz import db
from django_quartz.jobs.outcome import Status
from django_quartz.models.calendar import Calendar
from django_quartz.models.editable import EditableModel
from django_quartz.models.execution import Execution, describe_missed
from django_quartz.models.fields import InstantField, TriggerScheduleField, as_validation_error
from django_quartz.models.unreadable import Unreadable, UnreadableSchedule
from django_quartz.schedules import After, At, Every, Fire, InvalidSchedule, Missed, Timeline
from django_quartz.validation import check_number

MAX_PREVIEW = 10_000
TICK = timedelta(microseconds=1)
#: A start that was this recent when it was given is the caller's `timezone.now()`, and means now.
JUST_NOW = timedelta(seconds=1)


class NeverFires(ValidationError):
    def __init__(self, field: str, message: str) -> None:
        super().__init__({field: message})


def due_time(fire_time: datetime, jitter: float) -> datetime:
    return fire_time + timedelta(seconds=random.uniform(0, jitter)) if jitter else fire_time


class TriggerTiming(EditableModel):
    """The half of a trigger that deals in time. Its methods change the instance, and write nothing."""

    class OnExcluded(models.TextChoices):
        SKIP = "skip", _("Skip the fire")
        NEXT = "next", _("Move to the next included day")
        PREVIOUS = "previous", _("Move to the previous included day")

    schedule = TriggerScheduleField(_("schedule"))
    start_at = InstantField(_("start"), blank=True)
    end_at = InstantField(_("end"), null=True, blank=True)
    calendar = models.ForeignKey(
        Calendar, models.PROTECT, null=True, blank=True, related_name="triggers", verbose_name=_("calendar")
    )
    on_excluded = models.CharField(_("on an excluded day"), max_length=8, choices=OnExcluded, default="skip")
    jitter = models.FloatField(_("jitter"), default=0)

    next_fire_time = InstantField(_("next fire"), null=True, editable=False)
    #: Null, on a live regular trigger, while the next fire is provisional.
    next_nominal_time = InstantField(null=True, editable=False)
    previous_fire_time = InstantField(_("previous fire"), null=True, editable=False)
    #: When a node should claim the next fire. Null while none should, so that no query passes over the row.
    due_at = InstantField(null=True, editable=False)
    #: Every fire up to this instant has been dealt with.
    settled_through = InstantField(editable=False)
    #: What the timeline remembers from edits of the calendar.
    carry = models.TextField(blank=True, editable=False)
    #: Set on a serial trigger, which waits for its own runs and retries: its start, then its last run's end.
    counted_from = InstantField(null=True, editable=False)
    #: The id of the trigger that retries or recovers that run.
    retry_id = models.BigIntegerField(null=True, editable=False)
    #: Null on those that release 0.1.0 stored. With the next, it says since when a fire can have run.
    created_at = InstantField(null=True, editable=False)
    first_backfilled_at = InstantField(null=True, editable=False)
    paused_since = InstantField(null=True, editable=False)
    #: Pruning counts from here. For a fire that an edit has dropped, it is when that fire was to be.
    completed_at = InstantField(null=True, editable=False, db_index=True)
    unscheduled = models.BooleanField(default=False, editable=False)
    #: The id of the run whose own code unscheduled it. That row may have been pruned.
    unscheduled_by = models.BigIntegerField(null=True, editable=False)

    #: The record of fires that an edit has discarded, until it is written.
    discarded: Execution | None = None
    #: A fire that an edit may have brought back, until the record that it won't run is removed.
    regained: Fire | None = None

    if TYPE_CHECKING:

        @property
        def is_regular(self) -> bool: ...

        def is_under_way(self) -> bool: ...

    class Meta:
        abstract = True

    @property
    def is_one_off(self) -> bool:
        return isinstance(self.schedule, At)

    @property
    def is_counted(self) -> bool:
        return bool(self.schedule.is_counted)

    @property
    def runs_after_others(self) -> bool:
        """Whether other jobs' runs fire it, so that it has no times of its own."""
        return isinstance(self.schedule, After)

    @property
    def counts_from_end(self) -> bool:
        return isinstance(self.schedule, Every) and self.schedule.from_end

    @property
    def is_live(self) -> bool:
        """Whether it may fire again."""
        return self.next_fire_time is not None or self.completed_at is None

    @property
    def pending(self) -> Fire | None:
        if self.next_fire_time is None:
            return None
        return Fire(self.next_fire_time, self.next_nominal_time or self.next_fire_time)

    @property
    def is_provisional(self) -> bool:
        """Whether a process that couldn't read the trigger has left its next fire to one that can."""
        return self.next_fire_time is not None and self.next_nominal_time is None and self.is_regular

    @property
    def why_unreadable(self) -> str:
        """Why this process can't work out the trigger's fires, or "" if it can."""
        try:
            self.timeline()
        except Unreadable as error:
            return error.messages[0]
        return ""

    def timeline(self) -> Timeline:
        """The trigger's fires. Raises Unreadable if this process can't work them out."""
        if isinstance(self.schedule, UnreadableSchedule):
            raise Unreadable("schedule", f"Its schedule can't be read here: {self.schedule.reason}")
        calendar = self.calendar
        if calendar and calendar.why_unreadable:
            message = f"Its calendar {calendar.name!r} can't be read here: {calendar.why_unreadable}"
            raise Unreadable("calendar", message)
        if self.on_excluded not in ON_EXCLUDED:
            raise Unreadable(
                "on_excluded", f"Its choice for excluded days, {self.on_excluded!r}, isn't known here."
            )
        if not self._can_read_carry():
            message = "What it remembers of calendar edits can't be read here. Rescheduling it clears that."
            raise Unreadable("schedule", message)
        return Timeline(
            schedule=self.schedule,
            start_at=self.counted_from or self.start_at,
            end_at=self.end_at,
            calendar=calendar.stored_rules if calendar else None,
            on_excluded=self.on_excluded,
            carry=self.carry,
        )

    def next_fire(self, timeline: Timeline) -> Fire | None:
        """The pending fire, worked out if it was provisional."""
        if self.is_provisional:
            return timeline.first(None if isinstance(timeline.schedule, At) else self.settled_through + TICK)
        return self.pending

    def preview(self, count: int = 5) -> list[datetime]:
        """The next fire times. For a paused trigger, those that it would have if it were resumed now."""
        check_number("count", count, 0, MAX_PREVIEW, whole=True)
        trigger = self.as_resumed(db.now()) if self.paused_since else self
        timeline = trigger.timeline()
        fire = trigger.next_fire(timeline)
        times: list[datetime] = []
        while fire and len(times) < count:
            times.append(fire.time)
            fire = timeline.following(fire)
        return times

    def begin(self, now: datetime, start_given_at: datetime | None = None) -> None:
        """Finds a new trigger's first fire. `start_given_at` is from before any wait for a lock."""
        self.created_at = now
        if self.start_at and isinstance(self.schedule, At) and self.schedule.instant < self.start_at:
            raise NeverFires("start_at", "The trigger would start after its only fire. Remove the start.")
        self.start_at = self.start_at or now
        if self.counts_from_end:
            self.counted_from = self.start_at
        start = self._earliest(now, start_given_at)
        self.settled_through = start - TICK
        self._set_next(self._first_fire(start), now)

    def follow_ending(self, ended_at: datetime, now: datetime) -> None:
        """Moves a serial trigger's next fire, now that a run of its own has ended."""
        self.counted_from = max(ended_at, self.start_at)
        if self.next_fire_time is None:
            return
        self.settled_through = max(self.settled_through, ended_at)
        if timeline := self._readable_timeline():
            self._set_next(timeline.after(self.settled_through), now)
        else:
            self._make_provisional()

    def complete(self, now: datetime) -> None:
        if self.is_regular:
            self._discard_overdue(self._readable_timeline(), "the trigger was unscheduled", now)
        self.unscheduled, self.unscheduled_by = True, None
        self._set_next(None, now)

    def place(self, *, paused: bool, retired: bool, now: datetime) -> None:
        """Holds the next fire back or lets it go."""
        if self.paused_since and not paused:
            self._pass_over_pause(now)
        if paused and self.is_live:
            self.paused_since = self.paused_since or now
        else:
            self.paused_since = None
        if paused or retired or self.next_fire_time is None:
            self.due_at = None
        elif self.due_at is None:
            self.due_at = now if self.is_provisional else due_time(self.next_fire_time, self.jitter)

    def as_resumed(self, now: datetime) -> Self:
        """A copy whose next fire is the one that it would have if its pause ended now."""
        resumed = copy(self)
        if self.paused_since:
            resumed._pass_over_pause(now)
        return resumed

    def _pass_over_pause(self, now: datetime) -> None:
        """Times that passed during a pause are not made up for."""
        if self.next_fire_time is None or self.is_one_off:
            return
        if self.next_fire_time >= now and not self.is_provisional:
            return
        if self.counts_anew(now):
            self.start_at = max(now, self.start_at)
        else:
            self._discard_overdue(self._readable_timeline(), "the trigger was paused", now)
        timeline = self._readable_timeline()
        self.settled_through = max(self.settled_through, now - TICK)
        if timeline:
            self._set_next(timeline.first(self.settled_through + TICK), now)
        else:
            self._make_provisional()

    def counts_anew(self, now: datetime) -> bool:
        """Whether its repeats were to count from "now", and a pause has kept all of them from running."""
        has_ended = self.end_at is not None and self.end_at < now
        return self.is_counted and self.settled_through + TICK == self.start_at and not has_ended

    def _make_provisional(self) -> None:
        """Asks the first node that can read the trigger to find its first fire after `settled_through`."""
        self.next_nominal_time = self.due_at = None

    def _set_next(self, fire: Fire | None, now: datetime) -> None:
        if fire != self.pending or self.is_provisional:
            if not self._state.adding and (self.pending is None or self.is_one_off):
                self.regained = fire
            self.next_fire_time, self.next_nominal_time = fire or (None, None)
            self.due_at = None
        if fire or (self.runs_after_others and not self.unscheduled):
            self.completed_at = None
        elif self.completed_at is None:
            self.completed_at = now

    def _earliest(self, now: datetime, start_given_at: datetime | None) -> datetime:
        """The time before which it has no fires: now, or a start that has only just passed."""
        asked_at = min(now, start_given_at or now)
        return self.start_at if asked_at - JUST_NOW < self.start_at <= now else now

    def _can_read_carry(self) -> bool:
        try:
            if self.carry:
                Timeline(schedule=self.schedule, start_at=self.start_at, carry=self.carry).validate()
        except InvalidSchedule:
            return False
        return True

    def _readable_timeline(self) -> Timeline | None:
        try:
            return self.timeline()
        except Unreadable:
            return None

    def _valid_timeline(self) -> Timeline:
        timeline = self.timeline()
        with as_validation_error("schedule", "start_at", "end_at", "calendar", "on_excluded"):
            timeline.validate()
        return timeline

    def _first_fire(self, not_before: datetime) -> Fire | None:
        if self.runs_after_others:
            return self._valid_timeline().first()
        start = None if self.is_one_off else not_before
        if self.end_at is None or self.end_at >= self.start_at:
            fire = self._valid_timeline().first(start)
            if fire:
                return fire
        timeline = self.timeline()
        if self.calendar and replace(timeline, calendar=None).first(start):
            raise NeverFires("calendar", f"{self.calendar.name!r} excludes every time that this would fire.")
        if self.end_at and replace(timeline, end_at=None).first(start):
            raise NeverFires("end_at", "The trigger would end before its first fire. Move or remove the end.")
        raise NeverFires("schedule", f"This would never fire from now on: {self.schedule.describe()}.")

    def _discard_overdue(self, timeline: Timeline | None, why: str, now: datetime) -> None:
        """Records the fires that were due before now, or before the pause, and won't run."""
        until = self.paused_since or now
        fire = self.next_fire(timeline) if timeline else self.pending
        if fire is None or fire.time >= until:
            return
        if self.counted_from:
            # Its next fire is set only when its run ends, and no other comes before that one has run.
            if not self.is_under_way():
                first = describe_missed(Missed(fire.time, fire.time, 1, True))
                self._discard(fire.time, f"{first}: {why} while overdue.", now)
        elif timeline:
            missed = timeline.settle_misfire(fire, until - TICK, "skip").missed
            assert missed is not None
            self._discard(missed.first, f"{describe_missed(missed)}: {why} while overdue.", now)
        elif not self.is_provisional or fire.time > self.settled_through:
            first = describe_missed(Missed(fire.time, fire.time, 1, True))
            self._discard(fire.time, f"{first}, nor any that followed it: {why} while overdue.", now)

    def _discard(self, time: datetime, reason: str, now: datetime) -> None:
        # With no nominal time, the record doesn't count as a fire that a node has dealt with.
        self.discarded = Execution(status=Status.MISSED, reason=reason, scheduled_time=time, finished_at=now)


ON_EXCLUDED = TriggerTiming.OnExcluded.values
