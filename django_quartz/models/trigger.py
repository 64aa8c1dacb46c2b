from collections import defaultdict
from collections.abc import Callable, Collection
from dataclasses import replace
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any, ClassVar
from uuid import uuid4

from django.db import IntegrityError, models
from django.db.models import Exists, OuterRef, Q
from django.utils.translation import gettext_lazy as _

from django_quartz.jobs.decorator import When
from django_quartz.jobs.values import clean_data, same_json
from django_quartz.models import database
from django_quartz.models.base import EditableQuerySet, alters_data, jobs
from django_quartz.models.calendar import Calendar
from django_quartz.models.execution import Execution, announce_finished
from django_quartz.models.fields import ExactCharField, as_validation_error
from django_quartz.models.timing import NeverFires, Timed
from django_quartz.schedules import Timeline, as_schedule
from django_quartz.validation import (
    check_choice,
    check_flag,
    check_instant,
    check_name,
    check_number,
    invalid,
)

if TYPE_CHECKING:
    from django_quartz.models.job_detail import JobDetail

MAX_NAME = 200
MAX_PREVIEW = 10_000
#: The arguments that define a trigger, besides its name and start.
DEFINITION = ("schedule", "data", "end_at", "calendar", "on_excluded", "misfire", "priority", "jitter")
#: A fire further off than this is found by polling, so it isn't worth a notification.
_SOON = timedelta(hours=1)


class TriggerQuerySet(EditableQuerySet["Trigger"]):
    @alters_data
    def pause(self) -> int:
        """Holds these triggers back, with their retries. Returns how many weren't paused before."""
        return self.change_each(lambda trigger, now: setattr(trigger, "paused", True))

    @alters_data
    def resume(self) -> int:
        return self.change_each(lambda trigger, now: setattr(trigger, "paused", False))

    @alters_data
    def unschedule(self) -> int:
        """Completes these triggers and cancels their retries. Returns how many still had something to run."""
        live: set[int] = set()

        def complete(trigger: Trigger, now: datetime) -> None:
            if trigger.next_fire_time is not None:
                live.add(trigger.parent_id or trigger.pk)
            trigger.complete(now)

        self.change_each(complete)
        return len(live)

    def delete(self) -> tuple[int, dict[str, int]]:
        def delete_locked() -> tuple[int, dict[str, int]]:
            for batch in database.batches(set(self.values_list("job", flat=True))):
                _lock_jobs(batch)
            return super(TriggerQuerySet, self).delete()

        return database.write(delete_locked)

    delete.queryset_only = True  # type: ignore[attr-defined]

    def regular(self) -> "TriggerQuerySet":
        """Those that someone scheduled, as opposed to run-nows, retries and recoveries."""
        return self.filter(manual=False, parent__isnull=True)

    def extra_fires(self) -> "TriggerQuerySet":
        return self.filter(Q(manual=True) | Q(parent__isnull=False))

    def with_state(self) -> "TriggerQuerySet":
        """Spares `state` its query for each row."""
        return self.annotate(job_is_running=Exists(Execution.objects.filter(overlap_lock=OuterRef("job"))))

    def follow_jobs(self) -> None:
        """Holds back or releases these triggers after their jobs were paused, resumed or retired."""
        self.filter(next_fire_time__isnull=False).change_each(lambda trigger, now: None)

    def change_each(self, change: Callable[["Trigger", datetime], object]) -> int:
        """Applies `change` to each trigger and its pending retries, under their job's lock."""
        rows = sorted(self.values_list("job", "pk"))

        def change_all() -> int:
            return sum(_change_batch(batch, change) for batch in database.batches(rows))

        return database.write(change_all) if rows else 0


def _lock_jobs(ids: Collection[int]) -> dict[int, "JobDetail"]:
    return jobs().filter(pk__in=ids).locked().in_bulk()


def _change_batch(rows: list[tuple[int, int]], change: Callable[["Trigger", datetime], object]) -> int:
    locked_jobs = _lock_jobs({job_id for job_id, _ in rows})
    ids = {pk for _, pk in rows}
    retries = Trigger.objects.filter(parent__in=ids, next_fire_time__isnull=False).ids()
    triggers = list(Trigger.objects.filter(pk__in=[*ids, *retries]).locked())
    calendars = Calendar.objects.with_bases({t.calendar_id for t in triggers if t.calendar_id})
    now, changed = database.now(), 0
    # Rows that change alike share one UPDATE.
    alike: dict[tuple[tuple[str, Any], ...], list[int]] = defaultdict(list)
    for trigger in triggers:
        trigger.job, trigger.calendar = locked_jobs[trigger.job_id], calendars.get(trigger.calendar_id or 0)
        change(trigger, now)
        trigger.follow_job(now)
        trigger.record_discarded()
        if changes := trigger.changes():
            alike[tuple(changes.items())].append(trigger.pk)
            changed += trigger.pk in ids
    for values, group in alike.items():
        Trigger.objects.filter(pk__in=group).write(**dict(values))
    if alike:
        database.wake_schedulers()
    return changed


class Trigger(Timed):
    """When a job fires. Run-nows, retries and recoveries are one-off triggers too."""

    class Misfire(models.TextChoices):
        FIRE_ONCE = "fire_once", _("Run the latest")
        SKIP = "skip", _("Run none")
        FIRE_ALL = "fire_all", _("Run each")

    class State(models.TextChoices):
        WAITING = "waiting", _("Waiting")
        PAUSED = "paused", _("Paused")
        BLOCKED = "blocked", _("Blocked")
        COMPLETE = "complete", _("Complete")

    id = models.BigAutoField(primary_key=True)
    job = models.ForeignKey(
        "JobDetail", models.CASCADE, related_name="triggers", db_index=False, verbose_name=_("job")
    )
    name = ExactCharField(_("name"), max_length=MAX_NAME, blank=True)
    data = models.JSONField(_("data"), default=dict, blank=True)
    misfire = models.CharField(_("after a misfire"), max_length=9, choices=Misfire, default="fire_once")
    priority = models.IntegerField(_("priority"), default=5)
    paused = models.BooleanField(_("paused"), default=False)
    times_fired = models.BigIntegerField(_("times fired"), default=0, editable=False)

    declared = models.BooleanField(_("declared in code"), default=False, editable=False)
    retired = models.BooleanField(_("retired"), default=False, editable=False)
    #: A run-now, or a further attempt at one. Its job's pause doesn't hold it back.
    manual = models.BooleanField(default=False, editable=False)

    # On a retry or a recovery: the trigger whose fire it repeats, and that fire.
    parent = models.ForeignKey("self", models.CASCADE, null=True, editable=False, related_name="follow_ups")
    original_time = models.DateTimeField(null=True, editable=False)
    attempt = models.PositiveIntegerField(default=1, editable=False)
    recovering = models.BooleanField(default=False, editable=False)
    recoveries = models.PositiveSmallIntegerField(default=0, editable=False)

    objects: ClassVar[TriggerQuerySet] = TriggerQuerySet.as_manager()  # type: ignore[assignment]
    timing_fields = ("schedule", "start_at", "end_at", "calendar", "on_excluded", "jitter", "paused")

    class Meta:
        verbose_name = _("trigger")
        verbose_name_plural = _("triggers")
        base_manager_name = "objects"
        constraints = [models.UniqueConstraint(fields=["job", "name"], name="quartz_trigger_key")]
        indexes = [models.Index(fields=["due_at", "-priority", "id"], name="quartz_trigger_due")]

    def __str__(self) -> str:
        return self.key

    @property
    def key(self) -> str:
        return f"{self.job.key}:{self.name}"

    @property
    def state(self) -> str:
        if self.next_fire_time is None:
            return Trigger.State.COMPLETE
        if self.due_at is None:
            return Trigger.State.PAUSED
        running = getattr(self, "job_is_running", None)
        if running is None:
            running = Execution.objects.filter(overlap_lock=self.job_id).exists()
        return Trigger.State.BLOCKED if running else Trigger.State.WAITING

    def preview(self, count: int = 5) -> list[datetime]:
        """The next fire times. For a paused trigger, those that it would have if it were resumed now."""
        check_number("count", count, 0, MAX_PREVIEW, whole=True)
        timeline, fire = self.timeline(), self.pending
        if fire and self.paused_since and not self.is_one_off:
            fire = timeline.first(max(fire.time, database.now()))
        times: list[datetime] = []
        while fire and len(times) < count:
            times.append(fire.time)
            fire = timeline.after(fire.time)
        return times

    @alters_data
    def pause(self) -> None:
        self._as_queryset().pause()
        self.refresh_from_db()

    @alters_data
    def resume(self) -> None:
        self._as_queryset().resume()
        self.refresh_from_db()

    @alters_data
    def unschedule(self) -> bool:
        was_live = self._as_queryset().unschedule() > 0
        self.refresh_from_db()
        return was_live

    def reschedule(self, when: When) -> None:
        """Gives the trigger this schedule from now on, also if it was unscheduled or had run out."""

        def reschedule() -> None:
            trigger, now = self._lock(), database.now()
            before = trigger.timeline()
            trigger.schedule = when
            trigger.validate()
            if trigger.schedule != before.schedule or trigger.next_fire_time is None:
                if not trigger.is_one_off and replace(trigger.timeline(), end_at=None).first(now) is None:
                    trigger.start_at = now  # Counted from the old start, its repeats are used up.
                trigger.restart(before, now)
            trigger.commit(now)

        database.write(reschedule)
        self.refresh_from_db()

    def delete(self, *args: Any, **kwargs: Any) -> tuple[int, dict[str, int]]:
        with database.writing():
            _lock_jobs([self.job_id])
            return super().delete(using=database.alias())

    def validate(self) -> None:
        """Checks and tidies the fields. Whether it would ever fire is found out when it begins."""
        self.name = f"trigger-{uuid4().hex[:12]}" if self.name in (None, "") else self.name
        check_name("name", self.name, MAX_NAME)
        with as_validation_error("schedule"):
            self.schedule = as_schedule(self.schedule)
        for field in ("start_at", "end_at"):
            if (instant := getattr(self, field)) is not None:
                check_instant(field, instant)
        check_choice("on_excluded", self.on_excluded, _ON_EXCLUDED)
        check_choice("misfire", self.misfire, _MISFIRE)
        check_number("priority", self.priority, -(10**6), 10**6, whole=True)
        check_number("jitter", self.jitter, 0, 7 * 86400)
        check_flag("paused", self.paused)
        self.data = clean_data(self.data)
        if self.job.code and (self._state.adding or "data" in self.edits()):
            self.job.code.check_keys(self.job.data | self.data)

    def redefine(self, wanted: "Trigger", now: datetime, *, afresh: bool) -> None:
        """Takes on the definition of `wanted`. With `afresh`, a complete trigger starts again."""
        before = self.timeline()
        for field in DEFINITION:
            if not same_json(getattr(self, field), getattr(wanted, field)):
                setattr(self, field, getattr(wanted, field))
        starts_over = afresh or self.schedule != before.schedule
        self.start_at = wanted.start_at or (now if starts_over else self.start_at)
        if afresh:
            self.restart(before, now)
        else:
            self.follow_edits(before, now)

    def follow_edits(self, before: Timeline, now: datetime) -> None:
        """Moves the next fire as far as the edits to this instance call for."""
        edits = self.edits()
        if "jitter" in edits:
            self.due_at = None
        if edits.keys() & {"schedule", "start_at"}:
            if not self.unscheduled:
                self.restart(before, now)
            return
        if "end_at" in edits:
            self.change_end(before, now)
        if edits.keys() & {"calendar_id", "on_excluded"}:
            was_live = self.pending is not None
            self.change_calendar(before.calendar, before.on_excluded, now)
            if was_live and self.pending is None:
                raise NeverFires("calendar", "With this calendar the trigger would never fire again.")

    def follow_job(self, now: datetime) -> None:
        follows = not self.manual
        paused, retired = self.paused or (follows and self.job.paused), follows and self.job.retired
        self.place(paused=paused, retired=retired or self.retired, now=now)

    def commit(self, now: datetime) -> None:
        """Writes a valid trigger whose job is locked."""
        self.follow_job(now)
        changes = {"due_at": self.due_at} if self._state.adding else self.changes()
        try:
            self._store()
        except IntegrityError as error:
            raise invalid("name", f"{self.job.key} already has a trigger named {self.name!r}.") from error
        self.record_discarded()
        if holds := {name: changes[name] for name in ("paused", "retired") if name in changes}:
            follow_ups = Trigger.objects.filter(parent=self, next_fire_time__isnull=False)
            follow_ups.change_each(lambda follow_up, now: follow_up.__dict__.update(holds))
        if changes.get("due_at") and self.due_at and self.due_at < now + _SOON:
            database.wake_schedulers()

    def record_discarded(self) -> None:
        if (missed := self.discarded) is not None:
            self.discarded = None
            missed.job, missed.job_key = self.job, self.job.key
            missed.trigger, missed.trigger_key = self, self.key
            missed.save(using=database.alias())
            database.after_commit(lambda: announce_finished([missed.pk]))

    def _insert(self) -> None:
        self.calendar = Calendar.objects.hold(self.calendar)
        self.job = self.job._lock()
        self.validate()
        now = database.now()
        self.begin(now)
        self.commit(now)

    def _update(self, edits: dict[str, Any], loaded: dict[str, Any]) -> None:
        if "job_id" in edits:
            raise invalid("job", "A trigger can't move to another job. Add a new one there.")
        new_calendar = Calendar.objects.hold(self.calendar) if "calendar_id" in edits else None
        stored, now = self._lock(), database.now()
        self._rebase(stored, edits, loaded)
        self.job, self.calendar = stored.job, new_calendar if "calendar_id" in edits else stored.calendar
        self.start_at = self.start_at or stored.start_at
        self.validate()
        self.follow_edits(stored.timeline(), now)
        self.commit(now)

    def _lock(self) -> "Trigger":
        locked_jobs = _lock_jobs([self.job_id])
        stored = self._as_queryset().locked().get()
        stored.job = locked_jobs[stored.job_id]
        return stored

    def _as_queryset(self) -> TriggerQuerySet:
        return Trigger.objects.filter(pk=self.pk)


_ON_EXCLUDED, _MISFIRE = Trigger.OnExcluded.values, Trigger.Misfire.values
