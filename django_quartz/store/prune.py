"""Removes what is older than HISTORY_DAYS, in transactions short enough not to delay a fire."""

from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from functools import partial
from time import monotonic
from typing import Any, NamedTuple

from django.db import IntegrityError
from django.db.models import BooleanField, Case, Exists, ExpressionWrapper, OuterRef, Q, When
from django.db.models.fields.json import KT

from django_quartz import db
from django_quartz.db.deleting import delete_by_id
from django_quartz.models import (
    Alert,
    Arrival,
    DataCopy,
    Delivery,
    Execution,
    JobDetail,
    SpentFire,
    Thinning,
    Trigger,
)
from django_quartz.models.data_copy import IDLE_AFTER
from django_quartz.models.execution import ExecutionQuerySet
from django_quartz.models.querysets import PrimaryQuerySet, equal_by_index
from django_quartz.schedules import At
from django_quartz.store import chain_upkeep

#: How many ids one query finds.
_PAGE = 10_000
BEYOND_ANY_ID = 2**63 - 1
#: On SQLite a transaction holds up the whole site, and a large row takes milliseconds to delete.
#: So it deletes a batch in these steps, as far as it gets in this time.
_SQLITE_STEPS = (25, 75, 100, 100, 100, 100)
_SQLITE_SECONDS = 0.1


class Expired(NamedTuple):
    rows: PrimaryQuerySet[Any]
    #: Pages of ids, among which are those of all the rows.
    candidates: Iterator[list[int]]
    #: Locks what guards these rows, and returns those for which it could.
    lock: Callable[[list[int]], list[int]]
    #: The ids of those among some of the rows that may go, where SQL alone can't tell.
    choose: Callable[[PrimaryQuerySet[Any]], list[int]] = PrimaryQuerySet.ids
    #: Stores what must still be known of these rows, in the transaction that removes them.
    remember: Callable[[list[int]], None] = lambda ids: None

    def among(self, ids: list[int]) -> list[int]:
        return self.choose(self.rows.filter(pk__in=ids))


def prune(before: datetime) -> Iterator[int]:
    """Yields how many rows each step removed. Nodes may prune at once: each passes over locked rows."""
    for expired in (
        _every_row(chain_upkeep.expired_arrivals(before), partial(lock_rows, Arrival)),
        _every_row(chain_upkeep.spent_chained_fires(), lock_jobs_of_triggers),
        _executions(before),
        _spent_fires(before),
        _triggers(before),
        _jobs(before),
        _thinnings(),
        _copies(),
        _alerts(before),
    ):
        for page in expired.candidates:
            for batch in db.batches(page):
                yield from remove(expired, expired.among(batch))
            if len(page) in (0, _PAGE):
                yield 0  # Looking is work too.
    chain_upkeep.unschedule_stranded()


def removable_runs() -> ExecutionQuerySet:
    """The runs that nothing still needs. Pruning by age and `keep_successes` both choose among these."""
    return Execution.objects.exclude(chain_upkeep.is_upstream_of_work_to_come())


def newest_runs(job: int | OuterRef) -> ExecutionQuerySet:
    return Execution.objects.filter(equal_by_index("job_id", job)).order_by("-job_id", "-pk")


def _every_row(rows: PrimaryQuerySet[Any], lock: Callable[[list[int]], list[int]]) -> Expired:
    return Expired(rows, pages(rows, "id"), lock)


def _executions(before: datetime) -> Expired:
    # A fire that an edit has dropped is recorded ahead of its time.
    is_recent_miss = Q(status=Execution.Status.MISSED, scheduled_time__gte=before)
    rows = (
        removable_runs()
        .filter(finished_at__lt=before)
        .exclude(_proves_a_recent_fire(before) | is_recent_miss)
    )
    return Expired(rows, _old_executions(before), partial(lock_rows, Execution))


def _alerts(before: datetime) -> Expired:
    old = Alert.objects.filter(resolved_at__lt=before)
    rows = old.filter(~Exists(Delivery.objects.filter(alert=OuterRef("pk"))))
    return Expired(rows, pages(old, "resolved_at"), partial(lock_rows, Alert))


def _spent_fires(before: datetime) -> Expired:
    rows = SpentFire.objects.filter(nominal_time__lt=before)
    return Expired(rows, pages(rows, "nominal_time"), partial(lock_rows, SpentFire))


def _triggers(before: datetime) -> Expired:
    complete = Trigger.objects.filter(completed_at__lt=before)
    live_retries = Trigger.objects.filter(parent=OuterRef("pk"), next_fire_time__isnull=False)
    is_needed = Q(status=Execution.Status.RUNNING) | _proves_a_recent_fire(before)
    needed_runs = Execution.objects.filter(is_needed, trigger=OuterRef("pk"))
    proofs = SpentFire.objects.filter(_proves_a_recent_fire(before), trigger_id=OuterRef("pk"))
    rows = complete.filter(~Exists(live_retries), ~Exists(needed_runs), ~Exists(proofs), declared=False)
    return Expired(
        rows, pages(complete, "completed_at"), lock_jobs_of_triggers, partial(_past_rescheduling, before)
    )


def _past_rescheduling(before: datetime, triggers: PrimaryQuerySet[Any]) -> list[int]:
    """A durable job keeps its repeating triggers, and its one-offs until their own time is old."""
    is_durable = Exists(JobDetail.objects.filter(pk=OuterRef("job"), durable=True))
    standing_schedule = Case(When(is_durable, kind=Trigger.Kind.REGULAR, then="schedule"))
    return [
        pk
        for pk, schedule in triggers.values_list("pk", standing_schedule)
        if schedule is None or (isinstance(schedule, At) and schedule.instant < before)
    ]


def _jobs(before: datetime) -> Expired:
    # Unlike NOT durable, IN can use the index on every database.
    old = JobDetail.objects.filter(durable__in=[False], created_at__lt=before)
    rows = old.filter(
        ~Exists(Trigger.objects.filter(job=OuterRef("pk"))),
        ~Exists(Execution.objects.running().filter(job=OuterRef("pk"))),
        declared=False,
    )
    return Expired(rows, pages(old, "created_at"), partial(lock_rows, JobDetail))


def _thinnings() -> Expired:
    rows = Thinning.objects.filter(~Exists(JobDetail.objects.filter(pk=OuterRef("pk"))))
    return _every_row(rows, partial(lock_rows, Thinning))


def _copies() -> Expired:
    its_run = Execution.objects.filter(pk=OuterRef("needed_by"))
    rows = DataCopy.objects.filter(~Exists(its_run), used_at__lt=db.now() - IDLE_AFTER)
    return Expired(rows, _unneeded_copies(rows), partial(lock_rows, DataCopy))


def _unneeded_copies(idle: PrimaryQuerySet[DataCopy]) -> Iterator[list[int]]:
    for page in pages(idle, "id"):
        for batch in db.batches(page):
            alike = defaultdict(list)
            for copy in idle.filter(pk__in=batch).defer("data"):
                alike[copy.job_id, copy.needed_by > 0].append(copy)
            for copies in alike.values():
                yield from _look_for_runs(copies, idle)


def _look_for_runs(copies: list[DataCopy], idle: PrimaryQuerySet[DataCopy]) -> Iterator[list[int]]:
    """Notes on each of one job's copies its last run, and in the end yields the ids of those with none.

    A copy that has just been used has a recent run, and one that has lost its last can only have older ones.
    So neither costs a reading of the whole history.
    """
    unfound = {copy.key: copy.pk for copy in copies}
    before = max(copy.needed_by or BEYOND_ANY_ID for copy in copies)
    runs = newest_runs(copies[0].job_id).values_list("pk", KT("omissions__whole"), KT("superseded__whole"))
    while unfound and (page := list(runs.filter(pk__lt=before)[:_PAGE])):
        for run_id, *keys in page:
            for key in unfound.keys() & keys:
                idle.filter(pk=unfound.pop(key)).update(needed_by=run_id)
        before = page[-1][0]
        yield []
    yield list(unfound.values())


def _proves_a_recent_fire(before: datetime) -> Q:
    """A calendar may have moved a one-off to before its instant, which could still be scheduled again."""
    return Q(nominal_time__gte=before)


def _old_executions(before: datetime) -> Iterator[list[int]]:
    """Ids follow time closely enough to walk from the oldest, which spares every run an index."""
    is_old = ExpressionWrapper(Q(started_at__lt=before) | Q(finished_at__lt=before), BooleanField())
    last_id = 0
    while True:
        rows = list(Execution.objects.filter(pk__gt=last_id).order_by("pk").values_list("pk", is_old)[:_PAGE])
        old = [pk for pk, began_before in rows if began_before]
        if not old:
            return
        yield old
        last_id = rows[-1][0]


def pages(rows: PrimaryQuerySet[Any], column: str) -> Iterator[list[int]]:
    """Goes along an indexed column, and so gets past the rows that stay."""
    rest = rows
    while page := list(rest.order_by(column, "pk").values_list("pk", column)[:_PAGE]):
        yield [pk for pk, _ in page]
        last_id, last = page[-1]
        rest = rows.filter(**{f"{column}__gte": last}).exclude(**{column: last, "pk__lte": last_id})


def remove(expired: Expired, ids: list[int]) -> Iterator[int]:
    remove_some = _remove_for_a_while if db.connection().vendor == "sqlite" else _remove_unless_locked
    while ids:
        try:
            removed, ids = db.transact(partial(remove_some, expired, ids))
        except IntegrityError:  # A project's own row protects one of them, which halving finds.
            yield 0
            if len(ids) > 1:
                yield from remove(expired, ids[: len(ids) // 2])
                yield from remove(expired, ids[len(ids) // 2 :])
            return
        yield removed


def _remove_unless_locked(expired: Expired, ids: list[int]) -> tuple[int, list[int]]:
    return _delete(expired, expired.lock(ids)), []


def _remove_for_a_while(expired: Expired, ids: list[int]) -> tuple[int, list[int]]:
    """Returns how many it removed, and the ids for which it had no time."""
    deadline = monotonic() + _SQLITE_SECONDS
    removed = 0
    for step in _SQLITE_STEPS:
        removed += _delete(expired, ids[:step])
        ids = ids[step:]
        if not ids or monotonic() > deadline:
            break
    return removed, ids


def _delete(expired: Expired, ids: list[int]) -> int:
    """One may have been rescheduled since it was found, so it looks again."""
    ids = expired.among(ids)
    expired.remember(ids)
    return delete_by_id(expired.rows.model, ids)


def lock_rows(model: Any, ids: list[int]) -> list[int]:
    rows: PrimaryQuerySet[Any] = model.objects.filter(pk__in=ids)
    return rows.locked(skip_locked=True).ids()


def lock_jobs_of_triggers(ids: list[int]) -> list[int]:
    jobs = dict(Trigger.objects.filter(pk__in=ids).values_list("pk", "job"))
    locked = set(lock_rows(JobDetail, list(jobs.values())))
    return [pk for pk, job_id in jobs.items() if job_id in locked]
