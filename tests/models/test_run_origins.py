"""What an execution records of why and when it ran."""

from datetime import timedelta

import pytest

from django_quartz import Every, job
from django_quartz.models import Execution, Trigger
from tests.support import at, make_job


@job(retries=1, retry_delay=60)
def fail(context):
    raise RuntimeError


def test_each_run_knows_its_kind_the_run_before_and_its_own_lateness_without_its_trigger(scheduler):
    make_job(fail).run_now()
    scheduler.jump(seconds=3)
    [first] = scheduler.run_due()
    scheduler.jump(
        seconds=Trigger.objects.get(kind="retry").due_at.timestamp() - scheduler.now.timestamp() + 5
    )
    [retry] = scheduler.run_due()
    scheduler.jump(days=2)
    first.run_again()
    scheduler.jump(seconds=7)
    scheduler.run_due()
    Trigger.objects.all().delete()

    runs = Execution.objects.order_by("pk")
    assert [(run.kind, run.repeats_id, round(run.lateness.total_seconds())) for run in runs] == [
        ("run_now", None, 3),
        ("retry", first.pk, 5),
        ("rerun", first.pk, 7),
    ]
    assert retry.scheduled_time == first.scheduled_time


def test_a_trigger_that_is_only_named_like_a_retry_repeats_nothing(scheduler):
    make_job().add_trigger(Every(hours=1), name="retry-of-1")

    assert [(run.kind, run.repeats_id) for run in scheduler.run_due()] == [("regular", None)]


def test_jitter_is_no_lateness(scheduler):
    make_job().add_trigger(at(minutes=1), jitter=600)

    assert [run.lateness for run in scheduler.advance(hours=1)] == [timedelta(0)]


@pytest.mark.parametrize(("policy", "minutes"), [("fire_once", [None, 10]), ("fire_all", [130, 70, 10])])
def test_after_a_misfire_each_run_is_late_for_its_own_fire(scheduler, policy, minutes):
    make_job().add_trigger(Every(hours=1), misfire=policy)
    scheduler.jump(minutes=130)

    assert [run.lateness and run.lateness.total_seconds() / 60 for run in scheduler.run_due()] == minutes


def test_the_jobs_own_data_is_kept_apart_from_what_overrode_it(scheduler):
    make_job(data={"size": 1, "unit": "kg"}).run_now({"size": 2, "note": "rush"})

    [run] = scheduler.run_due()

    assert run.data == {"size": 2, "unit": "kg", "note": "rush"}
    assert run.job_data == {"size": 1, "unit": "kg"}
