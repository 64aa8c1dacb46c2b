from django_quartz import Every, job, schedule
from django_quartz.models import Execution, JobDetail, Trigger
from django_quartz.store.prune import prune
from django_quartz.testing import ManualScheduler
from tests.support import START, at, make_job, nothing


def names(model):
    return sorted(model.objects.values_list("name", flat=True))


def test_it_removes_what_is_old_and_over(scheduler):
    schedule(nothing, START, name="old")
    schedule(nothing, at(days=20), name="recent")
    schedule(nothing, at(days=90), name="future")
    make_job(name="durable").add_trigger(START, name="spent")
    schedule(nothing, at(days=90), name="orphan").delete()
    scheduler.advance(days=40)
    list(prune(at(days=10)))
    assert names(JobDetail) == ["durable", "future", "recent"]
    assert names(Trigger) == ["future", "recent"]
    assert [run.job_key for run in Execution.objects.all()] == ["DEFAULT.recent"]


def test_a_pruned_one_off_does_not_run_again(scheduler):
    schedule(nothing, START, name="r")
    scheduler.advance(days=31)
    list(prune(at(days=1)))
    schedule(nothing, START, name="r", replace=True)
    assert [run.status for run in scheduler.run_due()] == ["missed"]


def test_it_spares_a_paused_retry_and_a_running_job(scheduler):
    @job(retries=1)
    def fails():
        raise RuntimeError

    @job
    def prunes_meanwhile(context):
        list(prune(at(days=100)))
        return [names(JobDetail), Execution.objects.count()]

    trigger = schedule(fails, START, name="retried")
    scheduler.run_due()
    trigger.pause()
    schedule(prunes_meanwhile, START, name="running")
    assert [run.result for run in scheduler.run_due()] == [[["retried", "running"], 1]]
    trigger.resume()
    assert [run.attempt for run in scheduler.advance(hours=1)] == [2]


def test_it_never_removes_what_is_declared(db, settings):
    settings.QUARTZ = {"JOBS": {"d": {"target": "tests.support.nothing", "when": START}}}
    with ManualScheduler(START, declared=["d"]) as scheduler:
        JobDetail.objects.get().run_now()
        scheduler.run_due()
        list(prune(at(days=100)))
    assert (names(JobDetail), names(Trigger)) == (["d"], ["d"])


def test_it_works_in_batches(scheduler):
    trigger = schedule(nothing, Every(days=1))
    Execution.objects.bulk_create(
        Execution(trigger=trigger, status="succeeded", scheduled_time=START, finished_at=START)
        for _ in range(1200)
    )
    assert list(prune(at(days=1))) == [500, 500, 200]
