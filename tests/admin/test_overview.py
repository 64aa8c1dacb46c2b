import pytest

from django_quartz import Every, schedule
from django_quartz.admin import lanes
from django_quartz.admin.failures import recent_failures
from django_quartz.health import Cluster
from django_quartz.models import Execution
from tests.admin.pages import url
from tests.admin.targets import jobs
from tests.admin.test_history import record
from tests.support import START, at, make_job

pytestmark = pytest.mark.usefixtures("scheduler")


def test_the_failure_that_ended_last_comes_first_and_a_noisy_job_hides_no_other(root):
    quiet = record(make_job(name="quiet"), -900, status="lost")
    slow = record(make_job(name="slow"), -60, 3599, "failed")
    noisy = make_job(name="noisy")
    noise = [record(noisy, minute, 1, ("failed", "timed_out")[minute % 2]) for minute in range(-50, -10)]

    assert [(each.run, each.earlier) for each in recent_failures(6)] == [
        (slow, 0),
        (noise[-1], 39),
        (quiet, 0),
    ]
    page = root.open(url("overview"))
    assert "39 earlier failures" in page.text
    assert f"?job={noisy.pk}&amp;status=failures" in page.html


def test_failing_one_offs_share_a_line_and_so_do_deleted_jobs(root, scheduler):
    standing = record(make_job(jobs.fail), -5, status="failed")
    for name in "ab":
        deleted = record(make_job(name=name), -4, status="failed")
        deleted.job.delete()
    for _ in range(8):
        schedule(jobs.fail, START)
    last = scheduler.run_due()[-1]

    assert [(each.run, each.earlier) for each in recent_failures(6)] == [
        (last, 7),
        (deleted, 1),
        (standing, 0),
    ]
    assert "7 earlier failures of one-off jobs" in root.open(url("overview")).text


@pytest.mark.parametrize(("reach", "minutes"), [("5m", 4), ("1h", 50), ("1d", 1000)])
def test_the_timeline_draws_failures_among_runs_that_are_too_many(monkeypatch, reach, minutes):
    monkeypatch.setattr(lanes, "MAX_RUNS", 5)
    busy = make_job()
    busy.add_trigger(Every(minutes=1))
    one_off = record(make_job(name="once", durable=False), -minutes, status="lost")
    failures = [record(busy, -minutes, status="failed"), record(busy, -minutes / 2, status="timed_out")]
    for _ in range(6):
        record(busy, -0.1, status="failed")

    own, others = lanes.draw(Cluster(), reach, []).lanes

    assert [mark.state for mark in own.marks][:3] == ["unread", "failed", "timed_out"]
    assert [mark.run_id for mark in own.marks][1:3] == [run.pk for run in failures]
    assert [(mark.state, mark.run_id) for mark in others.marks] == [("unread", None), ("lost", one_off.pk)]


def test_the_timeline_names_its_zone(root, settings):
    settings.TIME_ZONE = "Asia/Tokyo"
    make_job().add_trigger(at(minutes=5))

    assert "Timeline Times are in Asia/Tokyo." in root.open(url("overview")).text


def test_someone_who_may_only_view_and_operate_jobs_sees_them_on_the_overview(staff):
    running = record(make_job(name="long"), -1, None, "running", progress={"done": 1, "message": "Private"})
    failed = record(make_job(name="bad"), -2, status="failed", reason="Private")
    later = make_job(name="later").add_trigger(at(minutes=30))
    operator = staff("view_jobdetail", "operate_jobdetail")

    page = operator.open(url("overview"))

    assert all(url(row.job) in page.html for row in (running, failed, later))
    assert all(title in page.text for title in ("Timeline", "Running now", "Recent failures", "Next"))
    assert "Private" not in page.html
    assert not any(url(model) in page.html for model in ("execution", "trigger", "node"))
    assert url(running.job, "stop") in page.html
    operator.press(running.job, "stop")
    assert Execution.objects.get(pk=running.pk).stop_pending
