"""Each ending counts once, whenever and in whatever order it reaches the history."""

import pytest

from django_quartz.alerts import reading, watch
from django_quartz.alerts.watch import Watch
from django_quartz.models import Alert, Execution, Lookout, Tally
from django_quartz.store.thinning import thin_now
from django_quartz.testing import ManualScheduler
from tests.alerts.jobs import open_alerts
from tests.support import START, at, make_job


@pytest.fixture
def detail(db):
    return make_job()


@pytest.fixture
def look(scheduler):
    return scheduler._watcher.look


def add(detail, status, finished_at=START, **fields):
    finished_at = None if status == "running" else finished_at
    return Execution.objects.create(
        job=detail, job_key=detail.key, status=status, scheduled_time=START, finished_at=finished_at, **fields
    )


def failures():
    return sum(Tally.objects.values_list("failures", flat=True))


def test_what_had_failed_before_the_first_node_is_no_news(detail, mailoutbox):
    add(detail, "failed")
    with ManualScheduler(START) as scheduler:
        scheduler.advance(days=1)
    assert (Alert.objects.count(), mailoutbox) == (0, [])


def test_a_run_that_was_going_on_then_counts_when_it_is_lost(detail):
    add(detail, "running", node_id=999, started_at=at(days=-9))
    with ManualScheduler(START) as scheduler:
        scheduler.run_due()
    assert open_alerts() == [("failing", detail.key)]


def test_a_run_that_ends_after_later_ones_and_in_the_past_counts_once(detail, look):
    slow = add(detail, "running")
    add(detail, "failed")
    look()
    Execution.objects.filter(pk=slow.pk).update(status="lost", finished_at=at(days=-3))
    look()
    look()
    assert failures() == 2
    assert "since 2027-01-01" in Alert.objects.get().message


def test_a_claim_that_commits_after_later_ones_counts_once(detail, look):
    ids = [add(detail, "failed").pk for _ in range(5)]
    Execution.objects.filter(pk__in=ids[1:4]).delete()
    for count, pk in enumerate([ids[2], ids[3], ids[1]], start=2):
        look()
        look()
        assert failures() == count
        add(detail, "failed", pk=pk)
    look()
    assert failures() == 5


def test_an_id_that_never_comes_is_given_up_on(scheduler, detail, look):
    add(detail, "succeeded").delete()
    add(detail, "succeeded")
    look()
    assert Lookout.objects.get().gaps
    scheduler.advance(hours=1)
    assert not Lookout.objects.get().gaps


def test_ids_that_are_given_out_again_after_a_restore_count(detail, look):
    _first, second = (add(detail, "succeeded").pk for _ in range(2))
    look()
    Execution.objects.filter(pk=second).delete()
    look()
    add(detail, "failed", pk=second)
    look()
    assert failures() == 1


def test_a_failure_that_is_mended_between_two_looks_is_told(detail, look, heard, mailoutbox):
    for second, status in enumerate(["failed", "succeeded"] * 3):
        add(detail, status, at(seconds=second))
    look()
    assert heard == [("failing", "opened"), ("failing", "resolved")]
    [mail] = mailoutbox
    assert "It was resolved at" in mail.body


def test_a_backlog_is_read_page_by_page(detail, look, monkeypatch):
    monkeypatch.setattr(reading, "PAGE", 3)
    for _ in range(10):
        add(detail, "failed")
    look()
    assert failures() == 10


def test_of_two_nodes_that_look_at_once_one_stores(scheduler, detail, monkeypatch):
    ours, theirs = Watch(scheduler._member), Watch(scheduler._member)
    ours.begin()
    theirs.begin()
    add(detail, "failed")

    def overtaken(*_):
        monkeypatch.undo()
        assert theirs.look()

    monkeypatch.setattr(watch, "check_stuck_runs", overtaken)
    assert not ours.look()
    assert ours.look()
    assert (failures(), Alert.objects.count()) == (1, 1)


def test_successes_that_change_nothing_cost_a_look_no_more_queries(
    detail, look, django_assert_max_num_queries
):
    Execution.objects.bulk_create(
        [Execution(job=detail, status="succeeded", scheduled_time=START) for _ in range(1200)]
    )
    with django_assert_max_num_queries(16):
        look()


def test_keep_successes_leaves_a_success_between_failures_until_it_is_read(look):
    detail = make_job(keep_successes=1, alert_after=2)
    for second, status in enumerate(["failed", "succeeded", "failed", "succeeded", "succeeded"]):
        add(detail, status, at(seconds=second))
    thin_now({detail.pk})
    look()
    thin_now({detail.pk})
    assert (Alert.objects.count(), Execution.objects.filter(status="succeeded").count()) == (0, 1)
