import pytest

from django_quartz import Every, InvalidSchedule, job
from django_quartz.models import Calendar, Execution
from django_quartz.schedules import schedule_from_json
from tests.pipelines.steps import make_step, story
from tests.support import START, at, make_job, statuses

FIVE_MINUTES = Every(minutes=5, from_end=True)


def starts(runs):
    return [(run.started_at - START).total_seconds() / 60 for run in runs]


@pytest.mark.parametrize("overlap", ["wait", "skip", "allow"])
@pytest.mark.parametrize(("minutes", "expected"), [(2, [0, 7, 14, 21]), (12, [0, 17])])
def test_it_counts_from_each_runs_end(scheduler, overlap, minutes, expected):
    its_job = make_step("a", FIVE_MINUTES, overlap=overlap, data={"seconds": minutes * 60})
    runs = scheduler.advance(minutes=22)
    assert starts(runs) == expected
    assert [run.scheduled_time for run in runs] == [run.started_at for run in runs]
    assert its_job.triggers.get().next_fire_time == at(minutes=expected[-1] + minutes + 5)


def test_it_counts_from_the_last_attempt(scheduler):
    its_job = make_step("a", FIVE_MINUTES, retries=1, retry_delay=600, data={"failing_attempts": 2})
    assert starts(scheduler.advance(minutes=7)) == [0]
    assert its_job.triggers.regular().get().state == "blocked"
    assert starts(scheduler.advance(minutes=9)) == [10, 15]


def test_it_goes_on_when_its_retry_is_cancelled(scheduler):
    its_job = make_step("a", FIVE_MINUTES, retries=1, retry_delay=600, data={"failing_attempts": 1})
    scheduler.run_due()
    its_job.triggers.extra_fires().delete()
    assert starts(scheduler.advance(minutes=6)) == [5]


def test_it_counts_from_when_a_run_was_abandoned(scheduler):
    @job
    def hang(context):
        context.sleep(600)
        Execution.objects.get(pk=context.execution_id).abandon()

    trigger = make_job(hang).add_trigger(FIVE_MINUTES)
    scheduler.run_due()
    trigger.refresh_from_db()
    assert trigger.next_fire_time == at(minutes=15)


def test_a_run_now_doesnt_move_it(scheduler):
    its_job = make_step("a", FIVE_MINUTES)
    scheduler.advance(minutes=2)
    its_job.run_now()
    assert starts(scheduler.advance(minutes=4)) == [2, 5]


@pytest.mark.parametrize("policy", ["fire_once", "fire_all", "skip"])
def test_downtime_leaves_one_fire_overdue(scheduler, policy):
    make_step("a").add_trigger(FIVE_MINUTES, misfire=policy)
    scheduler.jump(minutes=62)
    first, second = scheduler.advance(minutes=6)
    assert (first.status, first.scheduled_time) == ("missed" if policy == "skip" else "succeeded", START)
    assert starts([second]) == [67]


def test_edits_keep_the_end_that_it_counts_from(scheduler):
    trigger = make_step("a", FIVE_MINUTES, data={"seconds": 120}).triggers.get()
    scheduler.advance(minutes=3)
    trigger.end_at = at(days=1)
    trigger.save()
    assert trigger.preview(2) == [at(minutes=7), at(minutes=12)]
    trigger.reschedule(Every(minutes=20, from_end=True))
    assert trigger.next_fire_time == at(minutes=22)
    trigger.reschedule(Every(minutes=20))
    assert starts(scheduler.advance(minutes=40)) == [20, 40]


def test_a_pause_during_a_long_run_records_no_missed_fire(scheduler):
    @job
    def long(context):
        context.sleep(3600)
        trigger.pause()
        trigger.resume()

    trigger = make_job(long).add_trigger(FIVE_MINUTES)
    scheduler.run_due()
    trigger.refresh_from_db()
    assert (statuses(Execution.objects.all()), trigger.next_fire_time) == (["succeeded"], at(minutes=65))


def test_it_keeps_to_its_calendar_and_its_end(scheduler):
    calendar = Calendar.objects.create(name="days", exclude_weekdays=["TUE"])
    its_job = make_step("a", data={"seconds": 3600})
    trigger = its_job.add_trigger(Every(hours=20, from_end=True), calendar=calendar, end_at=at(hours=61))
    runs = scheduler.advance(days=9)
    assert (story(runs), starts(runs)) == ("a a", [0, 41 * 60])
    trigger.refresh_from_db()
    assert trigger.state == "complete"


def test_the_value_describes_itself_and_is_stored_whole():
    assert FIVE_MINUTES.describe() == "Every 5 minutes, counted from the end of the last run"
    assert repr(FIVE_MINUTES) == "Every(minutes=5, from_end=True)"
    assert schedule_from_json(FIVE_MINUTES.to_json()) == FIVE_MINUTES != Every(minutes=5)
    with pytest.raises(InvalidSchedule, match="Give its trigger an end"):
        Every(minutes=5, from_end=True, repeat=3)
