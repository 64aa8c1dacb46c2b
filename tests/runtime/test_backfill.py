"""How a backfill's fires run beside everything else."""

from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from itertools import pairwise
from threading import Barrier

import pytest
from django.db import connections
from django.utils import timezone

from django_quartz import After, Scheduler, job
from django_quartz.declared.sync import sync
from django_quartz.health import Cluster
from django_quartz.models import Alert, Execution, Trigger
from django_quartz.store.claim.due import read_due
from django_quartz.testing import ManualScheduler
from tests.models.test_backfill import NIGHTLY, night, times
from tests.store.by_hand import HandNode
from tests.support import START, at, declarations, ended, make_job, statuses


def its_backfill():
    return Trigger.objects.get(kind="backfill")


@job
def takes_ten_minutes(context):
    if context.scheduled_time < START:
        context.sleep(600)


@job(retries=1, retry_delay=60, overlap="allow")
def fails_on_day_one(context):
    assert context.scheduled_time != night(1)


def test_a_day_waits_for_the_retries_of_the_day_before_and_outlasts_its_failure(scheduler):
    make_job(fails_on_day_one).add_trigger(NIGHTLY).backfill(night(1), night(2))
    runs = scheduler.advance(hours=1)
    assert [(run.scheduled_time, run.kind, run.status, run.started_at) for run in runs] == [
        (night(1), "backfill", "failed", START),
        (night(1), "retry", "failed", at(minutes=1)),
        (night(2), "backfill", "succeeded", at(minutes=1)),
    ]


def test_cancelling_a_retry_lets_the_next_day_run(scheduler):
    make_job(fails_on_day_one).add_trigger(NIGHTLY).backfill(night(1), night(2))
    scheduler.run_due()
    Trigger.objects.get(kind="retry").unschedule()
    assert times(scheduler.run_due()) == [night(2)]


@pytest.mark.parametrize("last", [1, 3], ids=["on its last fire", "with fires to come"])
def test_a_second_call_joins_the_backfill_that_is_under_way(scheduler, last):
    trigger = make_job(fails_on_day_one).add_trigger(NIGHTLY)
    trigger.backfill(night(1), night(last))
    scheduler.run_due()
    assert trigger.backfill(night(0), night(4)) == 5 - last
    assert scheduler.run_due() == []
    assert times(scheduler.advance(hours=1)) == [night(1), night(0), night(2), night(3), night(4)]
    assert its_backfill().state == "complete"


def test_it_goes_on_after_a_restart_however_late_and_never_misfires(db):
    with ManualScheduler(now=START) as first:
        detail = make_job(fails_on_day_one)
        detail.add_trigger("0 2 1-3 1 *", misfire="skip").backfill(night(1), night(3))
        first.run_due()
    with ManualScheduler(now=at(days=40)) as second:
        runs = second.run_due()
    assert (times(runs), statuses(runs)[1:]) == ([night(1), night(2), night(3)], ["succeeded"] * 2)


def test_it_flows_down_a_chain(scheduler):
    trigger = make_job(name="extract").add_trigger(NIGHTLY)
    load = make_job(name="load")
    load.add_trigger(After("DEFAULT.extract"))
    trigger.backfill(night(1), night(2))
    scheduler.run_due()
    assert times(load.executions.order_by("pk")) == [night(1), night(2)]


@pytest.mark.parametrize("overlap", ["wait", "skip", "allow"])
@pytest.mark.parametrize("misfire", ["skip", "fire_once"])
def test_regular_fires_that_fall_inside_its_run_all_go_before_its_next(scheduler, overlap, misfire):
    detail = make_job(takes_ten_minutes, overlap=overlap)
    trigger = detail.add_trigger("0 1/4 * * * ?", misfire=misfire)
    trigger.backfill(at(minutes=-7), START)
    runs = scheduler.advance(minutes=20)
    assert [(time - START) / timedelta(minutes=1) for time in times(runs)] == [-7, 1, 5, 9, -3, 13, 17]
    assert set(statuses(runs)) == {"succeeded"}


def test_a_regular_fire_is_not_skipped_for_the_retry_of_a_backfill(scheduler):
    @job(overlap="skip", retries=1, retry_delay=0)
    def slow_retry(context):
        assert context.scheduled_time > START or context.attempt == 2
        context.sleep(600 * (context.attempt - 1))

    make_job(slow_retry).add_trigger("5 * * * *", misfire="skip").backfill(at(hours=-1), START)
    assert statuses(scheduler.advance(minutes=30)) == ["failed", "succeeded", "succeeded"]


@pytest.mark.parametrize("downtime_first", [True, False])
def test_a_fire_that_downtime_has_made_late_is_still_a_misfire(scheduler, downtime_first):
    trigger = make_job(takes_ten_minutes).add_trigger("5 * * * *", misfire="skip")
    trigger.backfill(at(hours=-1), START)
    if downtime_first:
        scheduler.jump(minutes=20)
        runs = scheduler.advance(minutes=20)
    else:
        runs = scheduler.run_due()
        scheduler.jump(minutes=20)
        runs += scheduler.run_due()
    assert statuses(runs) == ["succeeded", "missed"]


@pytest.mark.parametrize(
    ("rerun", "expected"), [("succeeds", "skipped"), ("waits", "skipped"), ("fails", "succeeded")]
)
def test_a_time_that_is_run_again_while_it_waits_does_not_run_twice(scheduler, rerun, expected):
    verdicts = [False, False, rerun == "succeeds"]

    @job
    def judged(context):
        assert context.scheduled_time != night(5) or not verdicts or verdicts.pop(0)

    trigger = make_job(judged).add_trigger(NIGHTLY)
    [failed] = scheduler.advance(days=1)
    failed.run_again()
    scheduler.run_due()
    trigger.backfill(night(4), night(5))
    its_backfill().pause()
    again = failed.run_again()
    if rerun == "waits":
        again.pause()
    scheduler.run_due()
    its_backfill().resume()
    assert statuses(scheduler.run_due()) == ["succeeded", expected]
    assert its_backfill().state == "complete"


def test_again_repeats_a_time_whose_rerun_succeeded_before_the_call(scheduler):
    trigger = make_job().add_trigger(NIGHTLY)
    scheduler.advance(days=1)[0].run_again()
    scheduler.run_due()
    trigger.backfill(night(5), night(5), again=True)
    assert statuses(scheduler.run_due()) == ["succeeded"]


def test_only_its_own_pause_holds_it_back(scheduler):
    trigger = make_job(paused=True).add_trigger(NIGHTLY)
    trigger.pause()
    trigger.backfill(night(1), night(2))
    its_backfill().pause()
    assert scheduler.advance(days=1) == []
    its_backfill().resume()
    assert times(scheduler.run_due()) == [night(1), night(2)]


@pytest.mark.parametrize(
    "cancel",
    [
        lambda trigger: trigger.job.stop(),
        lambda trigger: trigger.job.unschedule(),
        lambda trigger: trigger.job.delete(),
        lambda trigger: trigger.unschedule(),
        lambda trigger: trigger.delete(),
        lambda trigger: trigger.job.triggers.regular().delete(),
        lambda trigger: its_backfill().unschedule(),
    ],
    ids=["stop", "unschedule job", "delete job", "unschedule", "delete", "delete many", "unschedule itself"],
)
def test_cancelling_ends_its_fires_and_its_retry(scheduler, cancel):
    trigger = make_job(fails_on_day_one).add_trigger(NIGHTLY)
    trigger.backfill(night(1), night(3))
    scheduler.run_due()
    cancel(trigger)
    assert scheduler.advance(hours=1) == []
    assert not Trigger.objects.extra_fires().live().exists()


def test_unscheduling_another_trigger_leaves_it_alone(scheduler):
    detail = make_job()
    detail.add_trigger(NIGHTLY).backfill(night(1), night(2))
    detail.add_trigger(NIGHTLY).unschedule()
    assert len(scheduler.run_due()) == 2


def test_stopping_its_run_cancels_it_and_a_new_call_takes_up_the_rest(scheduler):
    stopping = [night(2)]

    @job
    def stopped_once(context):
        if context.scheduled_time in stopping:
            Execution.objects.running().stop()
            context.sleep(1)

    trigger = make_job(stopped_once).add_trigger(NIGHTLY)
    trigger.backfill(night(1), night(3))
    assert statuses(scheduler.run_due()) == ["succeeded", "stopped"]
    stopping.clear()
    assert trigger.backfill(night(1), night(3)) == 2
    assert times(scheduler.advance(days=1)) == [night(2), night(3), night(5)]


def test_a_call_during_a_cancelled_run_brings_back_none_of_the_cancelled_times(scheduler):
    @job(overlap="allow")
    def cancels(context):
        if context.scheduled_time == night(1):
            its_backfill().unschedule()
            trigger.backfill(night(4), night(4))

    trigger = make_job(cancels).add_trigger(NIGHTLY)
    trigger.backfill(night(1), night(3))
    assert times(scheduler.run_due()) == [night(1), night(4)]


def test_concurrent_calls_queue_each_time_once_and_two_nodes_run_one_at_a_time(transactional_db):
    now = timezone.now()
    trigger = make_job(overlap="allow").add_trigger("0 * * * *", start_at=now + timedelta(days=1))
    barrier = Barrier(3)

    def call(hours):
        barrier.wait()
        try:
            return trigger.backfill(now - timedelta(hours=hours), now)
        finally:
            connections.close_all()

    nodes = [Scheduler(name=name, threads=3, groups=["DEFAULT"]) for name in "ab"]
    try:
        for node in nodes:
            node.start()
        with ThreadPoolExecutor(3) as pool:
            assert sum(pool.map(call, [12, 12, 12])) == 12
        runs = ended(12)
    finally:
        for node in nodes:
            node.shutdown()
    assert Execution.objects.count() == 12
    assert all(
        a.scheduled_time < b.scheduled_time and a.finished_at <= b.started_at for a, b in pairwise(runs)
    )


def test_a_node_does_not_offer_a_fire_that_waits_behind_a_backfill(scheduler):
    """It would try to claim it over and over."""

    @job(overlap="skip")
    def looks(context):
        context.sleep(600)
        return len(read_due(scheduler.now, 10).triggers)

    make_job(looks).add_trigger("5 * * * *").backfill(at(hours=-1), START)
    assert scheduler.run_due()[0].result == 0


def test_neither_its_old_times_nor_its_wait_for_a_retry_make_it_late(scheduler):
    make_job(fails_on_day_one, retry_delay=3000).add_trigger(NIGHTLY).backfill(night(1), night(2))
    runs = scheduler.advance(minutes=40)
    assert Cluster().problems() == []
    runs += scheduler.advance(minutes=20)
    assert [run.lateness for run in runs] == [timedelta()] * 3
    assert not Alert.objects.filter(kind="late").exists()


def test_a_limit_on_its_group_costs_no_regular_fire(db):
    with ManualScheduler(now=START, group_limits={"partner": 1}) as scheduler:
        trigger = make_job(takes_ten_minutes, group="partner", overlap="skip").add_trigger(
            "5 * * * *", misfire="skip"
        )
        trigger.backfill(at(hours=-2), START)
        runs = scheduler.advance(minutes=30)
    assert (times(runs), set(statuses(runs))) == (
        [at(minutes=-115), at(minutes=5), at(minutes=-55)],
        {"succeeded"},
    )


def test_it_goes_on_when_its_job_is_retired(scheduler, settings):
    sync(declarations(settings, nightly={"when": NIGHTLY}))
    trigger = Trigger.objects.get()
    trigger.backfill(night(1), night(2))
    sync(declarations(settings))
    assert Trigger.objects.get(pk=trigger.pk).job.retired
    assert times(scheduler.advance(days=1)) == [night(1), night(2)]


def test_a_regular_fire_is_said_to_wait_for_its_run_though_the_job_skips_overlaps(scheduler):
    trigger = make_job(overlap="skip").add_trigger(NIGHTLY)
    trigger.backfill(night(1), night(2))
    HandNode(scheduler).poll()
    assert Cluster().obstacle(trigger).sentence.startswith("It waits for run #")


def test_it_says_when_a_pause_holds_back_the_retry_that_it_waits_for(scheduler):
    detail = make_job(fails_on_day_one)
    detail.add_trigger(NIGHTLY).backfill(night(1), night(2))
    scheduler.run_due()
    waits = "It waits for the next attempt at its last fire."
    assert Cluster().obstacle(its_backfill()).sentence == waits
    detail.pause()
    assert Cluster().obstacle(its_backfill()).sentence == f"{waits} Its job is paused."


def test_a_call_during_a_cancelled_run_does_not_inherit_that_backfills_pause(scheduler):
    trigger, node = make_job().add_trigger(NIGHTLY), HandNode(scheduler)
    trigger.backfill(night(1), night(3))
    node.poll()
    its_backfill().pause()
    its_backfill().unschedule()
    assert trigger.backfill(night(1), night(3)) == 2
    assert len(node.drain()) == 3
