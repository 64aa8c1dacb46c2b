"""Ends runs from a fresh look at their rows, for whoever can't go by what the claim knew."""

from collections.abc import Callable, Collection

from django_quartz import db
from django_quartz.jobs.outcome import Instruction, Status
from django_quartz.models import Checkpoint, Execution
from django_quartz.store.batch import batch_writer
from django_quartz.store.batch.writes import EndingWrite, Finished
from django_quartz.store.checkpoints import tend_checkpoints
from django_quartz.store.ending import Ending, compatible, plan_ending
from django_quartz.store.firing import read_firings


def end_runs(ids: Collection[int], ending_of: Callable[[Execution], Ending]) -> list[Finished]:
    """Ends runs from their rows as they are now.

    It passes over those that have ended, and those whose job or checkpoint another transaction holds.
    """

    def end_all() -> list[Finished]:
        ended, waiting = [], set(ids)
        while waiting:
            planned = _plan_under_locks(waiting, ending_of)
            writes = compatible(planned)
            ended += _write(writes)
            waiting = {write.id for write in planned} - {write.id for write in writes}
        return ended

    return db.transact(end_all) if ids else []


def _write(writes: list[EndingWrite]) -> list[Finished]:
    ended = batch_writer()(writes, []).ended if writes else set()
    return [write.finished() for write in writes if write.id in ended]


def _plan_under_locks(ids: Collection[int], ending_of: Callable[[Execution], Ending]) -> list[EndingWrite]:
    runs, jobs = Execution.objects.filter(pk__in=ids).running().defer("data").lock_with_jobs()
    checkpoints = Checkpoint.objects.filter(pk__in=ids).in_bulk()
    writes = []
    for run, firing in zip(runs, read_firings(runs, jobs), strict=True):
        ending = ending_of(run)._replace(checkpoint=None)
        if checkpoint := checkpoints.get(run.pk):
            changes = (checkpoint.changes or {}) | (ending.data_changes or {})
            ending = ending._replace(checkpoint=checkpoint.number, data_changes=changes)
        writes.append(plan_ending(firing, ending))
    return writes


def abandon_runs(ids: Collection[int]) -> list[int]:
    """Ends runs whose code goes on, without waiting for it. Returns the ids of those that it ended."""
    runs = list(Execution.objects.filter(pk__in=ids).running().defer("data").locked())
    with_checkpoint = set(Checkpoint.objects.filter(pk__in=ids).ids())
    writes = []
    for run, firing in zip(runs, read_firings(runs, {}), strict=True):
        fate = "Its node kills its process." if run.in_process else "Its code may still be running."
        instruction = Instruction(Status.ABANDONED, f"Given up on. {fate}")
        write = plan_ending(firing, Ending.from_outside(run, instruction)._replace(checkpoint=None))
        if run.pk in with_checkpoint:
            # An open checkpoint may yet commit with its work, and the job's next run must know of it.
            write.execution.update(overlap_lock=run.overlap_lock, published=run.published)
        writes.append(write)
    ended = [run.id for run in _write(writes)]
    tend_checkpoints(ended)
    return ended
