"""What a job or a run follows, and what follows it."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from django.db.models import TextField
from django.db.models.functions import Cast

from django_quartz.admin.lists import BULK_OF_JOB, BULK_OF_RUN, BULK_OF_TRIGGER_WITH_JOB
from django_quartz.health import Cluster, JobStatus, TriggerStatus, job_statuses, trigger_statuses
from django_quartz.health.upstream import Unfinished, unfinished_times
from django_quartz.jobs.outcome import Status
from django_quartz.models import Dependency, Execution, JobDetail, Trigger
from django_quartz.models.masked_runs import mask_summaries

MAX_SHOWN = 20
MAX_TIMES = 5


class Neighbour(NamedTuple):
    key: str
    on_failure: bool
    #: None if the job has been deleted.
    status: JobStatus | None


class JobPipeline(NamedTuple):
    followed: list[Neighbour]
    followers: list[Neighbour]
    #: How many more there are of both.
    more: int
    unfinished: list[Unfinished]


class RunPipeline(NamedTuple):
    #: By key. A number stands for a run that has been pruned.
    followed: dict[str, Execution | int]
    caused: list[Execution]
    coming: list[TriggerStatus]

    @property
    def is_settled(self) -> bool:
        return not self.coming and all(run.status != Status.RUNNING for run in self.caused)


def pipeline_of_job(job: JobDetail, cluster: Cluster) -> JobPipeline | None:
    in_force = Dependency.objects.in_force()
    above, below = in_force.filter(trigger__job=job), in_force.filter(job_key=job.key)
    count = above.values("pk").union(below.values("pk")).count()
    if not count:
        return None
    followed = list(above.order_by("pk").values_list("job_key", "on")[:MAX_SHOWN])
    followers = list(below.with_follower_key().order_by("pk").values_list("follower_key", "on")[:MAX_SHOWN])
    jobs = list(JobDetail.objects.with_keys({key for key, _ in followed + followers}).defer(*BULK_OF_JOB))
    statuses = {status.job.key: status for status in job_statuses(jobs, cluster)}

    def neighbours(rows: Sequence[tuple[str, str]]) -> list[Neighbour]:
        return [Neighbour(key, on == Status.FAILED, statuses.get(key)) for key, on in dict.fromkeys(rows)]

    waiting = above.filter(arrivals__is_waiting__in=[True]).values_list("trigger", flat=True)[:1]
    triggers = Trigger.objects.filter(pk__in=list(waiting)).only("pk")
    unfinished = [time for trigger in triggers for time in unfinished_times(trigger, MAX_TIMES)]
    more = count - len(followed) - len(followers)
    return JobPipeline(neighbours(followed), neighbours(followers), more, unfinished)


def pipeline_of_run(run: Execution, cluster: Cluster) -> RunPipeline:
    # The triggers first: one that fires meanwhile is then shown twice, and not missed.
    followers = Dependency.objects.filter(job_key=run.job_key).values("trigger")
    chained = Trigger.objects.filter(kind=Trigger.Kind.CHAINED, parent__in=followers)
    coming = chained.filter(original_time=run.scheduled_time).live()
    triggers = Trigger.objects.select_related("job").defer(*BULK_OF_TRIGGER_WITH_JOB)
    statuses = trigger_statuses(triggers.filter(pk__in=_following(coming, run)).order_by("pk"), cluster)

    runs = Execution.objects.defer(*BULK_OF_RUN)
    alike = runs.filter(kind=Execution.Kind.CHAINED, repeats_id=None, scheduled_time=run.scheduled_time)
    caused = sorted(runs.filter(pk__in=_following(alike, run)), key=lambda each: each.pk)
    upstream = run.upstream or {}
    found = runs.in_bulk(upstream.values())
    mask_summaries([*caused, *found.values()])
    return RunPipeline({key: found.get(pk, pk) for key, pk in upstream.items()}, caused, statuses)


def _following(rows: Any, run: Execution) -> list[int]:
    """The ids of those of these triggers or runs that have `run` upstream."""
    mentions = rows.alias(text=Cast("upstream", TextField())).filter(text__contains=str(run.pk))
    ids = [pk for pk, upstream in mentions.values_list("pk", "upstream") if run.pk in upstream.values()]
    return sorted(ids)[:MAX_SHOWN]
