"""Pages tell the truth about a history that lacks successes or values."""

from django_quartz import Every, job
from django_quartz.admin.lanes import draw
from django_quartz.health import Cluster
from tests.admin.pages import url
from tests.support import START, at, make_job


@job(keep_successes=3)
def fails_early(context):
    if context.scheduled_time < at(seconds=20) and context.scheduled_time.second % 2 == 0:
        raise RuntimeError


def test_old_failures_do_not_count_against_the_successes_that_are_left(scheduler, root):
    detail = make_job(fails_early)
    detail.add_trigger(Every(seconds=1))
    scheduler.advance(seconds=59)
    text = root.open(url(detail)).text
    assert "Success rate 100% 3 of 3" in text
    assert "has removed the successes among them" in text
    [row] = root.open(url("jobdetail")).response.context["cl"].result_list
    assert [run.status for run in row.strip] == ["succeeded"] * 3


def test_the_timeline_marks_where_only_failures_are_left(scheduler):
    make_job(fails_early).add_trigger(Every(seconds=1))
    scheduler.advance(seconds=59)
    [lane] = draw(Cluster(), "5m", []).lanes
    assert {mark.state for mark in lane.marks} == {"unread", "failed", "succeeded", "coming"}


def test_a_one_off_whose_success_is_gone_does_not_show_its_earlier_failure(scheduler, root):
    detail = make_job(fails_early, keep_successes=1)
    trigger = detail.add_trigger(START)
    scheduler.run_due()
    trigger.reschedule(at(minutes=1))
    detail.add_trigger(at(minutes=2))
    scheduler.advance(minutes=3)
    assert "It has fired, and succeeded." in root.open(url(trigger)).text


def test_a_run_names_the_values_that_it_left_out(scheduler, root):
    make_job(data={"<b>rows": "x" * 5000, "feed": "prices"}).run_now({"ids": "x" * 5000})
    [run] = scheduler.run_due()
    text = root.open(url(run)).text
    assert "prices" in text
    assert "4 KB of a run's data: <b>rows This run's data" in text
    assert "4 KB of a run's data: ids" in text


def test_a_run_counts_the_values_that_it_has_no_room_to_name(scheduler, root):
    make_job(data={f"k{number}": number for number in range(2000)}).run_now()
    [run] = scheduler.run_due()
    assert f"{run.left_out_count - len(run.left_out)} more values are left out." in root.open(url(run)).text
