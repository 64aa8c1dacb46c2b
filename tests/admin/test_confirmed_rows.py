"""An operation touches, logs and speaks of only the rows that it concerns."""

import pytest

from django_quartz import Every
from django_quartz.models import Execution, JobDetail, Trigger
from tests.admin.pages import url
from tests.admin.situations import add_node, start_run
from tests.admin.test_job_log import history
from tests.support import START, at, make_job

pytestmark = pytest.mark.usefixtures("scheduler")


def hourly(name, **options):
    return make_job(name=name, **options).add_trigger(Every(hours=1))


@pytest.mark.parametrize(
    ("model", "action"),
    [
        ("execution", "abandon"),
        ("execution", "stop"),
        ("job", "stop"),
        ("job", "unschedule"),
        ("trigger", "unschedule"),
    ],
)
def test_after_select_all_a_yes_spares_what_came_after_the_question(root, scheduler, model, action):
    doomed = add_node("doomed")
    named = [start_run(hourly(name), doomed) for name in "ab"]
    scheduler.jump(minutes=1)
    question = root.act(action, getattr(named[0], model, named[0]), select_across="1")
    later = start_run(hourly("later"))

    question.submit()

    assert [len(history(run.job)) for run in (*named, later)] == [1, 1, 0]
    assert Execution.objects.running().filter(pk=later.pk, stop_cause="").exists()
    assert Trigger.objects.get(job=later.job).due_at


def test_after_select_all_reschedule_spares_a_trigger_that_has_ended_since(root):
    named, later = (make_job(name=name).add_trigger(START) for name in "ab")
    named.unschedule()
    question = root.act("reschedule", named, select_across="1")
    later.unschedule()

    question.submit()

    assert list(Trigger.objects.filter(unscheduled=True)) == [later]


@pytest.mark.parametrize("action", ["unschedule", "delete_selected"])
def test_a_confirmation_may_be_for_more_rows_than_a_request_may_have_fields(root, settings, action):
    settings.DATA_UPLOAD_MAX_NUMBER_FIELDS = 10
    triggers = [hourly(f"job-{number}") for number in range(12)]

    root.act(action, triggers[0], select_across="1").submit()

    assert not Trigger.objects.filter(unscheduled=False).exists()


def test_unscheduling_is_logged_only_where_there_was_something_to_unschedule(root):
    idle, live = make_job(name="idle"), hourly("live")
    start_run(live)

    root.act("unschedule", idle, live.job).submit()
    again = root.act("unschedule", live.job, post="yes")

    assert (history(idle), history(live.job)) == ([], ["Unscheduled."])
    assert "nothing to unschedule" in again.text


def test_a_second_stop_is_logged_only_if_it_did_something(root):
    run = start_run(hourly("job"))

    for row in (run, run, run.job, run.job):
        root.press(row, "stop")
    assert history(run.job) == [f"Run #{run.pk}: Asked to stop.", "Stopped execution and paused."]

    JobDetail.objects.get().run_now()
    root.press(run.job, "stop")
    assert len(history(run.job)) == 3


def test_unscheduling_does_not_promise_that_a_stuck_run_will_end(root):
    run = start_run(hourly("job"), stop_cause="timeout", stuck_at=START)

    text = root.open(url(run.job, "unschedule")).text

    assert "It is stuck, and this won't end it." in text
    assert "goes on to its end" not in text


def test_a_message_leaves_the_case_of_a_key_alone(root):
    run = start_run(hourly("deaf", group="new"))

    assert f"new.deaf #{run.pk}: It ends when" in root.press(run, "stop").text


def test_run_now_is_refused_where_the_run_would_be_skipped(root, scheduler):
    trigger = make_job(overlap="skip").add_trigger(at(days=1))
    run = start_run(trigger)

    for row in (trigger.job, trigger):
        assert f"It would be skipped, as run #{run.pk} is still going" in root.press(row, "run_now").text
    assert Trigger.objects.count() == 1

    JobDetail.objects.update(overlap="wait")
    assert "Queued 1 run." in root.press(trigger.job, "run_now").text
