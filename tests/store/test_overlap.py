import pytest

from django_quartz import Every, job, schedule
from django_quartz.models import Execution, Trigger
from django_quartz.testing import ManualScheduler
from tests.support import START, at, make_job, statuses


@job
def seven_seconds(context):
    context.sleep(7)


def test_skip_records_each_fire_that_fell_inside_a_run(scheduler):
    schedule(seven_seconds, Every(seconds=2), overlap="skip")
    runs = scheduler.advance(seconds=15)
    assert statuses(runs) == ["succeeded", "skipped", "skipped", "skipped"] * 2
    assert [run.scheduled_time for run in runs] == [at(seconds=second) for second in range(0, 16, 2)]
    assert runs[1].reason == f"Fell due during run #{runs[0].pk} of this job."
    assert Trigger.objects.get().times_fired == 2


def test_wait_runs_every_fire_late(scheduler):
    schedule(seven_seconds, Every(seconds=2, repeat=2))
    assert [run.started_at for run in scheduler.advance(minutes=1)] == [START, at(seconds=7), at(seconds=14)]


@pytest.mark.parametrize(
    ("overlap", "state", "meanwhile", "in_all"),
    [
        ("wait", "blocked", [], ["succeeded", "succeeded"]),
        ("skip", "blocked", ["skipped"], ["succeeded", "skipped"]),
        ("allow", "waiting", ["succeeded"], ["succeeded", "succeeded"]),
    ],
)
def test_another_node_honours_a_running_job(scheduler, overlap, state, meanwhile, in_all):
    seen = []

    @job(overlap=overlap)
    def first_run_lasts(context):
        if context.trigger_key.endswith("first"):
            seen.append(Trigger.objects.get(name="second").state)
            with ManualScheduler(START) as other:
                seen.append(statuses(other.advance(seconds=2)))

    detail = make_job(first_run_lasts)
    detail.add_trigger(START, name="first")
    detail.add_trigger(at(seconds=1), name="second")
    scheduler.advance(seconds=5)
    assert seen == [state, meanwhile]
    assert statuses(Execution.objects.order_by("pk")) == in_all


def test_skip_leaves_alone_the_fires_that_were_only_late(scheduler):
    @job(overlap="skip")
    def quick(): ...

    schedule(quick, Every(seconds=10))
    scheduler.jump(seconds=25)
    assert statuses(scheduler.run_due()) == ["succeeded"] * 3


def test_a_retry_is_never_skipped(scheduler):
    @job(overlap="skip", retries=1, retry_delay=3)
    def flaky(context):
        if context.data["fail"] and context.attempt == 1:
            raise RuntimeError
        context.sleep(7)

    detail = make_job(flaky)
    detail.add_trigger(START, data={"fail": True})
    detail.add_trigger(at(seconds=1), data={"fail": False})
    runs = scheduler.advance(minutes=1)
    assert [(run.status, run.attempt) for run in runs] == [("failed", 1), ("succeeded", 1), ("succeeded", 2)]


def test_fires_inside_a_long_run_are_skipped_and_not_missed(scheduler):
    schedule(job(lambda context: context.sleep(210)), Every(minutes=1, repeat=3), overlap="skip")
    assert statuses(scheduler.advance(hours=1)) == ["succeeded", "skipped", "skipped", "skipped"]
