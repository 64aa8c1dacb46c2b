"""Waiting for a slot is no misfire. Being late for any other reason still is."""

import pytest

from django_quartz import Every, schedule
from django_quartz.models import Execution, JobDetail, Node
from django_quartz.store.membership import end_orphans
from tests.store.by_hand import HandNode
from tests.support import START, at, nothing


@pytest.fixture
def node(scheduler):
    return lambda limit=1, **settings: HandNode(scheduler, group_limits={"partner": limit}, **settings)


def queue(names, when=START, **arguments):
    for name in names:
        schedule(nothing, when, group="partner", name=name, **{"misfire": "skip", **arguments})


def history(name):
    runs = Execution.objects.filter(job__name=name).order_by("pk")
    return [(run.status, (run.scheduled_time - START).total_seconds() / 60) for run in runs]


@pytest.mark.parametrize("limit", [1, 2])
def test_fires_wait_through_many_runs(node, limit):
    queue("abcdef")
    only = node(limit)
    only.poll()
    while only.running:
        only.wait(minutes=2)
        only.end(only.running[0])
    assert list(Execution.objects.values_list("status", flat=True)) == ["succeeded"] * 6


def test_a_fire_that_falls_due_while_the_group_is_full_waits(node):
    queue("a")
    queue("b", at(minutes=2))
    only = node()
    only.poll()
    only.wait(minutes=5)
    assert only.end("a") == ["b"]


def test_the_wait_outlasts_a_restart_with_a_higher_limit(node, scheduler):
    queue("abcdef")
    old = node()
    old.poll()
    old.wait(minutes=5)
    old.end("a", claiming=False)
    scheduler.jump(seconds=30)
    new = node(100, threads=2)
    new.poll()
    for name in "bcdef":  # The group is never full again, but takes minutes to catch up.
        new.wait(seconds=40)
        new.end(name)
    assert not Execution.objects.filter(status="missed").exists()


def test_waiting_for_a_dead_nodes_slot_is_no_misfire(node):
    queue("ab")
    node(name="dies").poll()
    survivor = node()
    survivor.wait(minutes=3)
    Node.objects.filter(name="dies").update(dead=True)
    end_orphans()
    assert survivor.poll() == ["b"]


@pytest.mark.parametrize("end", ["clean", "lost", "abandoned"])
def test_downtime_is_a_misfire_though_the_group_was_full_before(node, scheduler, end):
    queue("ab")
    old = node(name="old")
    old.poll()
    if end == "clean":
        old.end("a", claiming=False)
    scheduler.jump(days=7)
    if end == "abandoned":
        Execution.objects.abandon()
    new = node()
    new.poll()
    Node.objects.filter(name="old").update(dead=True)
    end_orphans()
    assert new.poll() == []
    assert history("b") == [("missed", 0)]


def test_a_wait_after_downtime_replays_only_the_fires_of_the_wait(node, scheduler):
    queue("a", misfire="fire_once", priority=9)
    queue("b", Every(minutes=1), misfire="fire_once")
    scheduler.jump(days=7)
    only = node()
    only.poll()
    only.wait(minutes=3)
    only.drain()
    week = 7 * 24 * 60
    assert history("b") == [("missed", 0), *(("succeeded", week + minute) for minute in range(4))]


def test_a_group_that_is_often_full_excuses_no_fire_that_was_late_for_lack_of_code(node):
    queue("a", Every(seconds=30))
    queue("b")
    JobDetail.objects.filter(name="b").update_locked(target="another.release")
    only = node()
    only.poll()
    for _ in range(6):
        only.end("a")
        only.wait(seconds=30)
    JobDetail.objects.filter(name="b").update(target=nothing)
    only.drain()
    assert history("b") == [("missed", 0)]


@pytest.mark.parametrize(("overlap", "later"), [("wait", "succeeded"), ("skip", "skipped")])
def test_a_frequent_job_catches_up_after_a_wait_unless_it_skips_overlaps(node, overlap, later):
    queue("a")
    queue("b", Every(minutes=1), overlap=overlap)
    only = node()
    only.poll()
    only.wait(minutes=3, seconds=10)
    only.drain()
    assert history("b") == [("succeeded", 0), (later, 1), (later, 2), (later, 3)]
    assert only.wait(minutes=1) == ["b"]


def test_waiting_for_its_own_jobs_run_is_a_misfire_as_without_a_limit(node):
    queue("a", Every(minutes=1), misfire="fire_once")
    only = node()
    only.poll()
    only.wait(minutes=5)
    only.drain()
    assert history("a") == [("succeeded", 0), ("missed", 1), ("succeeded", 5)]


@pytest.mark.parametrize("seconds_a_run", [3, 100])
@pytest.mark.parametrize("fresh", ["", "z"], ids=["alone", "passed by a fresh fire"])
def test_a_job_catches_up_one_run_at_a_time_though_other_slots_are_free(node, seconds_a_run, fresh):
    queue("ab")
    queue("c", Every(minutes=1), start_at=at(minutes=1), end_at=at(minutes=5))
    queue(fresh, at(minutes=5, seconds=2))
    only = node(2)
    only.poll()
    only.wait(minutes=5, seconds=1)
    only.end("a")
    only.end("b")
    while only.running:
        for name in reversed(only.wait(seconds=seconds_a_run)):
            only.end(name)
    assert history("c") == [("succeeded", minute) for minute in range(1, 6)]


def test_downtime_while_a_job_catches_up_is_a_misfire(node, scheduler):
    queue("ab")
    queue("c", Every(minutes=1), start_at=at(minutes=1), end_at=at(minutes=5))
    only = node(2)
    only.poll()
    only.wait(minutes=5, seconds=1)
    only.end("a")
    only.end("b")
    only.end("c", claiming=False)
    scheduler.jump(minutes=5)
    only.poll()
    assert history("c") == [("succeeded", 1), ("missed", 2)]


@pytest.mark.parametrize("overlap", ["wait", "skip"])
@pytest.mark.parametrize("limit", [1, 2])
def test_waiting_for_a_backfills_run_and_then_for_a_slot_is_no_misfire(node, limit, overlap):
    trigger = schedule(nothing, "1 12 * * *", group="partner", name="c", misfire="skip", overlap=overlap)
    trigger.backfill(at(days=-1), START)
    queue("ab"[:limit], at(seconds=1))
    only = node(limit)
    only.poll()
    only.wait(minutes=5)
    only.end("c")
    only.wait(minutes=5)
    only.drain()
    assert history("c") == [("succeeded", 1 - 24 * 60), ("succeeded", 1)]
