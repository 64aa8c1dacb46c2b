"""schedule(), schedule_many() and unschedule()."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from copy import copy
from datetime import datetime
from tempfile import SpooledTemporaryFile
from typing import Any, Unpack

from django.core.exceptions import ValidationError
from django.views.decorators.debug import sensitive_variables

from django_quartz import db
from django_quartz.clock import local_now
from django_quartz.db.batching import BATCH_BYTES
from django_quartz.db.rows import shorten_query_log
from django_quartz.jobs.decorator import When
from django_quartz.jobs.options import OptionArguments, TriggerArguments
from django_quartz.models import Calendar, JobDetail, Trigger
from django_quartz.models.linking import link
from django_quartz.models.trigger import MAX_NAME
from django_quartz.store.inserting import NewJob, insert_jobs, takes_one_statement
from django_quartz.store.named_job import NamedJob
from django_quartz.store.replacing import lock_stored, replace, replace_locked
from django_quartz.store.spool import Spool
from django_quartz.validation import MAX_GROUP, check_name, explain


class ScheduleArguments(OptionArguments, TriggerArguments, total=False):
    name: str | None
    group: str
    description: str
    data: Mapping[str, Any] | None
    replace: bool


@sensitive_variables()
def schedule(target: object, when: When, **arguments: Unpack[ScheduleArguments]) -> Trigger:
    """Stores a job that isn't durable, with one trigger, in the caller's transaction."""
    named = NamedJob.from_arguments({**arguments, "target": target, "when": when}, local_now())
    calendar = arguments.get("calendar")
    # Most names are new, and a transaction would double the time until the job starts.
    if calendar is None and not named.trigger.runs_after_others and takes_one_statement():
        with suppress(ValidationError):  # That it would never fire is no fault if it replaces its like.
            if trigger := _insert(named):
                return trigger

    def put() -> Trigger:
        named.trigger.calendar = Calendar.objects.hold(calendar)
        trigger = _put(named)
        if trigger.runs_after_others and trigger.is_live:
            link(trigger)
        return trigger

    return db.transact(put)


@sensitive_variables()
def schedule_many(items: Iterable[Mapping[str, Any]]) -> int:
    """schedule() for each dict of arguments: all of them, or none. Returns how many there were."""
    # Callers that take their names in one order can't deadlock, so it reads every item before it stores any.
    with SpooledTemporaryFile(BATCH_BYTES) as file:
        spool = Spool(file, local_now())
        for item in items:
            spool.add(item)

        def put_all() -> None:
            calendars = spool.hold_calendars()
            lock_stored(spool.keys())
            chained = []
            for batch in spool.batches(calendars):
                _put_batch(batch)
                chained += [named.job.key for named in batch if named.trigger.runs_after_others]
                shorten_query_log()
            for key in chained:  # Last, since the jobs that they follow may be among the items.
                _link_named(key)

        db.transact(put_all)
        return len(spool)


def unschedule(name: str, group: str = "DEFAULT") -> bool:
    """Completes the triggers of the job of this name. Returns whether it had anything left to run."""
    check_name("name", name, MAX_NAME)
    check_name("group", group, MAX_GROUP)
    return db.transact(JobDetail.objects.filter(group=group, name=name).unschedule) > 0


def _link_named(key: str) -> None:
    job = JobDetail.objects.with_keys([key]).get()
    for trigger in job.triggers.live().filter(name=job.name):
        if trigger.runs_after_others:
            try:
                link(trigger)
            except ValidationError as error:
                raise ValidationError(f"{key}: {explain(error)}") from error


def _put(named: NamedJob) -> Trigger:
    while True:  # Another transaction may take the name between the two steps.
        if trigger := replace(named) or _insert(named):
            return trigger


def _insert(named: NamedJob) -> Trigger | None:
    """None if the name is taken."""
    job, trigger = copy(named.job), copy(named.trigger)  # `named` may be needed again, as it was.
    now = db.now()
    trigger.begin(now, named.asked_at)
    insert_jobs([NewJob(job, [trigger])], now)
    if job.pk is None:
        return None
    for row in (job, trigger):
        row._state.adding, row._state.db = False, db.alias()
        row.mark_stored()
    return trigger


def _put_batch(batch: list[NamedJob]) -> None:
    firsts: dict[str, NamedJob] = {}
    repeats = []
    for named in batch:
        if firsts.setdefault(named.job.key, named) is not named:
            repeats.append(named)
    now = db.now()
    taken = _insert_or_lock(list(firsts.values()), now)
    for named in [*replace_locked(taken), *repeats]:
        _put(named)


def _insert_or_lock(batch: list[NamedJob], now: datetime) -> list[NamedJob]:
    """Returns those whose names were taken."""
    starts = [named.trigger.start_at for named in batch]
    new, faults = [], {}
    for job, trigger, _, asked_at in batch:
        try:
            trigger.begin(now, asked_at)
            new.append(NewJob(job, [trigger]))
        except ValidationError as error:  # It counts only if the name turns out to be free.
            faults[job.key] = error
            new.append(NewJob(job, []))
    insert_jobs(new, now, lock_taken=True)
    taken: list[NamedJob] = []
    for named, start_at in zip(batch, starts, strict=True):
        if named.job.pk is None:
            named.trigger.start_at = start_at  # begin() has filled in a blank one.
            taken.append(named)
        elif named.job.key in faults:
            raise ValidationError(f"{named.job.key}: {explain(faults[named.job.key])}")
    return taken
