import pytest
from django.core.exceptions import ValidationError

from django_quartz import At, Every, job, schedule
from django_quartz.models import Alert, Calendar, Execution, JobDetail, SpentFire, Thinning, Trigger
from django_quartz.signals import execution_finished
from django_quartz.store.prune import prune
from django_quartz.store.thinning import thin_now
from django_quartz.testing import ManualScheduler
from tests.support import START, at, make_job, nothing, statuses


@job(keep_successes=2)
def keeps_two(context):
    if context.scheduled_time.second in context.data.get("fails_at", ()) and context.attempt == 1:
        raise RuntimeError


def history():
    return [(run.scheduled_time.second, run.status) for run in Execution.objects.order_by("pk")]


def test_only_the_latest_successes_stay_beside_everything_else(scheduler):
    make_job(keeps_two, data={"fails_at": [1, 5]}).add_trigger(Every(seconds=1))
    scheduler.advance(seconds=6)
    assert history() == [(1, "failed"), (4, "succeeded"), (5, "failed"), (6, "succeeded")]
    assert Thinning.objects.get().scheduled_through == at(seconds=3)


def test_each_job_has_its_own_limit_and_the_row_overrides_the_code(scheduler):
    jobs = [make_job(keeps_two, "code"), make_job(keeps_two, "row", keep_successes=3), make_job(name="none")]
    for each in jobs:
        each.add_trigger(Every(seconds=1))
    jobs.append(schedule(nothing, Every(seconds=1), keep_successes=1).job)
    scheduler.advance(seconds=9)
    assert [each.executions.count() for each in jobs] == [2, 3, 10, 1]


def test_a_declaration_sets_it(db, settings):
    entry = {"target": "tests.support.nothing", "when": Every(seconds=1), "keep_successes": 4}
    settings.QUARTZ = {"JOBS": {"d": entry}}
    with ManualScheduler(now=START, declared=["d"]) as scheduler:
        scheduler.advance(seconds=9)
    assert Execution.objects.count() == 4


@pytest.mark.parametrize("limit", [0, -1, 1.5, True, "3"])
def test_a_limit_that_is_no_whole_number_from_one_up_is_refused(db, limit):
    with pytest.raises(ValidationError, match="keep_successes"):
        schedule(nothing, at(days=1), keep_successes=limit)


def test_a_zero_that_update_let_through_removes_nothing(scheduler):
    detail = make_job()
    detail.add_trigger(Every(seconds=1))
    JobDetail.objects.update(keep_successes=0)
    scheduler.advance(seconds=3)
    thin_now([detail.pk])
    assert Execution.objects.count() == 4


def test_advance_and_receivers_see_each_run_while_the_history_stays_small(scheduler):
    heard = []

    def receiver(execution, **_):
        heard.append(Execution.objects.count())

    execution_finished.connect(receiver)
    try:
        make_job(keep_successes=1).add_trigger(Every(seconds=1), data={"n": 1})
        runs = scheduler.advance(seconds=119)
    finally:
        execution_finished.disconnect(receiver)
    assert [(run.scheduled_time, run.trigger_data) for run in runs] == [
        (at(seconds=n), {"n": 1}) for n in range(120)
    ]
    assert len(heard) == 120
    assert max(heard) < 60
    with pytest.raises(ValidationError, match="no longer in the history"):
        runs[0].run_again()


@pytest.mark.parametrize("stretch", [2, 700])
def test_a_backlog_goes_when_the_limit_is_set(scheduler, monkeypatch, stretch):
    monkeypatch.setattr("django_quartz.store.thinning._STRETCH", stretch)
    detail = make_job()
    done = {"job": detail, "status": "succeeded", "scheduled_time": START, "finished_at": START}
    Execution.objects.bulk_create(Execution(**done) for _ in range(2 * stretch + 9))
    before = sorted(Execution.objects.ids())
    JobDetail.objects.update(keep_successes=3)
    detail.run_now()
    [last] = scheduler.run_due()
    assert sorted(Execution.objects.ids()) == [*before[-2:], last.pk]


def test_what_made_good_a_failure_stays_as_long_as_that(scheduler):
    detail = make_job(keeps_two, data={"fails_at": [0]}, retries=1, retry_delay=0.5)
    detail.add_trigger(Every(seconds=1))
    scheduler.advance(seconds=9)
    assert history() == [(0, "failed"), (0, "succeeded"), (8, "succeeded"), (9, "succeeded")]
    Execution.objects.filter(status="failed").delete()
    scheduler.advance(seconds=1)
    assert history() == [(9, "succeeded"), (10, "succeeded")]


@pytest.mark.parametrize("between", [At(at(hours=1)), Every(hours=1)], ids=["one-off", "repeating"])
def test_a_one_off_does_not_fire_again_after_it_had_another_schedule(scheduler, between):
    def put(when):
        return schedule(nothing, when, name="n", keep_successes=1, replace=True)

    put(START)
    scheduler.advance(minutes=1)
    put(between)
    scheduler.advance(hours=2)
    assert not Execution.objects.filter(scheduled_time=START).exists()
    put(START)
    assert scheduler.advance(minutes=1) == []
    Trigger.objects.get().reschedule(At(at(days=1)))
    Trigger.objects.get().reschedule(At(START))
    assert scheduler.advance(minutes=1) == []


def test_a_past_instant_that_never_fired_still_does(scheduler):
    for instant in (START, at(minutes=2), at(minutes=1)):
        scheduler.advance(minutes=3)
        schedule(nothing, instant, name="n", keep_successes=1, replace=True)
        assert statuses(scheduler.run_due()) == ["succeeded"]


def test_a_declared_one_off_does_not_fire_again_at_a_rollback(db, settings):
    ran = []
    for hours, when in enumerate([START, at(hours=1), START]):
        settings.QUARTZ = {
            "JOBS": {"d": {"target": "tests.support.nothing", "when": when, "keep_successes": 1}}
        }
        with ManualScheduler(now=at(hours=hours), declared=["d"]) as scheduler:
            ran += [run.scheduled_time for run in scheduler.advance(minutes=1)]
    assert ran == [START, at(hours=1)]


def test_a_one_off_that_a_calendar_moved_earlier_does_not_fire_again(scheduler):
    calendar = Calendar.objects.create(name="c", exclude_dates=[at(days=n).date() for n in range(2, 41)])
    detail = make_job(keep_successes=1)
    detail.add_trigger(at(days=40), name="t", calendar=calendar, on_excluded="previous")
    assert statuses(scheduler.advance(days=2)) == ["succeeded"]
    detail.run_now()
    scheduler.advance(days=35)
    list(prune(at(days=7)))
    detail.add_trigger(at(days=40), name="t", replace=True)
    assert scheduler.advance(days=40) == []
    list(prune(at(days=47)))
    assert not SpentFire.objects.exists()


def test_a_one_off_that_ran_before_the_upgrade_does_not_fire_again(scheduler):
    schedule(nothing, START, name="n")
    scheduler.run_due()
    Execution.objects.update(ends_trigger=None)
    schedule(nothing, at(minutes=1), name="n", keep_successes=1, replace=True)
    scheduler.advance(minutes=2)
    assert Execution.objects.count() == 1
    schedule(nothing, START, name="n", replace=True)
    assert scheduler.run_due() == []


def test_a_repeating_trigger_leaves_no_row_for_each_fire(scheduler):
    make_job(keeps_two).add_trigger(Every(seconds=1))
    scheduler.advance(seconds=9)
    assert not SpentFire.objects.exists()


def test_a_run_stays_until_the_fire_that_fell_inside_it_is_skipped(scheduler):
    @job(overlap="skip", keep_successes=1)
    def slow(context):
        context.sleep(10)

    detail = make_job(slow)
    detail.add_trigger(Every(minutes=1))
    inside = detail.add_trigger(at(seconds=5))
    inside.pause()
    scheduler.advance(minutes=3)
    assert [run.scheduled_time for run in Execution.objects.order_by("pk")] == [START, at(minutes=3)]
    inside.resume()
    assert statuses(scheduler.advance(minutes=1)) == ["skipped", "succeeded"]
    assert statuses(Execution.objects.order_by("pk")) == ["skipped", "succeeded"]


def test_how_far_it_was_thinned_outlasts_the_option_but_not_the_job(scheduler):
    detail = make_job(keep_successes=1)
    detail.add_trigger(Every(seconds=1))
    scheduler.advance(seconds=3)
    JobDetail.objects.update(keep_successes=None)
    scheduler.advance(seconds=3)
    list(prune(at(days=-1)))
    assert Thinning.objects.get().scheduled_through == at(seconds=2)
    detail.delete()
    list(prune(at(days=-1)))
    assert not Thinning.objects.exists()


def test_a_success_stays_until_the_alerts_have_counted_it(scheduler):
    detail = make_job(keep_successes=1)
    done = {"job": detail, "status": "succeeded", "scheduled_time": START, "finished_at": START}
    Execution.objects.bulk_create(Execution(**done) for _ in range(3))
    thin_now([detail.pk])
    assert Execution.objects.count() == 3
    detail.run_now()
    scheduler.run_due()
    assert Execution.objects.count() == 1


def test_failures_whose_successes_between_are_gone_are_no_streak(scheduler):
    detail = make_job(keeps_two, data={"fails_at": list(range(0, 60, 2))}, keep_successes=1, alert_after=2)
    detail.add_trigger(Every(seconds=1))
    scheduler.advance(seconds=59)
    assert Execution.objects.filter(status="succeeded").count() == 1
    assert not Alert.objects.exists()
