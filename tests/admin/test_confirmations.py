"""What the admin says before it deletes, unschedules, stops or abandons is what then happens."""

import pytest
from django.contrib import admin
from django.contrib.admin.actions import delete_selected

from django_quartz import Every
from django_quartz.admin import confirming, deleting
from django_quartz.models import Calendar, Execution, JobDetail, Node, Trigger
from tests.admin.pages import VIEW_ALL, url
from tests.admin.situations import add_node, links, start_run
from tests.admin.targets import jobs
from tests.processes import manage
from tests.support import START, at, make_job, statuses

pytestmark = pytest.mark.usefixtures("scheduler")


@pytest.fixture(params=["its page", "the list"])
def ask_to_delete(request, root):
    if request.param == "its page":
        return lambda row: root.open(url(row, "delete"))
    return lambda row: root.act("delete_selected", row)


def is_refusal(page):
    return "Can't delete" in page.text and "Yes, delete" not in page.text


def orphan(scheduler, **options):
    """A run whose node has gone silent."""
    trigger = make_job(**options).add_trigger(Every(hours=1), start_at=at(hours=1))
    run = start_run(trigger, add_node("doomed"))
    scheduler.jump(minutes=1)
    return run


def what_follows_the_loss(scheduler):
    Node.objects.filter(name="doomed").delete()
    return statuses(scheduler.advance(minutes=30))


def test_deleting_a_running_job_names_the_run_and_the_fires(ask_to_delete):
    trigger = make_job().add_trigger("@daily", name="nightly")
    run = start_run(trigger, in_process=True)

    question = ask_to_delete(trigger.job)

    assert f"asked to stop: {run} If it hasn't ended 10 s after the request, its process" in question.text
    assert "no longer fire: DEFAULT.job:nightly" in question.text
    assert {url(run), url(trigger), url(trigger.job)} <= links(question)
    assert JobDetail.objects.exists()
    question.submit()
    assert not JobDetail.objects.exists()
    assert Execution.objects.get().stop_pending


def test_deleting_a_trigger_names_its_pending_retry_and_the_job_left_without_a_schedule(
    ask_to_delete, scheduler
):
    trigger = make_job(jobs.fail, retries=1).add_trigger(Every(minutes=5))
    scheduler.run_due()
    retry = trigger.follow_ups.get()

    question = ask_to_delete(trigger)

    assert f"{retry.key} Retry, attempt 2" in question.text
    assert "left with no schedule: DEFAULT.job" in question.text
    assert url(retry) in links(question)
    other = trigger.job.add_trigger(at(days=1))
    assert "left with no schedule" not in ask_to_delete(trigger).text
    question.submit()
    assert list(Trigger.objects.all()) == [other]


@pytest.mark.parametrize("model", [JobDetail, Trigger, Calendar])
def test_what_code_declares_is_refused_with_the_way_out_until_it_is_retired(ask_to_delete, model):
    make_job().add_trigger("@daily")
    Calendar.objects.create(name="days")
    model.objects.update_locked(declared=True)
    row = model.objects.get()

    refusal = ask_to_delete(row)

    assert is_refusal(refusal)
    assert "Remove it from the code and restart the nodes" in refusal.text
    assert url(row) in links(refusal)
    model.objects.update_locked(retired=True)
    ask_to_delete(row).submit()
    assert not model.objects.exists()


def test_a_calendar_in_use_links_to_all_that_use_it(root, ask_to_delete, monkeypatch):
    monkeypatch.setattr(confirming, "MAX_NAMED", 2)
    calendar, job = Calendar.objects.create(name="days"), make_job()
    derived = Calendar.objects.create(name="derived", base=calendar)
    triggers = [job.add_trigger("@daily", calendar=calendar) for _ in range(3)]
    job.add_trigger("@daily")

    refusal = ask_to_delete(calendar)

    assert is_refusal(refusal)
    assert "Can't delete the calendar “days”" in refusal.text
    assert {url(derived), url(triggers[0])} <= links(refusal)
    assert "and 1 more" in refusal.text
    [more] = [link for link in links(refusal) if "calendar__id" in link]
    assert set(root.open(more).response.context["cl"].result_list) == set(triggers)


def test_a_calendar_that_comes_into_use_after_the_question_is_not_deleted(ask_to_delete):
    calendar = Calendar.objects.create(name="days")
    question = ask_to_delete(calendar)
    trigger = make_job().add_trigger("@daily", calendar=calendar)

    assert url(trigger) in links(question.submit())
    assert Calendar.objects.exists()


def test_a_refusal_names_and_links_only_what_the_person_may_view(staff):
    calendar = Calendar.objects.create(name="days")
    trigger = make_job().add_trigger("@daily", calendar=calendar, name="secret")

    refusal = staff("view_calendar", "delete_calendar").open(url(calendar, "delete"))
    assert "Triggers use it (1), which you may not view" in refusal.text
    assert "secret" not in refusal.html

    refusal = staff(*VIEW_ALL, "delete_jobdetail").open(url(trigger.job, "delete"))
    assert is_refusal(refusal)
    assert "a right that you lack: to delete a trigger" in refusal.text


def test_one_refused_row_keeps_the_whole_selection(root):
    declared, free = make_job(name="declared"), make_job(name="free")
    JobDetail.objects.filter(pk=declared.pk).update_locked(declared=True)

    refusal = root.act("delete_selected", declared, free, post="yes")

    assert "None of the selection is deleted" in refusal.text
    assert JobDetail.objects.count() == 2


def test_select_all_deletes_what_was_shown_and_not_what_came_later(root):
    first, _second = make_job(name="first"), make_job(name="second")
    question = root.act("delete_selected", first, select_across="1")
    later = make_job(name="later")

    assert "deleted 2 jobs" in question.submit().text
    assert list(JobDetail.objects.all()) == [later]


def test_too_large_a_selection_is_refused(root, monkeypatch):
    monkeypatch.setattr(deleting, "MAX_DELETED", 1)

    assert (
        "at most 1 at a time" in root.act("delete_selected", make_job(), make_job(name="b"), post="yes").text
    )
    assert JobDetail.objects.count() == 2


def test_a_site_that_disables_bulk_deleting_is_heeded(root, request):
    admin.site.disable_action("delete_selected")
    request.addfinalizer(lambda: admin.site.add_action(delete_selected))

    root.act("delete_selected", make_job(), post="yes")

    assert JobDetail.objects.exists()


@pytest.mark.slow
def test_a_projects_own_rows_are_counted_or_named_as_the_reason(transactional_db):
    script = "from tests.admin.beside_notes import main; main()"

    done = manage("shell", "-c", script, apps=["tests.store.referring"])

    assert done.returncode == 0, done.stderr


@pytest.mark.parametrize(
    ("options", "sentence", "history"),
    [
        ({"recover": True}, "it is recovered", ["lost", "succeeded"]),
        ({"retries": 1}, "it is retried", ["lost", "succeeded"]),
        ({}, "nothing runs it again", ["lost"]),
    ],
)
def test_the_page_of_a_silent_nodes_run_says_what_will_follow(root, scheduler, options, sentence, history):
    run = orphan(scheduler, **options)

    assert sentence in root.open(url(run)).text
    assert what_follows_the_loss(scheduler) == history


@pytest.mark.parametrize(
    ("row", "action"),
    [
        (lambda run: run, "stop"),
        (lambda run: run.job, "stop"),
        (lambda run: run, "abandon"),
        (lambda run: run.job, "unschedule"),
        (lambda run: run.trigger, "unschedule"),
        (lambda run: run.job, "delete"),
        (lambda run: run.trigger, "delete"),
    ],
)
def test_whatever_cancels_a_recovery_says_so_first(root, scheduler, row, action):
    run = orphan(scheduler, recover=True)

    question = root.press(row(run), action)

    assert "This cancels its recovery" in question.text
    assert url(run) in links(question)
    assert "it is recovered" in root.open(url(run)).text
    question.submit()
    JobDetail.objects.all().resume()
    assert "succeeded" not in what_follows_the_loss(scheduler)


def test_a_stop_says_that_it_cancels_the_retry_of_a_lost_run(root, scheduler):
    question = root.press(orphan(scheduler, retries=1), "stop")

    assert "This cancels its retry" in question.text
    question.submit()
    assert what_follows_the_loss(scheduler) == ["lost"]


def test_no_recovery_is_spoken_of_that_would_not_happen(root, scheduler):
    run = orphan(scheduler, recover=True)
    Execution.objects.update(recoveries=3, attempt=4)

    assert "Nothing would run it again in any case" in root.press(run, "stop").text
    assert what_follows_the_loss(scheduler) == ["lost"]


def test_the_checkbox_stops_at_once_and_then_says_that_the_recovery_is_cancelled(root, scheduler):
    run = orphan(scheduler, recover=True)

    assert "This cancels its recovery" in root.open(url(run.job)).submit(stop_execution=True).text
    assert Execution.objects.get().stop_pending


def test_a_stop_that_a_node_can_hear_is_done_at_once_and_says_what_follows(root):
    trigger = make_job().add_trigger(START)
    start_run(trigger)
    trigger.job.run_now()

    page = root.press(trigger.job, "stop")

    assert "Asked 1 run to stop. Cancelled 1 retry or run-now. 1 job is now paused." in page.text
    assert "but a thread can't be killed. It won't be retried." in page.text


@pytest.mark.parametrize(
    ("in_process", "sentence"),
    [(True, "Its node kills its process. Only then"), (False, "its code may go on")],
)
def test_abandoning_says_whether_the_code_goes_on(root, in_process, sentence):
    run = start_run(make_job().add_trigger(START), in_process=in_process)

    question = root.open(url(run, "abandon"))

    assert sentence in question.text
    assert "Try Stop first" in question.text
    run.stop()
    assert "Try Stop first" not in root.open(url(run, "abandon")).text


def test_unscheduling_a_run_now_does_not_promise_that_it_can_be_rescheduled(root):
    question = root.open(url(make_job().run_now(), "unschedule"))

    assert "can't be brought back" in question.text
    assert "You can reschedule" not in question.text
    assert "makes it fire again" not in question.submit().text
