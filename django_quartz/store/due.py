"""Reads the triggers that are due, or soon will be, without claiming them."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from django.db import models, transaction
from django.db.models import Exists, F, OuterRef, Q
from django.db.models.functions import Cast

from django_quartz.jobs.registry import registry
from django_quartz.models import Calendar, Execution, Trigger, database


class Due(NamedTuple):
    """A trigger and its job as they were read. JSON stays text until a claim needs it."""

    id: int
    version: int
    due_at: datetime
    priority: int
    name: str
    schedule_text: str
    data_text: str
    start_at: datetime
    end_at: datetime | None
    calendar_id: int | None
    on_excluded: str
    carry: str
    misfire: str
    jitter: float
    next_fire_time: datetime
    next_nominal_time: datetime
    previous_fire_time: datetime | None
    times_fired: int
    manual: bool
    parent_id: int | None
    original_time: datetime | None
    attempt: int
    recovering: bool
    recoveries: int
    job_id: int
    job_version: int
    job_group: str
    job_name: str
    job_target: str
    job_data_text: str
    job_overlap: str | None
    job_persist_data: bool | None
    job_recover: bool | None
    job_retries: int | None
    job_retry_delay: float | None
    job_timeout: float | None

    @property
    def job_key(self) -> str:
        return f"{self.job_group}.{self.job_name}"


class Share(NamedTuple):
    """One node's part of a backlog, so that nodes don't all reach for the same triggers."""

    rank: int = 0
    of: int = 1


@dataclass
class Reading:
    triggers: list[Due]
    calendars: dict[int, Calendar] = field(default_factory=dict)
    #: For each trigger that has a retry here: its name and its next fire.
    parents: dict[int, tuple[str, datetime | None]] = field(default_factory=dict)


def read_due(
    until: datetime,
    limit: int,
    *,
    groups: Collection[str] = (),
    without: Collection[int] = (),
    share: Share | None = None,
    skip_locked: bool = False,
) -> Reading:
    """The first triggers that this process has the code for, and that no running job blocks."""
    triggers = Trigger.objects.filter(~_blocked(), due_at__lte=until, job__target__in=registry.paths())
    if groups:
        triggers = triggers.filter(job__group__in=groups)
    if without:
        triggers = triggers.exclude(pk__in=without)
    if share:
        triggers = triggers.alias(share=F("id") % share.of).filter(share=share.rank)
    rows = triggers.order_by("due_at", "-priority", "id").values_list(*map(_column, Due._fields))
    if skip_locked:
        with transaction.atomic(using=database.alias()):
            found = list(rows.select_for_update(skip_locked=True)[:limit])
    else:
        found = list(rows[:limit])
    reading = Reading(list(map(Due._make, found)))
    # Read after the triggers: an edit that these miss has changed the triggers' versions.
    reading.calendars = Calendar.objects.with_bases(
        {t.calendar_id for t in reading.triggers if t.calendar_id}
    )
    if parent_ids := {t.parent_id for t in reading.triggers if t.parent_id}:
        parents = Trigger.objects.filter(pk__in=parent_ids).values_list("pk", "name", "next_fire_time")
        reading.parents = {pk: (name, next_fire_time) for pk, name, next_fire_time in parents}
    return reading


def _blocked() -> Q:
    """A trigger waits for its job's run, unless its fire falls inside that run and is to be skipped."""
    skipping = [path for path in registry.paths() if registry.resolve(path).options.overlap == "skip"]
    skips = Q(job__overlap="skip") | Q(job__overlap__isnull=True, job__target__in=skipping)
    run = Execution.objects.filter(overlap_lock=OuterRef("job"))
    inside = Q(started_at__lte=OuterRef("next_fire_time")) | Q(scheduled_time=OuterRef("next_fire_time"))
    return Exists(run) & ~(skips & Q(parent__isnull=True) & Exists(run.filter(inside)))


def _column(name: str) -> Any:
    if name.endswith("_text"):
        return Cast(_column(name.removesuffix("_text")), models.TextField())
    return name if name == "job_id" else name.replace("job_", "job__", 1)
