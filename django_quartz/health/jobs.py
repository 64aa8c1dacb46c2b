"""What jobs are doing, in a number of queries that doesn't grow with theirs."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from django.db.models import Count, OuterRef, Subquery
from django.utils.translation import gettext as _

from django_quartz.health.cluster import Cluster
from django_quartz.health.state import State
from django_quartz.health.triggers import TriggerStatus, in_firing_order, trigger_statuses
from django_quartz.models import JobDetail, Trigger

#: The states of a run that hasn't ended. Of a job's runs, the one whose state comes first speaks for it.
RUN_STATES = ("node_silent", "stuck", "running", "stopping")


class JobStatus(NamedTuple):
    job: JobDetail
    state: State
    now: datetime
    #: The trigger that fires next, which may be a retry or a run-now.
    soonest: TriggerStatus | None
    #: The regular trigger that stands for the job's schedule, and how many more are live.
    main: TriggerStatus | None
    others: int

    @property
    def next_fire_time(self) -> datetime | None:
        return self.soonest.next_fire_time if self.soonest else None


def job_statuses(jobs: Sequence[JobDetail], cluster: Cluster) -> list[JobStatus]:
    by_id = {job.pk: job for job in jobs}
    its = Trigger.objects.filter(job=OuterRef("pk"))
    live = its.live()
    rows = JobDetail.objects.filter(pk__in=by_id).values_list(
        "pk",
        Subquery(in_firing_order(live).values("pk")[:1]),
        Subquery(in_firing_order(its.regular()).values("pk")[:1]),
        Subquery(live.regular().values("job").annotate(count=Count("pk")).values("count")),
    )
    found = {pk: rest for pk, *rest in rows}
    ids = {pk for row in found.values() for pk in row[:2]}
    shown = list(Trigger.objects.filter(pk__in=ids).defer(*Trigger.bulky_fields))
    for trigger in shown:
        trigger.job = by_id[trigger.job_id]
    triggers = {status.trigger.pk: status for status in trigger_statuses(shown, cluster)}
    statuses = []
    for job in jobs:
        soonest_id, main_id, count = found.get(job.pk, [None, None, None])
        soonest, main = triggers.get(soonest_id), triggers.get(main_id)
        state = state_of_runs(job, cluster) or _state_at_rest(job, soonest or main)
        statuses.append(JobStatus(job, state, cluster.now, soonest, main, others=(count or 1) - 1))
    return statuses


def state_of_runs(job: JobDetail, cluster: Cluster) -> State | None:
    """None if it has no run."""
    states = [cluster.run_state(run)._replace(execution_id=run.pk) for run in cluster.runs_of(job)]
    if not states:
        return None
    state = min(states, key=lambda state: RUN_STATES.index(state.name))
    if state.sentence:
        values = {"run": state.execution_id, "sentence": state.sentence}
        return state._replace(sentence=_("Run #%(run)s: %(sentence)s") % values)
    return state


def _state_at_rest(job: JobDetail, trigger: TriggerStatus | None) -> State:
    if trigger and trigger.trigger.is_live and trigger.state.is_alarming:
        return trigger.state  # Also while the job is paused, since a run-now isn't.
    if job.retired:
        return State("retired", _("No live node declares it any more."))
    if job.paused:
        return State("paused")
    if trigger is None:
        return State("idle")
    if trigger.state.name == "paused":
        return State("paused", _("The job isn't paused, but every trigger with a fire to come is held back."))
    return trigger.state
