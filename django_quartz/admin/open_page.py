"""Keeps a form that stays open honest. Its live part is told what the form shows, and marks what has changed.

The inputs themselves stay as they are: saving stores what differs from what the form first showed.
"""

from collections.abc import Sequence
from hashlib import sha256
from typing import Any, NamedTuple

from django.http import QueryDict
from django.utils.http import urlencode

from django_quartz.admin.lists import is_id
from django_quartz.health import Cluster, TriggerStatus, trigger_statuses
from django_quartz.models import JobDetail, Trigger

_MAX_SHOWN = 100
_ON_THE_FORM = (
    *("name", "schedule", "start_at", "end_at", "calendar_id", "on_excluded"),
    *("misfire", "priority", "jitter", "unscheduled", "retired"),
)


class ShownTrigger(NamedTuple):
    pk: int
    #: None if it has been deleted.
    status: TriggerStatus | None
    has_changed: bool
    has_fired: bool


def query_for_job(form: Any, trigger_forms: Sequence[Any]) -> str:
    job = form.instance
    values: dict[str, Any] = {
        "paused": int(form.initial.get("paused", job.paused)),
        "triggers": _count(job),
        "shown": [_token(each) for each in trigger_forms],
    }
    return urlencode(values, doseq=True)


def query_for_trigger(form: Any) -> str:
    return urlencode({"shown": _token(form)})


def changes_to_job(query: QueryDict, job: JobDetail, cluster: Cluster, *, with_triggers: bool) -> Any:
    """None, unless the live part of an open form asks."""
    if "paused" not in query:
        return None
    changes: dict[str, Any] = {"of_pause": query["paused"] != str(int(job.paused))}
    if with_triggers:
        shown = shown_triggers(query, job, cluster)
        gone = sum(trigger.status is None for trigger in shown)
        changes |= {"shown": shown, "of_count": query.get("triggers") != str(_count(job) + gone)}
    return changes


def shown_triggers(query: QueryDict, job: JobDetail, cluster: Cluster) -> list[ShownTrigger]:
    tokens = [token.split("-") for token in query.getlist("shown")[:_MAX_SHOWN]]
    then = {int(token[0]): token[1:] for token in tokens if len(token) == 3 and is_id(token[0])}
    triggers = list(job.triggers.filter(pk__in=then).defer(*Trigger.bulky_fields))
    statuses = {status.trigger.pk: status for status in trigger_statuses(triggers, cluster)}
    shown = []
    for pk, (edition, times_fired) in then.items():
        status = statuses.get(pk)
        has_changed = status is None or edition != _edition(status.trigger, paused=status.trigger.paused)
        has_fired = status is not None and times_fired != str(status.trigger.times_fired)
        shown.append(ShownTrigger(pk, status, has_changed, has_fired))
    return shown


def _count(job: JobDetail) -> int:
    return job.triggers.regular().count()


def _token(form: Any) -> str:
    trigger = form.instance
    edition = _edition(trigger, paused=form.initial.get("paused", trigger.paused))
    return f"{trigger.pk}-{edition}-{trigger.times_fired}"


def _edition(trigger: Trigger, *, paused: bool) -> str:
    """Differs once a trigger's part of the form would. A fire alone changes nothing."""
    values = [paused, not trigger.is_live, *(getattr(trigger, name) for name in _ON_THE_FORM)]
    return sha256("\0".join(map(str, values)).encode()).hexdigest()[:10]
