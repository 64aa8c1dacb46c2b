"""Removes the successes beyond a job's `keep_successes`, and spent triggers that hold large data."""

from collections import defaultdict
from collections.abc import Collection, Iterator
from datetime import datetime, timedelta
from functools import partial
from typing import Any, NamedTuple

from django.db.models import Exists, Max, OuterRef, Q, Subquery, TextField
from django.db.models.functions import Cast, Coalesce, Length

from django_quartz import db
from django_quartz.jobs.excerpt import MAX_BYTES
from django_quartz.jobs.options import JobOptions
from django_quartz.jobs.outcome import Status
from django_quartz.jobs.targets.registry import registry
from django_quartz.models import Execution, JobDetail, Lookout, SpentFire, Thinning, Trigger
from django_quartz.models.execution import ExecutionQuerySet
from django_quartz.schedules import At
from django_quartz.store.firing import Firing
from django_quartz.store.prune import (
    BEYOND_ANY_ID,
    Expired,
    lock_jobs_of_triggers,
    lock_rows,
    newest_runs,
    pages,
    removable_runs,
    remove,
)

#: How many of the runs that were looked at are looked at again, for successes that had to stay.
_SECOND_LOOK = 500
#: How many runs one query reads. The thread that thins also records the runs of dead nodes.
_STRETCH = 10_000
_LATEST_GAPS = 20
#: With a reader of runs that hangs, which mustn't let the history grow for good.
PATIENCE = timedelta(minutes=5)
#: Unlike an equality, this doesn't lure a database from the job's index to that of the status.
_SUCCEEDED = Q(status__endswith=Status.SUCCEEDED)


class Surplus(NamedTuple):
    """A job's successes with ids above `after` and below `before`."""

    job_id: int
    after: int
    before: int
    skips_overlaps: bool

    def successes(self) -> ExecutionQuerySet:
        return newest_runs(self.job_id).filter(_SUCCEEDED, pk__gt=self.after, pk__lt=self.before)

    def runs(self) -> ExecutionQuerySet:
        """Oldest first. One that made good a failure stays as long as that does."""
        failure = Execution.objects.filter(pk=OuterRef("repeats_id")).exclude(status=Status.SUCCEEDED)
        return self.successes().filter(Q(repeats_id=None) | ~Exists(failure)).reverse()


class Leftovers:
    """The ids of the jobs whose runs have left something to remove."""

    def __init__(self) -> None:
        self.successes: set[int] = set()
        self.bulky_triggers: set[int] = set()

    def __bool__(self) -> bool:
        return bool(self.successes or self.bulky_triggers)

    def note(self, ended: Firing) -> None:
        if ended.options.keep_successes:
            self.successes.add(ended.job_id or 0)
        if ended.attempt > 1 or ended.upstream:
            size = len(ended.trigger_data_text) + (len(ended.job_data_text) if ended.is_superseded else 0)
            if size > MAX_BYTES:
                self.bulky_triggers.add(ended.job_id or 0)


def take(job_ids: set[int]) -> list[int]:
    """Empties a set to which another thread may be adding."""
    return [job_ids.pop() for _ in range(len(job_ids))]


def limited_jobs() -> Iterator[list[int]]:
    """The durable ones. The others may be millions, and are thinned when they run."""
    paths = [target.path for target in registry if target.options.keep_successes]
    has_option = Q(keep_successes__isnull=False) | Q(target__in=paths)
    return pages(JobDetail.objects.filter(has_option, durable__in=[True]), "created_at")


def find_surplus(job_ids: Collection[int], looked_until: dict[int, int]) -> Iterator[Surplus | None]:
    """Yields after each short step, with what it found.

    It notes by job how far it has looked, so that the next call needn't read all their old failures.
    """
    options = _options_of(job_ids)
    by_limit = defaultdict(list)
    for job_id, its in options.items():
        by_limit[its.keep_successes or 0].append(job_id)
    for keep, ids in by_limit.items():
        one_too_many = Subquery(newest_runs(OuterRef("pk")).values("pk")[keep : keep + 1])
        jobs = JobDetail.objects.alias(run=one_too_many).filter(pk__in=ids, run__isnull=False)
        for job_id in jobs.ids():
            yield from _surplus_of(job_id, keep, options[job_id].overlap == "skip", looked_until)


def _surplus_of(
    job_id: int, keep: int, skips: bool, looked_until: dict[int, int]
) -> Iterator[Surplus | None]:
    """Goes back through the job's runs, a stretch at a time."""
    floor = _id_before(job_id, looked_until[job_id], _SECOND_LOOK) if job_id in looked_until else 0
    before = BEYOND_ANY_ID
    while before > floor + 1:
        after = _id_before(job_id, before, _STRETCH, floor)
        stretch = Surplus(job_id, after, before, skips)
        if keep:
            kept = stretch.successes()[:keep].ids()
            keep -= len(kept)
            if not keep:
                looked_until[job_id] = kept[-1]
                stretch = stretch._replace(before=kept[-1])
        yield stretch if not keep and stretch.runs()[:1].ids() else None
        before = after + 1


def _options_of(job_ids: Collection[int]) -> dict[int, JobOptions]:
    """Of the jobs that have a limit, as far as this process can tell."""
    limited = {}
    for row in JobDetail.objects.filter(pk__in=job_ids).values("pk", "target", "overlap", "keep_successes"):
        target = registry.get(row["target"])
        options = (target.options if target else JobOptions()).overridden_by(row)
        # update() lets any value through.
        is_valid = isinstance(options.keep_successes, int) and options.keep_successes > 0
        if is_valid and (target or row["overlap"]):
            limited[row["pk"]] = options
        elif is_valid:  # Its code may say so.
            limited[row["pk"]] = options.overridden_by({"overlap": "skip"})
    return limited


def _id_before(job_id: int, run_id: int, count: int, floor: int = 0) -> int:
    """Between it and `run_id` the job has `count` runs, or fewer if it is `floor`."""
    earlier = newest_runs(job_id).filter(pk__gt=floor, pk__lt=run_id)[count : count + 1].ids()
    return earlier[0] if earlier else floor


def remove_surplus(surplus: Surplus, unless: Q) -> Iterator[int]:
    """Yields how many rows each step removed. Like pruning, it passes over what is locked."""
    job_id = surplus.job_id
    if not Thinning.objects.filter(pk=job_id).exists():
        Thinning.objects.bulk_create([Thinning(pk=job_id)], ignore_conflicts=True)
    while ids := surplus.runs()[: db.BATCH_SIZE].ids():
        rows = removable_runs().exclude(unless)
        if surplus.skips_overlaps:
            rows = rows.exclude(_around_waiting_fires(job_id))
        expired = Expired(rows, iter(()), partial(_lock, job_id), remember=partial(_remember, job_id))
        yield from remove(expired, ids)
        if len(ids) < db.BATCH_SIZE:
            return
        surplus = surplus._replace(after=ids[-1])


def unread_by_alerts() -> Q:
    """Without a success that they haven't counted, the failures around it would be a streak."""
    unread = Q(pk__in=[])
    for lookout in Lookout.objects.defer("code"):
        unread = Q(pk__gt=lookout.read_through) | Q(pk__in=lookout.running)
        for first, last, _since in lookout.gaps[-_LATEST_GAPS:]:
            unread |= Q(pk__range=(first, last))
    return unread & Q(finished_at__gt=db.now() - PATIENCE)


def _around_waiting_fires(job_id: int) -> Q:
    """With overlap="skip", only a run's row tells that a fire which is yet to be claimed fell inside it."""
    waiting = Trigger.objects.filter(job=job_id, next_fire_time__lte=db.now(), original_time=None)
    first_due: datetime | None = None
    runs = Q(pk__in=[])
    for due_at, time in waiting.order_by("next_fire_time").values_list("due_at", "next_fire_time")[:100]:
        if due_at:
            first_due = first_due or time
        else:  # It is paused, maybe for good, and makes up for no later fire.
            runs |= Q(Q(started_at__lte=time) | Q(scheduled_time=time), finished_at__gt=time)
    return runs | Q(finished_at__gt=first_due) if first_due else runs


def _lock(job_id: int, ids: list[int]) -> list[int]:
    return lock_rows(Execution, ids) if lock_rows(Thinning, [job_id]) else []


def _remember(job_id: int, ids: list[int]) -> None:
    if not ids:
        return
    runs = Execution.objects.filter(pk__in=ids)
    known = Thinning.objects.locked().get(pk=job_id)
    latest = runs.aggregate(time=Max("scheduled_time"))["time"]
    known.last_run_id = max(known.last_run_id, *ids)
    known.scheduled_through = max(known.scheduled_through or latest, latest)
    known.save(using=db.alias(), force_update=True)

    fires = runs.filter(kind=Execution.Kind.REGULAR, trigger__isnull=False, nominal_time__isnull=False)
    rows: list[Any] = list(
        fires.exclude(ends_trigger=False).values_list("trigger", "nominal_time", "ends_trigger")
    )
    # For runs from before that was noted, the schedule that the trigger has now must do.
    unknown = Trigger.objects.filter(pk__in={pk for pk, _, ends in rows if ends is None})
    one_offs = {pk for pk, schedule in unknown.values_list("pk", "schedule") if isinstance(schedule, At)}
    SpentFire.objects.bulk_create(
        SpentFire(trigger_id=pk, nominal_time=time) for pk, time, ends in rows if ends or pk in one_offs
    )


def remove_bulky_triggers(job_ids: Collection[int]) -> Iterator[int]:
    """A retry or a chained fire has a copy of its trigger's data. Once it has fired, its run says it all."""
    data, superseded = (Coalesce(Length(Cast(name, TextField())), 0) for name in Trigger.bulky_fields)
    kinds = Trigger.Kind.RETRY, Trigger.Kind.RECOVERY, Trigger.Kind.CHAINED
    fired = Trigger.objects.filter(kind__in=kinds, next_fire_time=None, times_fired__gt=0)
    rows = fired.alias(size=data + superseded).filter(size__gt=MAX_BYTES)
    for jobs in db.batches(job_ids):
        for batch in db.batches(rows.filter(job__in=jobs).ids()):
            yield from remove(Expired(rows, iter(()), lock_jobs_of_triggers), batch)


def thin_now(job_ids: Collection[int]) -> None:
    """For a caller whose receivers have heard of every run, and that has no other fires to make way for."""
    for batch in db.batches(job_ids):
        for surplus in filter(None, find_surplus(batch, {})):
            list(remove_surplus(surplus, unless=unread_by_alerts()))
