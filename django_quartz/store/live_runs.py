"""What a node reads and writes about its runs while they last."""

from collections.abc import Collection
from typing import Any

from django_quartz import db
from django_quartz.jobs.outcome import StopCause
from django_quartz.models import Execution, JobDetail
from django_quartz.store.firing import Firing, read_firings


def stop_causes(node_ids: Collection[int | None]) -> dict[int, str]:
    """The runs that these nodes hold, each with why it should stop, or ""."""
    return dict(Execution.objects.running().filter(node_id__in=node_ids).values_list("pk", "stop_cause"))


def report(
    execution_id: int, log: str, progress: dict[str, Any] | None, cause: StopCause | None, stack: str
) -> bool:
    """Stores a run's log and progress, the node's own stop request, and any stack. False if locked."""
    run = Execution.objects.filter(pk=execution_id).running()
    with db.transaction():
        if not run.locked(skip_locked=True).ids():
            return False
        if cause:
            run.filter(stop_cause="").update(stop_cause=cause, stop_requested_at=db.now())
        if stack:
            run.filter(stuck_at=None).update(stuck_at=db.now(), error=stack)
        run.update(log=log, progress=progress)
    return True


def reload_firings(ids: Collection[int]) -> list[Firing]:
    """Claims that committed without their node hearing of it."""
    runs = list(Execution.objects.filter(pk__in=ids).running().defer("data"))
    return read_firings(runs, JobDetail.objects.in_bulk({run.job_id for run in runs if run.job_id}))
