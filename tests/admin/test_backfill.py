import pytest
from django.contrib.admin.models import LogEntry

from django_quartz import Every, job
from django_quartz.models import BackfillFire, Execution, Trigger
from tests.admin.pages import VIEW_ALL, url
from tests.models.test_backfill import NIGHTLY, night, times
from tests.runtime.test_backfill import fails_on_day_one, its_backfill
from tests.support import make_job


@pytest.fixture
def trigger(scheduler):
    return make_job(fails_on_day_one).add_trigger(NIGHTLY, name="<b>nightly")


def listing(visitor, trigger, start="2027-01-01", end="2027-01-03", **more):
    return visitor.open(url(trigger, "backfill"), **{"from": start, "to": end}, **more)


def test_it_lists_the_fires_and_then_queues_and_logs_them(root, scheduler, trigger):
    trigger.backfill(night(2), night(2))
    [run] = scheduler.run_due()
    page = listing(root, trigger)
    assert "2 fires will run Fri 2027-01-01 02:00:00 UTC Sun 2027-01-03 02:00:00 UTC" in page.text
    assert f"1 is left out Sat 2027-01-02 02:00:00 UTC It has succeeded, in run #{run.pk}." in page.text
    assert scheduler.run_due() == []

    progress = page.submit()

    assert "Queued 2 fires." in progress.text
    assert "Backfill fires done: 0 of 2. The next is for 2027-01-01 02:00:00 UTC." in progress.text
    assert "<b>" not in page.html + progress.html
    assert "backfill from 2027-01-01 00:00:00 UTC" in LogEntry.objects.first().change_message
    assert times(scheduler.advance(hours=1)) == [night(1), night(1), night(3)]


def test_its_page_and_its_job_s_follow_it_to_its_end(root, scheduler, trigger):
    trigger.backfill(night(1), night(3))
    scheduler.run_due()
    for row in (its_backfill(), trigger.job):
        assert (
            "0 of 3. The next is for 2027-01-02 02:00:00 UTC. It waits for the next"
            in root.open(url(row)).text
        )
    text = root.open(url(its_backfill())).text
    assert "Retrying Pause Cancel the backfill" in text
    assert "Without success 0" in text
    scheduler.advance(hours=1)
    text = root.open(url(its_backfill())).text
    assert "Complete 3 / 3 Backfill fires done: 3 of 3." in text
    assert "Without success 1" in text
    assert "Fires without success 2027-01-01 02:00:00 UTC AssertionError" in text
    assert "Cancel the backfill" not in text
    assert len(root.open(url("execution"), kind="backfill").response.context["cl"].result_list) == 3


@pytest.mark.parametrize("more", [{}, {"again": "on"}])
def test_a_second_press_or_an_older_page_queues_nothing_twice(root, scheduler, trigger, more):
    first, second = (listing(root, trigger, end="2027-01-01", **more) for _ in range(2))
    first.submit()
    scheduler.advance(hours=1)
    for page in (first, second):
        assert "Nothing more was queued" in page.submit().text
    assert BackfillFire.objects.count() == 1
    assert "Queued 1 fire." in listing(root, trigger, end="2027-01-01", **more).submit().text


def test_fires_that_have_changed_since_they_were_listed_are_listed_anew(root, trigger):
    page = listing(root, trigger)
    trigger.reschedule("0 3 * * *")
    page = page.submit()
    assert "Nothing was queued" in page.text
    assert "03:00:00" in page.text
    assert not Trigger.objects.extra_fires().exists()
    assert "Queued 3 fires." in page.submit().text


def test_today_ends_when_the_fires_were_listed_and_a_long_list_shows_its_ends(root, scheduler):
    trigger = make_job().add_trigger(Every(minutes=1))
    trigger.pause()
    page = listing(root, trigger, "today", "today")
    assert "00:49:00 UTC … 621 more … Mon 2027-01-04 11:11:00 UTC" in page.text
    scheduler.jump(minutes=5)
    assert "Queued 721 fires." in page.submit().text


def test_mistakes_are_named_beside_what_was_typed(root, trigger):
    page = listing(root, trigger, "<i>soon")
    assert "“<i>soon” can't be read as a time" in page.text
    assert page.values["from"] == ["<i>soon"]
    assert "in the future" in listing(root, trigger, end="2027-02-01").text
    for start in ("", "2027-13-01T00:00Z", "2027-01-01 00:00"):
        assert ("p", {"class": "quartz-warning-box", "role": "alert"}) in (
            listing(root, trigger).submit(start=start).tags
        )
    assert "regular triggers" in root.open(url(trigger.job.run_now(), "backfill")).text
    assert not BackfillFire.objects.exists()


def test_asking_and_cancelling_take_the_right_to_operate(staff, scheduler, trigger):
    operator = staff("view_trigger", "view_jobdetail", "operate_jobdetail")
    assert url(trigger, "backfill") in operator.open(url(trigger.job)).html
    page = listing(operator, trigger)
    viewer = staff(*VIEW_ALL, "change_trigger")
    assert viewer.client.get(url(trigger, "backfill")).status_code == 403
    assert "no longer have the permission" in page.submit().text
    assert url(trigger, "backfill") not in viewer.open(url(trigger)).html + viewer.open(url(trigger.job)).html

    trigger.backfill(night(1), night(3))
    assert viewer.client.post(url(its_backfill(), "cancel")).status_code == 403
    operator = staff("view_trigger", "operate_jobdetail")
    assert "no backfill is under way" in operator.press(trigger, "cancel").text
    assert (
        "Cancelled 0 / 3 Backfill fires done: 0 of 3. The rest won't run."
        in operator.press(its_backfill(), "cancel").text
    )
    assert times(scheduler.advance(days=1)) == [night(5)]


def test_a_fire_that_a_retry_made_good_is_no_failure_once_that_run_is_removed(root, scheduler):
    @job(retries=1, keep_successes=1)
    def flaky(context):
        assert context.attempt == 2

    make_job(flaky).add_trigger(NIGHTLY, data={"text": "x" * 5000}).backfill(night(1), night(3))
    scheduler.advance(hours=1)
    assert "Without success 0" in root.open(url(its_backfill())).text


def test_its_page_shows_no_secret(root, scheduler):
    @job
    def leaks(context):
        raise RuntimeError(context.data["api_key"])

    make_job(leaks).add_trigger(NIGHTLY, data={"api_key": "sk-4711-0815"}).backfill(night(1), night(1))
    scheduler.run_due()
    html = root.open(url(its_backfill())).html
    assert "RuntimeError" in html
    assert "sk-4711" not in html


def test_whatever_else_cancels_it_says_so(root, scheduler):
    texts = []

    @job
    def watched(context):
        run = Execution.objects.get()
        texts.extend(root.open(url(row)).text for row in (run, run.job, its_backfill()))
        texts.append(root.press(run, "stop").text)

    trigger = make_job(watched).add_trigger(NIGHTLY, name="nightly")
    trigger.backfill(night(1), night(3))
    for action in ("unschedule", "delete"):
        assert "Backfill of “nightly”" in root.open(url(trigger, action)).text
    assert len(scheduler.run_due()) == 1
    assert ["Stop, and cancel the backfill" in text for text in texts[:3]] == [True] * 3
    assert "The rest of its backfill won't run." in texts[3]
    trigger.backfill(night(2), night(3))
    assert "Cancelled 1 backfill." in root.press(trigger.job, "stop").text
