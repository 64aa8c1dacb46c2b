"""Fires the After triggers that follow a run, in the transaction that ends it."""

from collections.abc import Collection

from django_quartz import db
from django_quartz.jobs.outcome import Status
from django_quartz.models import Arrival, Dependency, Execution, JobDetail, Trigger
from django_quartz.models.arrival import outdated
from django_quartz.models.edit_history import update_history
from django_quartz.models.repeats import repeat_of
from django_quartz.store.batch.writes import EndingWrite
from django_quartz.store.firing import Firing


class Followers:
    """What follows the jobs with these keys. Its job's lock has a trigger hear of one ending at a time."""

    def __init__(self, job_keys: Collection[str]) -> None:
        rows = Dependency.objects.in_force().filter(job_key__in=job_keys).order_by("pk")
        job_ids = set(rows.values_list("trigger__job", flat=True))
        free = set(JobDetail.objects.filter(pk__in=job_ids).locked(skip_locked=True).ids())
        columns = "given_key", "job_key", "on", "trigger__job"
        self._dependencies = list(rows.select_related("trigger").only(*columns)) if job_ids else []
        #: The keys whose runs can't end yet, since another transaction holds a job that follows them.
        self.held = {each.job_key for each in self._dependencies if each.trigger.job_id not in free}

    def hear_of(self, write: EndingWrite) -> None:
        firing = write.firing
        if firing.job_id is None:
            return
        outcome = firing.job_key, write.outcome_of_fire
        heeding = [each for each in self._dependencies if (each.job_key, each.on) == outcome]
        # Read only now, since an ending in the same batch may have unscheduled one.
        rows = Trigger.objects.live().select_related("job").defer("job__data", "job__definition")
        triggers = rows.in_bulk({each.trigger_id for each in heeding})
        heeding = [each for each in heeding if _has_started(triggers.get(each.trigger_id))]
        # All first: that one follower is about to run again bears on whether another may.
        for dependency in heeding:
            if dependency.on == Status.SUCCEEDED:
                _note_arrival(dependency, firing)
        for trigger_id in dict.fromkeys(each.trigger_id for each in heeding):
            trigger = triggers[trigger_id]
            if write.outcome_of_fire == Status.FAILED:
                # After a rename, several of its keys may mean this job.
                keys = [each.given_key for each in heeding if each.trigger_id == trigger_id]
                _fire(trigger, firing, dict.fromkeys(keys, firing.execution_id))
            elif upstream := _take_arrivals(trigger, firing):
                _fire(trigger, firing, upstream)


def _has_started(trigger: Trigger | None) -> bool:
    return trigger is not None and not trigger.job.retired and trigger.start_at <= db.now()


def _note_arrival(dependency: Dependency, firing: Firing) -> None:
    key = {"dependency": dependency, "scheduled_time": firing.scheduled_time}
    if not Arrival.objects.filter(**key).update(execution=firing.execution_id, is_waiting=True):
        Arrival.objects.create(**key, execution_id=firing.execution_id)


def _take_arrivals(trigger: Trigger, firing: Firing) -> dict[str, int] | None:
    """The ids of the upstream runs by their keys, if every job has succeeded for this time."""
    dependencies = trigger.dependencies.ids()
    rows = Arrival.objects.filter(dependency__in=dependencies, scheduled_time=firing.scheduled_time)
    arrivals = list(rows.select_related("dependency"))
    if len(arrivals) < len(dependencies) or (len(arrivals) > 1 and outdated(arrivals)):
        return None
    rows.update(is_waiting=False)
    return {arrival.dependency.given_key: arrival.execution_id for arrival in arrivals}


def _fire(trigger: Trigger, cause: Firing, upstream: dict[str, int]) -> None:
    now = db.now()
    if trigger.paused_since:
        _record_dropped(trigger, cause, upstream)
        return
    chained = repeat_of(
        cause,
        at=now,
        now=now,
        job=trigger.job,
        kind=Trigger.Kind.CHAINED,
        name=f"after-{cause.execution_id}-for-{trigger.pk}",
        data=trigger.data,
        upstream=upstream,
        parent=trigger,
        priority=trigger.priority,
        jitter=trigger.jitter,
    )
    chained.store(now)
    trigger.previous_fire_time, trigger.times_fired = cause.scheduled_time, trigger.times_fired + 1
    trigger.store(now)


def _record_dropped(trigger: Trigger, cause: Firing, upstream: dict[str, int]) -> None:
    whose = "its trigger" if trigger.paused else "its job"
    trigger.discarded = Execution(
        kind=Execution.Kind.CHAINED,
        status=Status.SKIPPED,
        reason=f"It was to follow run #{cause.execution_id}, but {whose} was paused.",
        scheduled_time=cause.scheduled_time,
        previous_fire_time=cause.previous_fire_time,
        finished_at=db.now(),
        upstream=upstream,
    )
    update_history([trigger])
