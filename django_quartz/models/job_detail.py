from collections.abc import Mapping
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Any, ClassVar, Unpack
from uuid import uuid4

from django.db import IntegrityError, models
from django.db.models.signals import pre_delete
from django.dispatch import receiver
from django.utils.translation import gettext_lazy as _

from django_quartz import db
from django_quartz.clock import local_now
from django_quartz.jobs.decorator import When
from django_quartz.jobs.options import (
    TRIGGER_ARGUMENTS,
    TRIGGER_VALUES,
    JobOptions,
    TriggerArguments,
    check_options,
    pick,
)
from django_quartz.jobs.targets.registry import registry
from django_quartz.jobs.targets.target import Target, clean_data_for
from django_quartz.jobs.values import as_map
from django_quartz.models.calendar import Calendar
from django_quartz.models.editable import EditableModel, NameTaken, alters_data
from django_quartz.models.fields import ExactCharField
from django_quartz.models.indexes import SparseIndex
from django_quartz.models.job_queryset import JobDetailQuerySet
from django_quartz.models.linking import follow_rename
from django_quartz.models.trigger import MAX_NAME, Trigger
from django_quartz.models.trigger_queryset import TriggerQuerySet
from django_quartz.schedules import At
from django_quartz.validation import (
    MAX_GROUP,
    check_flag,
    check_group,
    check_keys,
    check_name,
    check_text,
)

MAX_TARGET = 255
MAX_DESCRIPTION = 10_000


class JobDetail(EditableModel):
    """A target with a name, data and options. Its row is also the lock for its triggers and runs."""

    class Overlap(models.TextChoices):
        WAIT = "wait", _("Wait")
        SKIP = "skip", _("Skip")
        ALLOW = "allow", _("Allow")

    id = models.BigAutoField(primary_key=True)
    name = ExactCharField(_("name"), max_length=MAX_NAME)
    group = ExactCharField(_("group"), max_length=MAX_GROUP, default="DEFAULT")
    target = ExactCharField(_("target"), max_length=MAX_TARGET)
    description = models.TextField(_("description"), blank=True)
    data = models.JSONField(_("data"), default=dict, blank=True)
    durable = models.BooleanField(
        _("durable"), default=True, help_text=_("Keep this job when it has no triggers left.")
    )
    paused = models.BooleanField(_("paused"), default=False)

    # Left blank, each option follows the target's code.
    overlap = models.CharField(_("overlap"), max_length=5, choices=Overlap, null=True, blank=True)  # noqa: DJ001
    persist_data = models.BooleanField(_("persist data"), null=True, blank=True)
    recover = models.BooleanField(_("recover"), null=True, blank=True)
    retries = models.PositiveIntegerField(_("retries"), null=True, blank=True)
    retry_delay = models.FloatField(_("retry delay"), null=True, blank=True)
    timeout = models.FloatField(_("timeout"), null=True, blank=True)
    process = models.BooleanField(_("own process"), null=True, blank=True)
    keep_successes = models.PositiveIntegerField(_("keep successes"), null=True, blank=True)
    alert_after = models.PositiveIntegerField(_("alert after"), null=True, blank=True)
    expect_every = models.FloatField(_("expect every"), null=True, blank=True)

    created_at = models.DateTimeField(_("created"), editable=False)
    declared = models.BooleanField(_("declared in code"), default=False, editable=False)
    retired = models.BooleanField(_("retired"), default=False, editable=False)
    #: What code last defined, by schedule() or a declaration, apart from what runs have stored since.
    definition = models.JSONField(default=dict, editable=False)

    objects: ClassVar[JobDetailQuerySet] = JobDetailQuerySet.as_manager()  # type: ignore[assignment]
    timing_fields = ("paused",)
    free_fields = ("paused", "data")
    bulky_fields = ("data", "definition")

    if TYPE_CHECKING:
        triggers: TriggerQuerySet

    class Meta:
        verbose_name = _("job")
        verbose_name_plural = _("jobs")
        base_manager_name = "objects"
        permissions = [("operate_jobdetail", "Can run, pause, resume and stop jobs")]
        constraints = [models.UniqueConstraint(fields=["group", "name"], name="quartz_job_key")]
        indexes = [
            models.Index(fields=["durable", "created_at"], name="quartz_job_durable"),
            models.Index(fields=["declared"], name="quartz_job_declared"),
            SparseIndex(
                fields=["expect_every"], name="quartz_job_expected", only=models.Q(expect_every__gt=0)
            ),
            # Partial, and led by the flag, so that no database looks for triggers or runs by their target.
            SparseIndex(
                fields=["durable", "target"], name="quartz_job_one_off", only=models.Q(durable=False)
            ),
        ]

    def __str__(self) -> str:
        return self.key

    @property
    def key(self) -> str:
        return f"{self.group}.{self.name}"

    @property
    def code(self) -> Target | None:
        """The registered target, or None if this process doesn't have it."""
        return registry.get(self.target)

    @property
    def options(self) -> JobOptions:
        """The options in force: the code's, overridden by this row's."""
        return (self.code.options if self.code else JobOptions()).overridden_by(self.__dict__)

    def add_trigger(
        self,
        when: When,
        *,
        name: str | None = None,
        data: Mapping[str, Any] | None = None,
        replace: bool = False,
        **arguments: Unpack[TriggerArguments],
    ) -> Trigger:
        check_keys(arguments, ("name", "data", "replace", *TRIGGER_ARGUMENTS), "argument")
        asked_at = local_now()

        def add() -> Trigger:
            wanted = Trigger(
                schedule=when,
                name=name or "",
                data=data,
                calendar=Calendar.objects.hold(arguments.get("calendar")),
                **pick(arguments, TRIGGER_VALUES),
            )
            return self._lock().put_trigger(wanted, replace=replace, asked_at=asked_at)

        return db.transact(add)

    @alters_data
    def run_now(self, data: Mapping[str, Any] | None = None) -> Trigger:
        """Fires once, as soon as a thread is free, even if the job is paused."""

        def add() -> Trigger:
            name = f"run-now-{uuid4().hex[:12]}"
            trigger = Trigger(schedule=At(db.now()), name=name, data=data, kind=Trigger.Kind.RUN_NOW)
            return self._lock().put_trigger(trigger)

        return db.transact(add)

    @alters_data
    def pause(self) -> None:
        self._as_queryset().pause()
        self.refresh_from_db(fields=["paused"])

    @alters_data
    def resume(self) -> None:
        self._as_queryset().resume()
        self.refresh_from_db(fields=["paused"])

    @alters_data
    def unschedule(self) -> bool:
        return self._as_queryset().unschedule() > 0

    @alters_data
    def stop(self) -> int:
        asked = self._as_queryset().stop()
        self.refresh_from_db(fields=["paused"])
        return asked

    def put_trigger(
        self, wanted: Trigger, *, replace: bool = False, asked_at: datetime | None = None
    ) -> Trigger:
        """Stores `wanted`, or makes the trigger of that name like it. This row must be locked."""
        wanted.job = self
        wanted.validate()
        stored = self.triggers.filter(name=wanted.name).locked().first()
        now = db.now()
        if stored is None:
            wanted.begin(now, asked_at)
            wanted.store(now)
            return wanted
        stored.job = self
        stored.check_replaceable(replace=replace)
        stored.redefine(wanted, now, replace=replace, asked_at=asked_at)
        stored.store(now)
        return stored

    def validate(self) -> None:
        check_name("name", self.name, MAX_NAME)
        check_group("group", self.group)
        check_text("description", self.description, MAX_DESCRIPTION)
        check_flag("durable", self.durable)
        check_flag("paused", self.paused)
        # A process that lacks a stored job's code, or can't read an option, may still edit the rest.
        edits = self.__dict__ if self._state.adding else self.edits()
        check_options(edits)
        self.overlap = self.overlap or None
        if "target" in edits:
            self.target = registry.resolve(self.target).path
            check_name("target", self.target, MAX_TARGET)
        stored = None if "target" in edits else self.stored_data()  # To a new target, every value is new.
        self.data = clean_data_for(self.code, self.data, stored)
        if self.code and ("target" in edits or "data" in edits):
            self.code.check_keys_known(self.data)

    def check_edits(self) -> None:
        super().check_edits()
        if self.edits().keys() & {"target", "data"}:
            self.check_triggers(is_new_target="target" in self.edits())

    def save_before_triggers(self) -> None:
        """save(), for a caller that goes on to edit the triggers, and then calls check_triggers()."""
        self._save_by(self._insert, partial(self._update, check_triggers=False))

    def check_triggers(self, *, is_new_target: bool) -> None:
        """Refuses a target or data with which the fire of a live trigger would fail."""
        if self.code:
            self.triggers.check_data(self.code, as_map(self.data), is_new_target=is_new_target)

    def store(self) -> None:
        """Writes a valid job that is new or locked, and holds back or releases its triggers to match."""
        changed = set() if self._state.adding else set(self.changes())
        old_key = f"{self.as_loaded('group')}.{self.as_loaded('name')}" if changed & {"group", "name"} else ""
        try:
            self._save_changes()
        except IntegrityError as error:
            raise NameTaken(f"There is already a job {self.key}.") from error
        if old_key:
            follow_rename(self.pk, old_key, self.key)
        if changed & {"paused", "retired", "group"}:
            self.triggers.follow_jobs()

    def _insert(self) -> None:
        self.validate()
        self.created_at = db.now()
        self.store()

    def _update(self, edits: dict[str, Any], loaded: dict[str, Any], *, check_triggers: bool = True) -> None:
        self._rebase(self._lock(), edits, loaded)
        self.validate()
        if check_triggers:
            self.check_edits()
        else:
            self.refuse_if_owned_by_code(self.edits())
        self.store()

    def _lock(self) -> "JobDetail":
        return self._as_queryset().locked().get()

    def _as_queryset(self) -> JobDetailQuerySet:
        return JobDetail.objects.filter(pk=self.pk)


@receiver(pre_delete, sender=JobDetail)
def _prepare_cascade(instance: JobDetail, origin: object, **_: Any) -> None:
    """A cascade from another model calls neither of our delete() methods."""
    if not isinstance(origin, JobDetail | JobDetailQuerySet):
        with db.transaction():
            JobDetail.objects.filter(pk=instance.pk).prepare_deletion()
