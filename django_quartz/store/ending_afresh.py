"""Ends runs from a fresh look at their rows, for whoever can't go by what the claim knew."""

from collections.abc import Callable, Collection
from datetime import datetime

from django_quartz import db
from django_quartz.jobs.outcome import Instruction, Status
from django_quartz.models import Checkpoint, Execution, JobDetail, Trigger
from django_quartz.store.batch import batch_writer
from django_quartz.store.batch.writes import EndingWrite, Finished
from django_quartz.store.chain import Followers
from django_quartz.store.checkpoints import tend_checkpoints
from django_quartz.store.ending import Ending, compatible, plan_ending
from django_quartz.store.firing import read_firings


def end_runs(ids: Collection[int], ending_of: Callable[[Execution], Ending]) -> list[Finished]:
    """Ends runs from their rows as they are now.

    It passes over those that have ended, and those whose job, checkpoint or follower is locked.
    """

    def end_all() -> list[Finished]:
        ended, waiting = [], set(ids)
        while waiting:
            planned = _plan_under_locks(waiting, ending_of)
            followers = Followers({write.firing.job_key for write in planned})
            planned = [write for write in planned if write.firing.job_key not in followers.held]
            writes = compatible(planned)
            for write in _write(writes):
                followers.hear_of(write)
                ended.append(write.finished())
            waiting = {write.id for write in planned} - {write.id for write in writes}
        return ended

    return db.transact(end_all) if ids else []


def _write(writes: list[EndingWrite]) -> list[EndingWrite]:
    """Returns those that held."""
    writes = [write._replace(is_followed_up=True) for write in writes]
    ended = batch_writer()(writes, []).ended if writes else set()
    held = [write for write in writes if write.id in ended]
    for write in held:
        if write.firing.is_serial:
            _move_serial_trigger(write)
    return held


def _move_serial_trigger(write: EndingWrite) -> None:
    assert write.firing.origin is not None
    trigger = Trigger.objects.filter(pk=write.firing.origin.id)
    # Abandoning waits for no lock, which the run itself may hold. Then the trigger keeps the time it has.
    job_ids = list(trigger.values_list("job", flat=True))
    if not JobDetail.objects.filter(pk__in=job_ids).locked(skip_locked=True).ids():
        return
    retries = Trigger.objects.filter(job=job_ids[0], name=write.retry["name"]).ids() if write.retry else []

    def move(trigger: Trigger, now: datetime) -> None:
        if trigger.counted_from:  # Not its retry.
            trigger.retry_id = retries[0] if retries else None
            trigger.follow_ending(write.noticed_at, now)

    trigger.change_each(move)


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
