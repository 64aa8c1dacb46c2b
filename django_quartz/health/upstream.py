"""What After triggers are waiting for, in a number of queries that doesn't grow with theirs."""

from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import OuterRef, Subquery
from django.utils.text import get_text_list
from django.utils.translation import gettext as _

from django_quartz import db
from django_quartz.health.state import State, joined, label, stamp
from django_quartz.jobs.outcome import Status
from django_quartz.models import Arrival, Dependency, Execution, JobDetail, Trigger
from django_quartz.models.arrival import outdated
from django_quartz.models.querysets import equal_by_index

#: How a run may end that fires nothing, though something waits for this outcome.
_DEAD_ENDS = {
    Status.SUCCEEDED.value: tuple(set(Status) - {Status.RUNNING, Status.SUCCEEDED}),
    Status.FAILED.value: (Status.STOPPED, Status.ABANDONED),
}


class Unfinished(NamedTuple):
    """A scheduled time for which some of a trigger's jobs have succeeded, but not all."""

    scheduled_time: datetime
    arrived: list[str]
    awaited: list[str]

    @property
    def sentence(self) -> str:
        values = {"time": stamp(self.scheduled_time), "have": _all(self.arrived), "lack": _all(self.awaited)}
        if not self.arrived:
            return _("For %(time)s it waits for %(lack)s to succeed again.") % values
        return _("For %(time)s it has a success of %(have)s, and waits for %(lack)s to succeed.") % values


def waiting_states(triggers: Sequence[Trigger], now: datetime) -> dict[int, State]:
    """By id, for After triggers that are neither complete nor held back."""
    sentence = _("It follows no run that ends before its start, %(time)s.")
    states = {
        each.pk: State("waiting", sentence % {"time": stamp(each.start_at)})
        for each in triggers
        if each.start_at > now
    }
    for batch in db.batches(each for each in triggers if each.pk not in states):
        by_trigger = _dependencies(batch)
        jobs = _upstream_jobs({each.job_key for its in by_trigger.values() for each in its})
        states |= {pk: _state(dependencies, jobs) for pk, dependencies in by_trigger.items()}
    return states


def unfinished_times(trigger: Trigger, limit: int) -> list[Unfinished]:
    """The latest ones. It takes queries for each."""
    keys = dict(trigger.dependencies.order_by("pk").values_list("pk", "job_key"))
    times = {time for pk in keys for time in _waiting_times(pk)[:limit]}
    found = []
    for time in sorted(times, reverse=True)[:limit]:
        rows = Arrival.objects.filter(dependency__in=keys, scheduled_time=time).select_related("dependency")
        arrivals = list(rows)
        current = {each.dependency_id for each in set(arrivals) - set(outdated(arrivals))}
        arrived = [key for pk, key in keys.items() if pk in current]
        found.append(Unfinished(time, arrived, [key for key in keys.values() if key not in arrived]))
    return found


def _waiting_times(dependency: Any) -> Any:
    waiting = Arrival.objects.filter(dependency=dependency, is_waiting__in=[True])
    return waiting.order_by("-scheduled_time").values_list("scheduled_time", flat=True)


def _dependencies(triggers: Sequence[Trigger]) -> dict[int, list[Any]]:
    rows = Dependency.objects.filter(trigger__in=triggers).order_by("pk")
    by_trigger = defaultdict(list)
    for dependency in rows.annotate(waiting_time=Subquery(_waiting_times(OuterRef("pk"))[:1])):
        by_trigger[dependency.trigger_id].append(dependency)
    return by_trigger


def _upstream_jobs(keys: set[str]) -> dict[str, Any]:
    runs = Execution.objects.filter(equal_by_index("job_id", OuterRef("pk"))).order_by("-job_id", "-pk")
    jobs = JobDetail.objects.with_keys(keys).only("group", "name", "paused", "retired")
    jobs = jobs.annotate(
        last_run_id=Subquery(runs.values("pk")[:1]),
        last_status=Subquery(runs.values("status")[:1]),
        live_trigger=Subquery(Trigger.objects.filter(job=OuterRef("pk")).live().values("pk")[:1]),
    )
    return {job.key: job for job in jobs}


def _state(dependencies: list[Any], jobs: dict[str, Any]) -> State:
    for key in (each.job_key for each in dependencies):
        if key not in jobs:
            sentence = _("It follows %(job)s, which has been deleted. Make that again, or change this.")
            return State("waiting", sentence % {"job": key}, is_alarming=True)
        if jobs[key].retired:
            sentence = _("It follows %(job)s, which is retired: no live node declares it any more.")
            return State("waiting", sentence % {"job": key}, is_alarming=True)
    sentence, awaited = _awaited(dependencies)
    for key in awaited:
        if hitch := _hitch(jobs[key], dependencies[0].on):
            return hitch._replace(sentence=joined(sentence, hitch.sentence))
    return State("waiting", sentence)


def _awaited(dependencies: list[Any]) -> tuple[str, list[str]]:
    keys = [each.job_key for each in dependencies]
    if dependencies[0].on == Status.FAILED:
        return _("It waits for %(jobs)s to fail.") % {"jobs": get_text_list(keys, _("or"))}, keys
    latest = max((each.waiting_time for each in dependencies if each.waiting_time), default=None)
    arrived = [each.job_key for each in dependencies if latest and each.waiting_time == latest]
    awaited = [key for key in keys if key not in arrived]
    if latest and awaited:
        return Unfinished(latest, arrived, awaited).sentence, awaited
    return _("It waits for %(jobs)s to succeed.") % {"jobs": _all(keys)}, keys


def _hitch(job: Any, on: str) -> State | None:
    """Why this upstream job hasn't set the trigger off, or won't."""
    paused = _("%(job)s is paused.") % {"job": job.key} if job.paused else ""
    if job.last_status in _DEAD_ENDS.get(on, ()):
        sentence = _("The last run of %(job)s, #%(run)s, didn't fire it: %(status)s.")
        values = {"job": job.key, "run": job.last_run_id, "status": label(job.last_status).lower()}
        return State("waiting", joined(sentence % values, paused), execution_id=job.last_run_id)
    if paused:
        return State("waiting", paused)
    if job.live_trigger is None and job.last_status != Status.RUNNING:
        return State("waiting", _("%(job)s has no fire to come.") % {"job": job.key})
    return None


def _all(keys: list[str]) -> str:
    return str(get_text_list(list(keys), _("and")))
