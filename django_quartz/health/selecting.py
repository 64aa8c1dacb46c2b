"""The rows that are in each state, as conditions for a query. They agree with the states that are shown."""

from django.db.models import Exists, F, OuterRef, Q, Subquery, TextField
from django.db.models.functions import Cast
from django.db.models.lookups import Contains

from django_quartz.health.cluster import Cluster
from django_quartz.health.jobs import RUN_STATES, state_of_runs
from django_quartz.health.triggers import in_firing_order
from django_quartz.models import JobDetail, Trigger
from django_quartz.models.trigger_queryset import AWAITS_OTHERS, IS_LIVE

_IS_ACTIVE = Q(due_at__isnull=False) | AWAITS_OTHERS
_IS_HELD = IS_LIVE & ~_IS_ACTIVE


def runs_by_state(cluster: Cluster) -> dict[str, Q]:
    """For those that haven't ended, which are all under "unended" too."""
    return _by_run_state({run.pk: cluster.run_state(run).name for run in cluster.running})


def jobs_by_state(cluster: Cluster) -> dict[str, Q]:
    """A job that is itself paused or retired is under that, also while it runs."""
    job_ids = {run.job_id for run in cluster.running if run.job_id}
    states = {pk: state_of_runs(JobDetail(pk=pk), cluster) for pk in job_ids}
    of_runs = _by_run_state({pk: state.name for pk, state in states.items() if state})
    at_rest = ~of_runs["unended"] & Q(paused=False, retired=False)
    live = Trigger.objects.filter(job=OuterRef("pk")).live()
    is_due, is_blocked = Q(Exists(live.filter(_IS_ACTIVE))), Q(pk__in=cluster.blocked_job_ids())
    held = JobDetail.objects.filter(at_rest, ~is_due, pk__in=Trigger.objects.filter(_IS_HELD).values("job"))
    # In a query of their own, or PostgreSQL plans for looking at every job's triggers.
    firsts = held.annotate(is_retired=Subquery(in_firing_order(live).values("retired")[:1]))
    return of_runs | {
        "waiting": at_rest & is_due & ~is_blocked,
        "blocked": at_rest & is_due & is_blocked,
        "paused": Q(paused=True) | Q(pk__in=firsts.filter(is_retired=False).values("pk")),
        "retired": Q(retired=True) | Q(pk__in=firsts.filter(is_retired=True).values("pk")),
        "idle": at_rest & ~Q(Exists(live)),
    }


def triggers_by_state(cluster: Cluster) -> dict[str, Q]:
    """With "paused" go the retired, with "unscheduled" the cancelled, and "complete" has no fire to come."""
    of_retired_job = AWAITS_OTHERS & Q(job__in=JobDetail.objects.filter(declared__in=[True], retired=True))
    is_due = _IS_ACTIVE & ~of_retired_job
    is_blocked = Q(job__in=cluster.blocked_job_ids(), due_at__isnull=False)
    # Giving a one-off a new time settles it through that moment.
    has_had_its_fire = Q(
        Contains(Cast("schedule", TextField()), '"type": "At"'),
        times_fired__gt=0,
        previous_fire_time=F("settled_through"),
    )
    return {
        "waiting": is_due & ~is_blocked,
        "blocked": is_due & is_blocked,
        "paused": _IS_HELD | of_retired_job,
        "complete": ~IS_LIVE,
        "unscheduled": Q(unscheduled=True) & (Q(unscheduled_by__isnull=False) | ~has_had_its_fire),
    }


def _by_run_state(states: dict[int, str]) -> dict[str, Q]:
    each = {name: Q(pk__in=[pk for pk, its in states.items() if its == name]) for name in RUN_STATES}
    return each | {"unended": Q(pk__in=list(states))}
