"""Run again repeats a fire, which may have had many attempts."""

import pytest

from django_quartz import job
from django_quartz.models import Execution, JobDetail, Trigger
from tests.admin.pages import url
from tests.admin.situations import start_run
from tests.admin.test_states import badges
from tests.support import START, at, make_job, statuses

pytestmark = pytest.mark.usefixtures("scheduler")


@job(retries=2, retry_delay=60)
def bill(context):
    if context.job_data.get("broken"):
        raise RuntimeError


@pytest.fixture
def trigger():
    return make_job(bill, data={"broken": True}).add_trigger(START)


def mend():
    JobDetail.objects.update(data={})


def test_all_attempts_at_a_fire_and_at_its_reruns_make_one_rerun(root, scheduler, trigger):
    trigger.job.add_trigger(START, name="at the same time")
    scheduler.advance(hours=1)[0].run_again()
    scheduler.advance(hours=1)
    mend()
    assert statuses(Execution.objects.all()) == ["failed"] * 9

    assert "Queued 2 runs." in root.act("run_again", *Execution.objects.all()).text
    assert statuses(scheduler.run_due()) == ["succeeded"] * 2
    assert len(Execution.objects.run_again()) == 2


def test_a_fire_that_has_an_attempt_to_come_is_left_out(root, scheduler, trigger):
    first, _second = scheduler.advance(seconds=90)

    for page in (root.act("run_again", first), root.press(first, "run_again")):
        assert f"Not done for {first}: Another attempt at its fire is still to come." in page.text
    assert not Trigger.objects.filter(kind="rerun").exists()

    trigger.unschedule()
    assert "Queued 1 run." in root.press(first, "run_again").text


def test_a_fire_that_is_running_is_left_out(root, scheduler, trigger):
    [first] = scheduler.run_due()
    trigger.unschedule()
    retry = start_run(trigger, kind="retry", repeats_id=first.pk, attempt=2)

    for run in (first, retry):
        assert f"Its fire is still going on, in run #{retry.pk}." in root.act("run_again", run).text
    assert not Trigger.objects.filter(kind="rerun").exists()


def test_a_rerun_that_waits_covers_every_attempt_at_its_fire(root, scheduler, trigger):
    first, _second, third = scheduler.advance(hours=1)
    root.press(first, "run_again")

    assert "wasn't queued twice" in root.press(third, "run_again").text


@pytest.mark.parametrize("how", ["with the success", "on its page"])
def test_a_failure_that_was_made_good_is_repeated_only_on_purpose(root, scheduler, trigger, how):
    [failed] = scheduler.run_due()
    mend()
    [success] = scheduler.advance(hours=1)

    assert f"Its fire has since succeeded, in run #{success.pk}." in root.act("run_again", failed).text
    assert scheduler.run_due() == []

    root.press(failed, "run_again") if how == "on its page" else root.act("run_again", failed, success)
    assert statuses(scheduler.run_due()) == ["succeeded"]


@pytest.mark.parametrize("repeated", [0, 2])
def test_a_failed_one_off_says_what_became_of_its_latest_rerun(root, scheduler, trigger, repeated):
    scheduler.advance(hours=1)[repeated].run_again()
    *_, failed = scheduler.advance(hours=1)
    assert f"✕ Failed It has fired, and run #{failed.pk} ended" in root.open(url(trigger)).text

    mend()
    failed.run_again()
    [success] = scheduler.run_due()

    assert f"✓ Succeeded It has fired, and run #{success.pk} ended" in root.open(url(trigger)).text
    assert badges(root, trigger) == {"Succeeded"}


def test_a_one_off_with_a_new_time_is_not_judged_by_a_rerun_of_its_old_fire(root, scheduler, trigger):
    old = scheduler.advance(hours=1)[0]
    trigger.reschedule(at(hours=2))
    scheduler.advance(hours=2)
    mend()
    old.run_again()
    scheduler.run_due()

    assert "✕ Failed It has fired" in root.open(url(trigger)).text


def test_a_retry_that_has_fired_says_how_its_run_ended(root, scheduler, trigger):
    scheduler.advance(seconds=90)
    mend()
    scheduler.advance(hours=1)

    second, third = (root.open(url(each, "live")).text for each in trigger.follow_ups.order_by("pk"))

    assert "✕ Failed It has fired" in second
    assert "✓ Succeeded It has fired" in third
