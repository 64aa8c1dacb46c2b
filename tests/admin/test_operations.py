import pytest
from django.contrib.admin.models import LogEntry

from django_quartz import Every, schedule
from django_quartz.admin import model_admin
from django_quartz.models import Execution, JobDetail, Trigger
from tests.admin.pages import url
from tests.admin.targets import jobs
from tests.support import START, at, make_job, statuses

pytestmark = pytest.mark.usefixtures("scheduler")


def log(row):
    entries = LogEntry.objects.filter(object_repr=str(row)).order_by("pk")
    return [(entry.user.username, entry.object_repr, entry.get_change_message()) for entry in entries]


def start_run(job):
    fields = {"scheduled_time": START, "started_at": START, "overlap_lock": job.pk}
    return Execution.objects.create(job=job, job_key=job.key, status="running", **fields)


@pytest.fixture
def retrying(scheduler):
    """A trigger whose last fire failed, and is to be tried again."""
    trigger = make_job(jobs.fail, retries=1).add_trigger(Every(minutes=5), name="often")
    assert statuses(scheduler.run_due()) == ["failed"]
    return trigger


def test_unscheduling_asks_first_cancels_the_retry_and_can_be_undone(root, scheduler, retrying):
    question = root.act("unschedule", retrying)
    assert "will no longer fire" in question.text
    assert "DEFAULT.job:often Every 5 minutes" in question.text
    assert "Retry, attempt 2" in question.text
    assert Trigger.objects.filter(next_fire_time__isnull=False).count() == 2

    assert "Unscheduled 1 trigger" in question.submit().text
    assert scheduler.advance(minutes=58) == []
    assert (JobDetail.objects.count(), Execution.objects.count()) == (1, 1)
    assert "It was unscheduled" in root.open(url(retrying)).text

    root.press(retrying, "reschedule")
    assert [run.scheduled_time for run in scheduler.advance(minutes=2)] == [at(hours=1)]
    assert log(retrying) == [("admin", retrying.key, "Unscheduled."), ("admin", retrying.key, "Rescheduled.")]


def test_the_checkboxes_unschedule_and_reschedule(root, scheduler, retrying):
    page = root.open(url(retrying.job))
    assert "Once you save, “Every 5 minutes” will no longer fire" in page.text

    page.submit(triggers_0_unschedule=True)
    assert scheduler.advance(minutes=58) == []

    root.open(url(retrying.job)).submit(triggers_0_reschedule=True)
    assert len(scheduler.advance(minutes=2)) == 1
    assert [entry[2] for entry in log(retrying)] == ["Unscheduled.", "Rescheduled."]


def test_a_new_schedule_revives_a_trigger_only_if_the_form_showed_it_unscheduled(root):
    trigger = make_job().add_trigger("@daily")
    old_page = root.open(url(trigger))
    trigger.unschedule()

    old_page.submit(expression="@weekly")
    assert Trigger.objects.get().state == "complete"

    root.open(url(trigger)).submit(expression="0 5 * * * ?").confirm()
    assert Trigger.objects.get().next_fire_time == at(minutes=5)


def test_a_job_is_unscheduled_from_its_page_and_a_filtered_selection_from_the_list(root):
    first, second, third = (make_job(name=name, group=name[0]) for name in ("a1", "b1", "b2"))
    for job in (first, second, third):
        job.add_trigger("@daily")

    question = root.open(url("jobdetail"), group="b").submit(
        action="unschedule", index="0", select_across="1", _selected_action=second.pk
    )
    question.submit()
    assert [trigger.job for trigger in Trigger.objects.filter(unscheduled=False)] == [first]

    root.open(url(first, "unschedule")).submit()
    assert not Trigger.objects.filter(unscheduled=False).exists()
    assert "nothing to unschedule" in root.act("unschedule", first).text


@pytest.mark.parametrize("model", [JobDetail, Trigger])
def test_pause_resume_and_run_now_work_on_a_selection_and_are_logged(root, scheduler, model):
    make_job().add_trigger("@hourly", start_at=at(seconds=1))
    row = model.objects.get()

    root.act("pause", row)
    assert "Paused 0" in root.act("pause", row).text
    assert scheduler.advance(minutes=90) == []
    root.act("run_now", row)
    assert len(scheduler.run_due()) == 1
    root.act("resume", row)
    assert len(scheduler.advance(hours=1)) == 1
    assert log(row) == [("admin", row.key, entry) for entry in ("Paused.", "Asked to run now.", "Resumed.")]


def test_run_now_tells_of_a_job_that_lacks_data_and_runs_the_others(root, scheduler):
    page = root.act("run_now", make_job(jobs.remind, name="needy"), make_job())

    assert "Not done for DEFAULT.needy: tests.admin.targets.jobs.remind needs 'customer_id'" in page.text
    assert [run.job_key for run in scheduler.run_due()] == ["DEFAULT.job"]
    assert LogEntry.objects.count() == 1


def test_many_refusals_are_summed_up_and_none_counts_as_done(root):
    needy = [make_job(jobs.remind, name=f"needy-{number}") for number in range(10)]

    page = root.act("run_now", *needy, make_job())

    assert "5 more were refused. Queued 1 run." in page.text
    assert page.text.count("Not done for") == 5
    assert Trigger.objects.count() == 1


def test_data_given_to_a_run_is_checked_and_is_for_that_run_only(root, scheduler):
    page = root.open(url(make_job(jobs.remind), "run"))

    assert "Did you mean 'customer_id'?" in page.submit(data={"customerid": ("number", "7")}).text
    page.submit(data={"customer_id": ("number", "7")})

    assert [run.result for run in scheduler.run_due()] == ["first 7"]
    assert JobDetail.objects.get().data == {}


def test_run_again_repeats_the_triggers_data(root, scheduler):
    make_job(jobs.remind).run_now({"customer_id": 7})
    [run] = scheduler.run_due()

    root.press(run, "run_again")

    assert [run.result for run in scheduler.run_due()] == ["first 7"]


def test_stopping_a_run_leaves_its_job_scheduled_and_abandoning_asks_first(root):
    run = start_run(make_job())

    assert "Stop pending" in root.press(run, "stop").text
    assert not JobDetail.objects.get().paused
    question = root.open(url(run, "abandon"))
    assert statuses(Execution.objects.all()) == ["running"]
    question.submit()

    assert statuses(Execution.objects.all()) == ["abandoned"]
    assert [entry[2] for entry in log(run)] == ["Asked to stop.", "Abandoned."]
    assert "no longer running" in root.press(run, "stop").text


def test_the_stop_action_stops_and_pauses_only_the_selection(root):
    chosen, other = make_job(name="chosen"), make_job(name="other")
    start_run(chosen), start_run(other)

    root.act("stop", chosen)

    assert [(run.stop_pending, run.job.paused) for run in Execution.objects.order_by("pk")] == [
        (True, True),
        (False, False),
    ]


def test_a_jobs_buttons_stay_as_they_are_when_a_run_starts(root):
    job = make_job().add_trigger(Every(seconds=5)).job

    def buttons():
        tags = root.open(url(job, "live")).tags
        return [attrs["formaction"] for _, attrs in tags if "/jobdetail/" in attrs.get("formaction", "")]

    between_runs = buttons()
    start_run(job)

    assert buttons() == between_runs == [url(job, action) for action in ("run_now", "pause", "stop")]


def test_a_button_returns_to_its_page_but_never_to_another_site(root):
    address = url(make_job(), "pause")

    assert root.client.post(address, {"next": url("overview")}).url == url("overview")
    for elsewhere in ("https://example.com/", "//example.com/", "admin:index"):
        assert root.client.post(address, {"next": elsewhere}).url == url(JobDetail.objects.get())


def test_a_selection_past_the_limit_is_refused(root, monkeypatch):
    monkeypatch.setattr(model_admin, "MAX_LISTED", 1)

    assert "at most 1 at a time" in root.act("pause", make_job(name="a"), make_job(name="b")).text
    assert not JobDetail.objects.filter(paused=True).exists()


def test_a_failed_one_off_keeps_its_data_log_and_traceback_after_its_job_is_deleted(root, scheduler):
    job = schedule(jobs.fail, at(minutes=1), data={"word": "post"}).job
    [run] = scheduler.advance(minutes=1)
    before = root.open(url(run))

    question = root.open(url(job, "delete"))
    question.submit()

    after = root.open(url(run))
    assert "Triggers: 1" in question.text
    assert not JobDetail.objects.exists()
    for text in (job.key, '"word": "post"', "Trying post.", "Traceback (most recent", "Couldn't post"):
        assert text in before.text
        assert text in after.text
    assert "Run again" not in after.text
    assert "Its job has been deleted" in root.press(run, "run_again").text
    assert job.key in root.open(url("execution"), q=job.name).text


def test_a_retry_can_be_cancelled_on_its_own_page_but_not_edited(root, scheduler, retrying):
    page = root.open(url(retrying.follow_ups.get()))
    assert "kind" not in page.values

    page.submit(unschedule=True)

    assert [(run.scheduled_time, run.attempt) for run in scheduler.advance(minutes=5)] == [(at(minutes=5), 1)]
