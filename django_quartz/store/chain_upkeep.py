"""What pruning must leave of a pipeline, and what it may take."""

from datetime import datetime

from django.db.models import Exists, OuterRef, Q

from django_quartz import db
from django_quartz.jobs.outcome import Status
from django_quartz.models import Arrival, Dependency, Execution, JobDetail, Trigger
from django_quartz.models.querysets import PrimaryQuerySet
from django_quartz.models.trigger_queryset import TriggerQuerySet


def is_upstream_of_work_to_come() -> Q:
    """Whether a run waits for another job's, or a fire for its time may yet read it."""
    arrivals = Arrival.objects.filter(execution=OuterRef("pk"))
    # The arrival is for a run that has its job's former key.
    is_followed = Q(job_key__in=Dependency.objects.values("job_key")) | Q(Exists(arrivals))
    queued = _of_followers().filter(upstream__isnull=False, next_fire_time__isnull=False)
    running = Execution.objects.running().filter(upstream__isnull=False)
    is_awaited = Q(scheduled_time__in=queued.values("original_time"))
    is_awaited |= Q(scheduled_time__in=running.values("scheduled_time"))
    return is_followed & (Q(Exists(arrivals.filter(is_waiting=True))) | is_awaited)


def expired_arrivals(before: datetime) -> PrimaryQuerySet[Arrival]:
    return Arrival.objects.filter(is_waiting=True, execution__finished_at__lt=before)


def spent_chained_fires() -> TriggerQuerySet:
    """Nothing refers to one that has fired: its runs belong to the After trigger."""
    return _of_followers().filter(kind=Trigger.Kind.CHAINED, next_fire_time=None, times_fired__gt=0)


def unschedule_stranded() -> None:
    """A job that schedule() made would otherwise wait for ever, and never be pruned."""
    rows = Dependency.objects.in_force().filter(trigger__job__durable=False)
    for batch in db.batches(set(rows.values_list("trigger", flat=True))):
        followed = list(rows.filter(trigger__in=batch).values_list("trigger", "job_key", "on"))
        jobs = JobDetail.objects.with_keys({key for _, key, _ in followed}).only("group", "name")
        present = {job.key for job in jobs}
        gone = {pk for pk, key, _ in followed if key not in present}
        gone -= {pk for pk, key, on in followed if key in present and on == Status.FAILED}  # One is enough.
        # Unscheduling would cancel these too.
        busy = Trigger.objects.filter(parent__in=gone, next_fire_time__isnull=False).values("parent")
        running = Execution.objects.running_for("trigger", gone).values("trigger")
        Trigger.objects.filter(pk__in=gone).exclude(pk__in=busy).exclude(pk__in=running).unschedule()


def _of_followers() -> TriggerQuerySet:
    return Trigger.objects.filter(job__in=Dependency.objects.values("trigger__job"))
