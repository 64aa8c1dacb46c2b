"""What an operation would do to a run that is going on."""

from collections.abc import Sequence

from django.utils.translation import gettext as _

from django_quartz.health.cluster import Cluster
from django_quartz.health.runs import after_stop_request
from django_quartz.health.state import joined
from django_quartz.models import Checkpoint, Execution, Trigger
from django_quartz.store.membership import follow_ups_if_lost


class Prospects:
    """For a few runs. Each method gives sentences."""

    def __init__(self, runs: Sequence[Execution], cluster: Cluster) -> None:
        self._orphans = {run.pk for run in runs if cluster.is_orphaned(run)}
        self._follow_ups = follow_ups_if_lost(self._orphans)
        self._with_checkpoint = set(Checkpoint.objects.filter(pk__in=[run.pk for run in runs]).ids())

    def if_left(self, run: Execution) -> str:
        if run.pk not in self._orphans:
            return ""
        if run.pk not in self._follow_ups:
            return _("Once it is recorded as lost, nothing runs it again.")
        if self._follow_ups[run.pk] == Trigger.Kind.RECOVERY:
            return _("Once it is recorded as lost, it is recovered: a live node runs it again.")
        return _("Once it is recorded as lost, it is retried.")

    def if_stopped(self, run: Execution) -> str:
        backfill = _("The rest of its backfill won't run.") if run.is_of_backfill else ""
        return joined(self._own_fate_if_stopped(run), backfill)

    def _own_fate_if_stopped(self, run: Execution) -> str:
        if run.pk in self._orphans:
            unheard = _("Its node is silent and can't hear the request, so it will be recorded as lost.")
            return joined(unheard, self._forgone(run))
        if run.is_stuck:
            return _("It is stuck, so a request won't end it. Abandon it, or restart its node.")
        return joined(after_stop_request(run), _("It won't be retried."))

    def if_abandoned(self, run: Execution) -> str:
        if run.pk in self._orphans:
            return joined(_("Its node is silent, and may only be frozen or cut off."), self._forgone(run))
        if run.in_process:
            return _("Its node kills its process. Only then can its job fire again.")
        thread = _("A thread can't be killed, so its code may go on, also beside its job's next run.")
        if run.pk in self._with_checkpoint and run.overlap_lock:
            return joined(thread, _("If it has a checkpoint open, the job waits until its node ends that."))
        return thread

    def if_its_trigger_ends(self, run: Execution) -> str:
        """By unscheduling or deleting."""
        if run.pk in self._orphans:
            return joined(_("Its node is silent, so it will be recorded as lost."), self._forgone(run))
        if run.is_stuck:
            return _("It is stuck, and this won't end it. Abandon it, or restart its node.")
        return _("It goes on to its end, and won't be retried or recovered.")

    def _forgone(self, run: Execution) -> str:
        if run.pk not in self._follow_ups:
            return _("Nothing would run it again in any case.")
        if self._follow_ups[run.pk] == Trigger.Kind.RECOVERY:
            return _("This cancels its recovery: otherwise a live node would run it again.")
        return _("This cancels its retry: otherwise a live node would run it again.")
