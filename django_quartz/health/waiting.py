"""The due fires that wait for a thread or for their code, and for nothing that is meant to hold them."""

from datetime import datetime
from typing import NamedTuple

from django.db.models import Q

from django_quartz.health.cluster import Cluster, Obstacle
from django_quartz.models import JobDetail, Trigger
from django_quartz.models.trigger_queryset import job_is_running

_PAGE = 20
_MOST_PAGES = 20
_WANT_OF_THREADS = ("busy", "stuck", "stalled")
_WANT_OF_CODE = ("no_code", "no_group", "unreadable")
#: No node takes work for them just now, which says nothing of whether the nodes keep up.
_NO_TAKERS = ("no_node", "standby")
_BULK = (*Trigger.bulky_fields, "job__description", *(f"job__{name}" for name in JobDetail.bulky_fields))


class Waiting(NamedTuple):
    id: int
    key: str
    due_at: datetime
    #: Empty if a node could claim it now.
    why: str


class Wants(NamedTuple):
    """The first few of each, from the longest overdue."""

    threads: list[Waiting]
    code: list[Waiting]
    #: Whether an empty list proves that none waits.
    is_known: bool


def waiting_fires(now: datetime) -> Wants:
    due = Trigger.objects.filter(due_at__lte=now).order_by("due_at")
    if not due[:1].ids():
        return Wants([], [], is_known=True)
    cluster, wants = Cluster(), Wants([], [], is_known=True)
    due = due.filter(~job_is_running()).exclude(cluster.waits_for_slot())
    for _ in range(_MOST_PAGES):
        ids = due[:_PAGE].ids()
        triggers = Trigger.objects.select_related("job").defer(*_BULK).in_bulk(ids).values()
        looked_at = set()
        for trigger in sorted(triggers, key=lambda trigger: ids.index(trigger.pk)):
            obstacle = cluster.obstacle(trigger)
            kind = obstacle.kind if obstacle else "busy"
            if trigger.due_at and trigger.due_at <= now and not (obstacle and obstacle.execution_id):
                waiting = Waiting(
                    trigger.pk, trigger.key, trigger.due_at, obstacle.sentence if obstacle else ""
                )
                if kind in _WANT_OF_THREADS:
                    wants.threads.append(waiting)
                elif kind in _WANT_OF_CODE:
                    wants.code.append(waiting)
                elif kind in _NO_TAKERS:
                    wants = wants._replace(is_known=False)
            looked_at.add(_and_its_like(trigger, obstacle))
        if wants.threads or len(ids) < _PAGE:
            break
        for condition in looked_at:
            due = due.exclude(condition)
    return wants


def _and_its_like(trigger: Trigger, obstacle: Obstacle | None) -> Q:
    """Those that this obstacle holds up too. There may be a million, ahead of the ones that matter."""
    kind, job = obstacle and obstacle.kind, trigger.job
    if kind == "no_code":
        return Q(job__target=job.target)
    if kind in ("no_group", *_NO_TAKERS):
        return Q(job__target=job.target, job__group=job.group)
    return Q(pk=trigger.pk)
