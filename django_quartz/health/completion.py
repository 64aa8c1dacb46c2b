"""What became of triggers that have no fire to come."""

from collections.abc import Sequence
from typing import NamedTuple

from django.db.models import Case, Exists, Max, OuterRef, Q, Subquery, When
from django.utils.translation import gettext as _

from django_quartz import db
from django_quartz.health import runs
from django_quartz.health.cluster import Cluster
from django_quartz.health.state import State, joined, stamp
from django_quartz.jobs.outcome import UNSCHEDULES_JOB, UNSCHEDULES_TRIGGER, Status
from django_quartz.models import Execution, Trigger
from django_quartz.models.querysets import equal_by_index
from django_quartz.schedules import At

#: To find a trigger's last run, a database may read all of them. Beyond this many, its job's has to do.
_FEW_FIRES = 1_000


class _Past(NamedTuple):
    own_run: Execution | None = None
    jobs_run: Execution | None = None
    has_retry: bool = False


def completed_states(triggers: Sequence[Trigger], cluster: Cluster) -> dict[int, State]:
    pasts: dict[int, _Past] = {}
    for batch in db.batches(triggers):
        pasts |= _read_pasts(batch)
    return {trigger.pk: _state(trigger, pasts.get(trigger.pk, _Past()), cluster) for trigger in triggers}


def _read_pasts(triggers: Sequence[Trigger]) -> dict[int, _Past]:
    one_offs = [trigger.pk for trigger in triggers if trigger.is_one_off]
    has_started = Q(started_at__isnull=False)
    own = Execution.objects.filter(has_started | Q(trigger__in=one_offs), trigger=OuterRef("pk"))
    own_last = own.values("trigger").annotate(last=Max("pk")).values("last")
    of_job = Execution.objects.filter(has_started, equal_by_index("job_id", OuterRef("job")))
    jobs_last = of_job.order_by("-job_id", "-pk").values("pk")[:1]
    rows = Trigger.objects.filter(pk__in=[trigger.pk for trigger in triggers]).values_list(
        "pk",
        Case(When(times_fired__lte=_FEW_FIRES, then=Subquery(own_last))),
        Case(When(unscheduled=True, then=Subquery(jobs_last))),
        Exists(Trigger.objects.filter(parent=OuterRef("pk"), next_fire_time__isnull=False)),
    )
    columns = (*runs.COLUMNS, "trigger_id", "reason", "nominal_time", "finished_at")
    found = Execution.objects.only(*columns).in_bulk({pk for row in rows for pk in row[1:3] if pk})
    return {pk: _Past(found.get(own), found.get(jobs), retry) for pk, own, jobs, retry in rows}


def _state(trigger: Trigger, past: _Past, cluster: Cluster) -> State:
    for run in (past.own_run, past.jobs_run):
        if run and _has_unscheduled(run, trigger):
            sentence = _("The job's own code unscheduled it, in run #%(run)s.") % {"run": run.pk}
            return State("unscheduled_itself", sentence, is_alarming=True, execution_id=run.pk)
    run = past.own_run
    if trigger.unscheduled and not _has_had_its_fire(trigger, run):
        if trigger.is_one_off:
            return State("cancelled", _("It was unscheduled before it fired."))
        return State("unscheduled", _("It was unscheduled."))
    no_more = _("It has no more fire times.")
    if past.has_retry:
        return State("retrying", joined(no_more, _("Another attempt is to come.")))
    if run and trigger.is_one_off:
        return _outcome(run, cluster)
    if trigger.previous_fire_time and trigger.times_fired:
        fired = _("It last fired for %(time)s.") % {"time": stamp(trigger.previous_fire_time)}
        return State("complete", joined(no_more, fired))
    return State("complete", no_more)


def _has_unscheduled(run: Execution, trigger: Trigger) -> bool:
    """Whether this run's ending did, and the trigger hasn't been live since."""
    if not (trigger.unscheduled and trigger.completed_at and run.finished_at):
        return False
    if run.trigger_id == trigger.pk and trigger.completed_at <= run.finished_at:
        return UNSCHEDULES_TRIGGER in run.reason or UNSCHEDULES_JOB in run.reason
    return trigger.completed_at == run.finished_at and UNSCHEDULES_JOB in run.reason


def _has_had_its_fire(trigger: Trigger, run: Execution | None) -> bool:
    """Whether it is a one-off that has fired for its present time. It may have had another before."""
    if not (isinstance(trigger.schedule, At) and trigger.times_fired):
        return False
    if not trigger.is_regular or (run and run.nominal_time == trigger.schedule.instant):
        return True
    return bool(trigger.previous_fire_time and trigger.previous_fire_time >= trigger.schedule.instant)


def _outcome(run: Execution, cluster: Cluster) -> State:
    state = cluster.run_state(run)
    if run.status in (Status.MISSED, Status.SKIPPED, Status.VETOED):
        sentence = _("Its fire for %(time)s didn't run.") % {"time": stamp(run.scheduled_time)}
    elif run.finished_at:
        values = {"run": run.pk, "time": stamp(run.finished_at)}
        sentence = _("It has fired, and run #%(run)s ended on %(time)s.") % values
    else:
        sentence = _("It has fired, as run #%(run)s.") % {"run": run.pk}
    return state._replace(sentence=joined(sentence, state.sentence), execution_id=run.pk)
