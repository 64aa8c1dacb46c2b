"""The `missed` rows that edits of triggers leave in the history."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from django_quartz import db
from django_quartz.db.deleting import delete_by_id
from django_quartz.db.rows import insert_rows
from django_quartz.jobs.outcome import Status
from django_quartz.models.execution import Execution, announce_finished

if TYPE_CHECKING:
    from django_quartz.models.trigger import Trigger


def update_history(triggers: Sequence["Trigger"]) -> None:
    """Records the fires that edits have discarded, and takes back the records of those that have returned."""
    _forget_regained(triggers)
    _record_discarded(triggers)


def _forget_regained(triggers: Sequence["Trigger"]) -> None:
    fires = {}
    for trigger in triggers:
        if trigger.regained:
            fires[trigger.pk], trigger.regained = trigger.regained, None
    if not fires:
        return
    records = Execution.objects.filter(trigger__in=fires, status=Status.MISSED, nominal_time=None)
    rows = records.values_list("pk", "trigger", "scheduled_time")
    delete_by_id(Execution, [pk for pk, trigger_id, time in rows if time in fires[trigger_id]])


def _record_discarded(triggers: Sequence["Trigger"]) -> None:
    records = []
    for trigger in triggers:
        record, trigger.discarded = trigger.discarded, None
        if record:
            record.job_id, record.job_key = trigger.job_id, trigger.job.key
            record.trigger_id, record.trigger_key = trigger.pk, trigger.key
            records.append(record)
    if not records:
        return
    columns = [field.attname for field in Execution._meta.concrete_fields if not field.primary_key]
    insert_rows(Execution, [{name: getattr(record, name) for name in columns} for record in records])
    written = Execution.objects.filter(
        trigger__in=[record.trigger_id for record in records],
        finished_at=records[0].finished_at,
        status__in={record.status for record in records},
        nominal_time=None,
    )
    ids = written.order_by("-pk")[: len(records)].ids()
    db.after_commit(lambda: announce_finished(ids))
