"""What came before a run, and what came or will come after it."""

from typing import NamedTuple

from django_quartz.admin.lists import BULK_OF_RUN, BULK_OF_TRIGGER_WITH_JOB
from django_quartz.health import Cluster, TriggerStatus, trigger_statuses
from django_quartz.models import Execution
from django_quartz.models.fire_history import REPEATS
from django_quartz.models.masked_runs import mask_summaries
from django_quartz.models.repeats import repeats_of

MAX_AFTER = 20


class Attempts(NamedTuple):
    before: Execution | None
    after: list[Execution]
    #: Those still to come, and those that were cancelled.
    unfired: list[TriggerStatus]

    @property
    def are_settled(self) -> bool:
        is_coming = any(status.trigger.next_fire_time for status in self.unfired)
        return not is_coming and all(run.status != Execution.Status.RUNNING for run in self.after)


def attempts_around(run: Execution, cluster: Cluster) -> Attempts:
    # The triggers first: one that fires meanwhile is then shown twice, and not missed.
    unfired = repeats_of([run]).filter(times_fired=0).select_related("job").defer(*BULK_OF_TRIGGER_WITH_JOB)
    statuses = trigger_statuses(unfired.order_by("-pk")[:MAX_AFTER], cluster)
    runs = Execution.objects.defer(*BULK_OF_RUN)
    after = sorted(runs.filter(kind__in=REPEATS, repeats_id=run.pk), key=lambda each: each.pk)
    before = runs.filter(pk=run.repeats_id).first() if run.repeats_id else None
    mask_summaries([before, *after[-MAX_AFTER:]])
    return Attempts(before, after[-MAX_AFTER:], statuses[::-1])
