"""Locks, changes and writes a batch of triggers in a few queries, without reading their data."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from datetime import datetime
from typing import TYPE_CHECKING, Any

from django.db.models.expressions import RawSQL

from django_quartz import db
from django_quartz.db.rows import update_rows
from django_quartz.jobs.values import same_json
from django_quartz.models.calendar import Calendar
from django_quartz.models.edit_history import update_history
from django_quartz.models.execution import Execution
from django_quartz.models.forecast import note_effect
from django_quartz.models.querysets import jobs
from django_quartz.models.thinning import SpentFire
from django_quartz.schedules import At

if TYPE_CHECKING:
    from django_quartz.models.job_detail import JobDetail
    from django_quartz.models.trigger import Trigger
    from django_quartz.models.trigger_queryset import TriggerQuerySet

_WORTH_A_STATEMENT = 50

Change = Callable[["Trigger", datetime], object]


def lock_jobs(ids: Collection[int], *only: str) -> dict[int, "JobDetail"]:
    rows = jobs().filter(pk__in=_listed(ids)).locked()
    return {job.pk: job for job in (rows.only(*only) if only else rows)}


def change_batch(table: "TriggerQuerySet", rows: list[tuple[int, int]], change: Change, touch: bool) -> int:
    locked_jobs = lock_jobs({job_id for job_id, _ in rows}, "group", "name", "paused", "retired")
    ids = {pk for _, pk in rows}
    retries = table.filter(parent__in=_listed(ids), next_fire_time__isnull=False).ids()
    its_rows = table.filter(pk__in=_listed([*ids, *retries]))
    triggers = list(its_rows.defer(*table.model.bulky_fields).locked())
    calendars = Calendar.objects.with_bases({t.calendar_id for t in triggers if t.calendar_id})
    look_up_spent({t: t.schedule for t in triggers if not t.is_live and t.is_regular})
    now = db.now()
    changed = {}
    for trigger in triggers:
        trigger.job = locked_jobs[trigger.job_id]
        trigger.calendar = calendars.get(trigger.calendar_id or 0)
        change(trigger, now)
        trigger.follow_job(now)
        note_effect(trigger, now)
        changed[trigger] = trigger.changes()
    update_history(triggers)
    written = {trigger: changes for trigger, changes in changed.items() if changes or touch}
    write_changes(written)
    if written:
        db.wake_schedulers()
    return sum(trigger.pk in ids for trigger, changes in changed.items() if changes)


def _listed(ids: Iterable[int]) -> RawSQL:
    """Ids for `__in`. As parameters, they would cost a quarter of a bulk operation's time."""
    return RawSQL(", ".join(str(int(pk)) for pk in ids), [])


def look_up_spent(schedules: dict["Trigger", object]) -> None:
    """Spares each trigger that has, or is about to get, a one-off's schedule a query of its own."""
    instants = {trigger: when.instant for trigger, when in schedules.items() if isinstance(when, At)}
    if not instants:
        return
    ids = [trigger.pk for trigger in instants]
    history = Execution.objects.filter(trigger__in=ids, nominal_time__in=set(instants.values()))
    thinned = SpentFire.objects.filter(trigger_id__in=ids, nominal_time__in=set(instants.values()))
    columns = ("trigger_id", "nominal_time")
    spent = set(history.values_list(*columns).union(thinned.values_list(*columns), all=True))
    for trigger, instant in instants.items():
        trigger.known_spent = (trigger.pk, instant) in spent


def write_changes(changed: Mapping[Any, dict[str, Any]]) -> None:
    """Writes the changes of locked rows of one model, in a statement for each set of columns."""
    by_columns = defaultdict(list)
    for row, changes in changed.items():
        row.version += 1
        by_columns[tuple(changes)].append((row, changes))
    for group in by_columns.values():
        first, values = group[0]
        model = type(first)
        # Where they all change alike, a plain UPDATE is faster.
        if len(group) >= _WORTH_A_STATEMENT and all(same_json(values, changes) for _, changes in group):
            model.objects.filter(pk__in=_listed(row.pk for row, _ in group)).update_locked(**values)
        else:
            update_rows(model, [{"id": row.pk, "version": row.version, **changes} for row, changes in group])
