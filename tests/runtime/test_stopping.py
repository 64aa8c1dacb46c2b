import pytest

from django_quartz import Every, Job, JobExecutionError, job, schedule
from django_quartz.models import Execution, JobDetail
from tests.support import START, at, make_job, statuses


def stop_own_job():
    JobDetail.objects.get().stop()


@pytest.mark.parametrize(
    "look",
    [
        lambda context: context.is_stopped(),
        lambda context: context.raise_if_stopped(),
        lambda context: context.sleep(3600),
    ],
)
def test_a_run_that_was_told_is_stopped_and_its_job_paused(scheduler, look):
    @job(retries=3)
    def obedient(context):
        stop_own_job()
        look(context)

    schedule(obedient, Every(seconds=1))
    [run] = scheduler.advance(minutes=5)
    assert (run.status, run.error, run.finished_at, run.job.paused) == ("stopped", "", START, True)


def test_a_run_that_never_looked_has_succeeded(scheduler):
    schedule(job(lambda: stop_own_job()), Every(seconds=1))
    assert statuses(scheduler.advance(minutes=5)) == ["succeeded"]


def test_a_stop_passes_through_except_exception(scheduler):
    @job
    def catches_everything(context):
        stop_own_job()
        try:
            context.raise_if_stopped()
        except Exception:
            return "went on"

    schedule(catches_everything, START)
    assert [(run.status, run.result) for run in scheduler.run_due()] == [("stopped", None)]


def test_stop_is_called_and_an_error_that_it_causes_is_kept(scheduler):
    class Download(Job):
        is_open = True

        def execute(self, context):
            stop_own_job()
            context.sleep(1)
            assert self.is_open, "closed"

        def stop(self):
            self.is_open = False

    schedule(Download, START)
    [run] = scheduler.run_due()
    assert run.status == "stopped"
    assert "closed" in run.error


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


def test_a_stop_ends_refiring(scheduler):
    @job
    def refires(context):
        if context.refire_count == 2:
            stop_own_job()
        raise JobExecutionError(refire_immediately=True)

    schedule(refires, START)
    assert [(run.status, run.refire_count) for run in scheduler.run_due()] == [("stopped", 2)]


def test_a_timeout_stops_the_run_is_logged_and_counts_as_a_failure(scheduler, caplog):
    @job(timeout=5, retries=1)
    def slow(context):
        context.sleep(60)
        context.raise_if_stopped()

    schedule(slow, START)
    runs = scheduler.advance(hours=1)
    assert [(run.status, run.duration.total_seconds()) for run in runs] == [("timed_out", 5)] * 2
    assert "in slow" in runs[0].error
    assert [record.levelname for record in caplog.records] == ["ERROR"] * 2
