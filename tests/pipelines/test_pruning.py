from datetime import timedelta

from django_quartz import After, job, schedule
from django_quartz.models import Arrival, Dependency, Execution, JobDetail, Trigger
from django_quartz.store.prune import prune
from tests.pipelines.steps import last_run, make_step, step, story
from tests.support import START


def prune_before(scheduler, days=30):
    list(prune(scheduler.now - timedelta(days=days)))


def kept(name):
    return Execution.objects.filter(job_key=f"etl.{name}").count()


def test_a_run_stays_until_its_followers_retries_are_over(scheduler):
    make_step("a", "0 * * * *", keep_successes=1)
    make_step("b", after="a", retries=1, retry_delay=3 * 3600, data={"failing_attempts": 1})
    runs = scheduler.advance(hours=2) + scheduler.advance(hours=2)
    retries = [run for run in runs if run.attempt == 2]
    assert [run.result["from"] for run in retries] == [{"etl.a": runs[0].pk}, {"etl.a": runs[2].pk}]
    assert kept("a") == 3


def test_a_success_stays_while_it_waits_for_another_job_but_not_beyond_the_history(scheduler):
    first = make_step("a", "0 * * * *", keep_successes=1)
    make_step("b", START, data={"failing_attempts": 1}, retries=1, retry_delay=3.5 * 3600)
    make_step("c", after="ab")
    scheduler.advance(hours=3)
    assert story(scheduler.advance(minutes=30)) == "b c"
    assert set(last_run("c").result["from"]) == {"etl.a", "etl.b"}

    first.pause()
    scheduler.jump(days=31)
    prune_before(scheduler)
    assert (Execution.objects.count(), Arrival.objects.count()) == (0, 0)


def test_a_success_that_waits_stays_when_its_job_is_renamed(scheduler):
    make_step("a", "0 * * * *", keep_successes=1)
    make_step("b", START, data={"failing_attempts": 1}, retries=1, retry_delay=3.5 * 3600)
    make_step("c", after="ab")
    scheduler.run_due()
    JobDetail.objects.filter(name="a").update(name="z")
    scheduler.advance(hours=3)
    assert story(scheduler.advance(minutes=30)) == "b c"
    assert set(last_run("c").result["from"]) == {"etl.a", "etl.b"}


def test_a_one_off_that_awaits_a_failure_stays_until_its_last_job_has_gone(scheduler):
    jobs = make_step("a"), make_step("b")
    trigger = schedule(step, After("etl.a", "etl.b", on="failed"))
    for its_job, state in zip(jobs, ["waiting", "complete"], strict=True):
        its_job.delete()
        prune_before(scheduler)
        trigger.refresh_from_db()
        assert trigger.state == state


def test_a_rerun_is_told_that_the_run_before_it_has_been_pruned(scheduler):
    @job
    def load(context):
        return context.upstream["etl.a"].status

    make_step("a", START)
    schedule(load, After("etl.a"))
    first, second = scheduler.run_due()
    Execution.objects.filter(pk=first.pk).delete()
    second.run_again()
    assert f"Run #{first.pk} of etl.a is no longer in the history" in scheduler.run_due()[0].reason


def test_chained_fires_go_once_they_have_fired(scheduler):
    make_step("a", "0 * * * *"), make_step("b", after="a")
    scheduler.advance(hours=3)
    prune_before(scheduler)
    assert (Trigger.objects.count(), kept("b")) == (2, 4)


def test_a_chain_of_one_offs_is_pruned_in_the_end(scheduler):
    schedule(step, START, group="etl", name="a")
    schedule(step, After("etl.a"), group="etl", name="b")
    make_step("durable", after="a")
    assert story(scheduler.run_due()) == "a b durable"
    for _ in range(2):
        scheduler.jump(days=31)
        prune_before(scheduler)
    assert [job.name for job in JobDetail.objects.all()] == ["durable"]
    assert Dependency.objects.get().trigger.state == "waiting"
