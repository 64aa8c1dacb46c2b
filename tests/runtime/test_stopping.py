import asyncio
import threading

import pytest
from asgiref.sync import sync_to_async

from django_quartz import Every, Job, JobExecutionError, job, schedule
from django_quartz.models import Execution, JobDetail, Trigger
from tests.runtime.anywhere import everywhere
from tests.support import START, at, make_job, statuses, wait_until


def stop_own_job():
    JobDetail.objects.get(group="DEFAULT").stop()


def wait_for_the_request(context):
    """Without looking. A ManualScheduler finds out when it is asked, and a node within a poll."""
    stop = context._control._stop
    wait_until(lambda: stop.cause or context._control.is_in_test)


@everywhere
@pytest.mark.parametrize("look", ["is_stopped", "raise_if_stopped", "sleep"])
def test_a_run_that_was_told_is_stopped_and_its_job_paused(run, look):
    def obedient(context):
        stop_own_job()
        wait_for_the_request(context)
        getattr(context, look)(*[3600] if look == "sleep" else [])

    execution = run(obedient, retries=3)
    assert (execution.status, execution.error, execution.job.paused) == ("stopped", "", True)
    assert not Trigger.objects.filter(kind="retry").exists()


@everywhere
def test_a_run_that_never_looked_has_succeeded(run):
    def busy(context):
        stop_own_job()
        wait_for_the_request(context)

    assert run(busy).status == "succeeded"


@everywhere
def test_a_stop_passes_through_except_exception(run):
    def catches_everything(context):
        stop_own_job()
        context.sleep(3600)
        try:
            context.raise_if_stopped()
        except Exception:
            return "went on"

    execution = run(catches_everything)
    assert (execution.status, execution.result) == ("stopped", None)


class Download(Job):
    def __init__(self):
        self.closed = threading.Event()

    def execute(self, context):
        stop_own_job()
        context.sleep(3600)
        if self.closed.wait(30):
            raise OSError("closed")

    def stop(self):
        self.closed.set()


@everywhere
def test_stop_is_called_and_an_error_that_it_causes_is_kept(run):
    execution = run(stop_own_job, target=Download)
    assert execution.status == "stopped"
    assert "OSError: closed" in execution.error


@everywhere
def test_an_async_job_awaits_its_pause_while_its_other_tasks_go_on(run):
    async def pauses(context):
        async def meanwhile():
            await sync_to_async(stop_own_job)()

        await context.asleep(0.001)
        await asyncio.gather(meanwhile(), context.asleep(3600))

    assert run(pauses).status == "stopped"


@everywhere
def test_a_timeout_ends_a_pause(run):
    async def pauses(context):
        await context.asleep(3600)

    assert run(pauses, timeout=0.2).status == "timed_out"


def test_stopping_one_execution_leaves_the_schedule_going(scheduler):
    @job
    def stops_first_run(context):
        if context.scheduled_time == START:
            execution = Execution.objects.get(pk=context.execution_id)
            assert (execution.stop(), execution.stop_pending) == (True, True)
        context.raise_if_stopped()

    schedule(stops_first_run, Every(seconds=1))
    runs = scheduler.advance(seconds=1)
    assert statuses(runs) == ["stopped", "succeeded"]
    assert (runs[1].stop(), runs[1].abandon()) == (False, False)


def test_a_stop_cancels_run_nows_and_retries(scheduler):
    @job(retries=1)
    def fails():
        raise RuntimeError

    detail = make_job(fails)
    detail.add_trigger(Every(days=1))
    scheduler.run_due()
    detail.run_now()
    assert detail.stop() == 0
    detail.resume()
    assert scheduler.advance(hours=1) == []
    assert detail.triggers.regular().get().next_fire_time == at(days=1)


@everywhere
def test_a_stop_ends_refiring(run):
    def refires(context):
        if context.refire_count == 2:
            stop_own_job()
            wait_for_the_request(context)
        raise JobExecutionError(refire_immediately=True)

    execution = run(refires)
    assert (execution.status, execution.refire_count) == ("stopped", 2)


def test_a_timeout_stops_the_run_is_logged_and_counts_as_a_failure(scheduler, caplog):
    @job(timeout=5, retries=1)
    def slow(context):
        context.sleep(60)
        context.raise_if_stopped()

    schedule(slow, START)
    runs = scheduler.advance(hours=1)
    assert [(run.status, run.duration.total_seconds()) for run in runs] == [("timed_out", 5)] * 2
    assert "in slow" in runs[0].error
    assert [record.levelname for record in caplog.records if record.name == "django.quartz"] == ["ERROR"] * 2
