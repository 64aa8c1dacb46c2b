"""Which past fires a backfill chooses, and what it refuses."""

from datetime import date, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.core.exceptions import ValidationError
from django.db import transaction

from django_quartz import After, At, Cron, Every, job
from django_quartz.models import BackfillFire, Calendar, Execution, Trigger, backfill_reasons
from django_quartz.models.backfill_plan import plan_backfill
from django_quartz.store.prune import prune
from tests.support import START, at, make_job, statuses, utc

NIGHTLY = "0 2 * * *"
BERLIN = ZoneInfo("Europe/Berlin")


def night(day):
    """Day 4 is the last before START."""
    return utc(2027, 1, 1, 2) + timedelta(days=day - 1)


def times(runs):
    return [run.scheduled_time for run in runs]


def left_out(trigger, start, end, again=False):
    plan = plan_backfill(Trigger.objects.get(pk=trigger.pk), start, end, again)
    return {fire.time: reason.why for fire, reason in plan.left_out.items()}


@pytest.fixture
def failing():
    """The scheduled times for which the job `picky` fails."""
    return set()


@pytest.fixture
def picky(scheduler, failing):
    @job
    def picky(context):
        assert context.scheduled_time not in failing

    return make_job(picky)


def test_a_new_trigger_runs_each_past_fire_in_order_with_its_times_and_data(scheduler):
    trigger = make_job().add_trigger(NIGHTLY, data={"region": "EU"})

    assert trigger.backfill(night(-89), night(-87)) == 3

    runs = scheduler.run_due()
    assert times(runs) == [run.nominal_time for run in runs] == [night(-89), night(-88), night(-87)]
    assert [run.previous_fire_time for run in runs] == [night(-90), night(-89), night(-88)]
    assert {(run.kind, run.status, run.data["region"], run.lateness) for run in runs} == {
        ("backfill", "succeeded", "EU", timedelta())
    }
    trigger.refresh_from_db()
    assert (trigger.next_fire_time, trigger.previous_fire_time, trigger.times_fired) == (night(5), None, 0)


def test_the_trigger_s_zone_and_calendar_decide_the_times(scheduler):
    weekends = Calendar.objects.create(name="weekdays", exclude_weekdays=["SAT", "SUN"], tz="Europe/Berlin")
    detail = make_job()
    detail.add_trigger(Cron("30 2 * * *", tz=BERLIN)).backfill(utc(2026, 3, 28), utc(2026, 3, 31))
    assert times(scheduler.run_due()) == [
        utc(2026, 3, 28, 1, 30),
        utc(2026, 3, 29, 1),
        utc(2026, 3, 30, 0, 30),
    ]

    first = detail.add_trigger(Cron("0 9 1 * *", tz=BERLIN), calendar=weekends, on_excluded="next")
    assert first.backfill(utc(2026, 11, 2), utc(2026, 11, 3)) == 1
    [run] = scheduler.run_due()
    assert (run.scheduled_time, run.nominal_time) == (utc(2026, 11, 2, 8), utc(2026, 11, 1, 8))


@pytest.mark.parametrize(
    ("every", "start_at", "since", "expected"),
    [
        (Every(hours=7), at(hours=1), at(hours=-14), [at(hours=-13), at(hours=-6)]),
        (Every(weeks=5, tz=BERLIN), at(days=1), utc(2026, 9, 1), [
            utc(2026, 9, 22, 11), utc(2026, 10, 27, 12), utc(2026, 12, 1, 12)
        ]),
        (Every(months=2, tz="UTC"), utc(2027, 1, 31), utc(2026, 7, 1), [
            utc(2026, 7, 31), utc(2026, 9, 30), utc(2026, 11, 30)
        ]),
        (Every(hours=1, repeat=3), at(hours=1), at(days=-1), []),
    ],
    ids=["elapsed", "wall time", "ends of months", "counted"],
)  # fmt: skip
def test_an_interval_keeps_its_phase_before_its_start(scheduler, every, start_at, since, expected):
    assert make_job().add_trigger(every, start_at=start_at).backfill(since, START) == len(expected)
    assert times(scheduler.run_due()) == expected


def test_a_trigger_has_no_fires_after_its_end(scheduler):
    trigger = make_job().add_trigger(NIGHTLY, end_at=night(5))
    scheduler.advance(days=4)
    assert trigger.backfill(night(4), scheduler.now, again=True) == 2


def test_successes_are_left_out_however_they_came_about_unless_again(scheduler, picky, failing, monkeypatch):
    trigger = picky.add_trigger(NIGHTLY)
    trigger.backfill(night(4), night(4))
    failing |= {night(6), night(7), night(8)}
    runs = {run.scheduled_time: run for run in scheduler.advance(days=4)}
    runs[night(6)].run_again()
    [failed_again] = scheduler.run_due()
    failing.clear()
    failed_again.run_again()
    scheduler.run_due()

    succeeded = dict.fromkeys([night(4), night(5), night(6)], "succeeded")
    assert left_out(trigger, night(3), night(8)) == succeeded
    monkeypatch.setattr(backfill_reasons, "_FEW_FIRES", 0)
    assert left_out(trigger, night(3), night(8)) == succeeded
    assert trigger.backfill(night(3), night(8)) == 3
    assert times(scheduler.run_due()) == [night(3), night(7), night(8)]
    assert trigger.backfill(night(3), night(8)) == 0
    assert trigger.backfill(night(3), night(8), again=True) == 6


@pytest.mark.parametrize("few_fires", [0, 100])
def test_another_trigger_s_successes_do_not_count(scheduler, monkeypatch, few_fires):
    monkeypatch.setattr(backfill_reasons, "_FEW_FIRES", few_fires)
    detail = make_job()
    europe, asia = (detail.add_trigger(NIGHTLY, data={"region": name}) for name in ("EU", "Asia"))
    scheduler.advance(days=1)
    asia.pause()
    europe.backfill(night(4), night(4))
    scheduler.advance(days=1)[-1].run_again()
    scheduler.run_due()
    assert left_out(asia, night(4), night(6)) == {night(5): "succeeded"}


def test_a_success_still_counts_when_its_backfill_or_rerun_has_been_deleted(scheduler, picky, failing):
    trigger, other = (picky.add_trigger(NIGHTLY, start_at=night(day)) for day in (5, 9))
    failing.add(night(5))
    scheduler.advance(days=1)[0].run_again()
    failing.clear()
    trigger.backfill(night(4), night(4))
    other.backfill(night(3), night(3))
    scheduler.run_due()
    Trigger.objects.extra_fires().delete()
    assert left_out(trigger, night(3), night(5)) == {night(4): "succeeded", night(5): "succeeded"}


def test_a_fire_that_a_calendar_has_moved_since_it_ran_is_left_out(scheduler):
    calendar = Calendar.objects.create(name="closed", tz="UTC")
    trigger = make_job().add_trigger("0 2 5 * *", calendar=calendar, on_excluded="next")
    scheduler.advance(days=3)
    calendar.exclude_weekdays = ["TUE"]
    calendar.save()
    assert left_out(trigger, night(5), night(7)) == {night(6): "succeeded"}


def test_queued_times_are_left_out_even_with_again(scheduler, picky, failing):
    picky.retries, picky.retry_delay = 1, 10 * 86400
    picky.save()
    trigger = picky.add_trigger(NIGHTLY)
    failing.add(night(5))
    scheduler.advance(days=2)[-1].run_again()
    trigger.backfill(night(4), night(4))
    scheduler.jump(days=2)

    assert left_out(trigger, night(3), night(8), again=True) == {
        night(4): "backfilling",
        night(5): "repeating",
        night(6): "repeating",
        night(7): "due",
        night(8): "due",
    }


def test_a_running_time_is_left_out(scheduler):
    @job
    def looks(context):
        return list(left_out(trigger, night(4), night(5), again=True).values())

    trigger = make_job(looks).add_trigger(NIGHTLY)
    assert scheduler.advance(days=1)[0].result == ["running"]


def test_times_that_passed_during_a_pause_are_not_taken_for_due(scheduler):
    trigger = make_job().add_trigger(NIGHTLY)
    trigger.pause()
    scheduler.advance(days=2)
    assert trigger.backfill(night(5), night(6)) == 2
    trigger.resume()
    assert times(scheduler.run_due()) == [night(5), night(6)]


def test_it_refuses_without_again_where_pruning_may_have_removed_a_success(scheduler):
    trigger = make_job().add_trigger("0 2 * * MON")
    scheduler.advance(days=45)
    list(prune(scheduler.now - timedelta(days=30)))

    with pytest.raises(ValidationError, match=r"fires up to 2027-01-18 02:00:00 UTC have succeeded.*again"):
        trigger.backfill(START, scheduler.now)
    assert trigger.backfill(night(19), scheduler.now) == 0
    assert trigger.backfill(START, scheduler.now, again=True) == 6


def test_times_before_the_trigger_was_made_need_no_again_until_a_backfill_may_be_forgotten(scheduler):
    detail = make_job()
    scheduler.jump(days=40)
    trigger = detail.add_trigger("0 2 1 1 *")
    scheduler.jump(days=40)
    assert trigger.backfill(night(1), night(1)) == 1
    scheduler.advance(days=31)
    assert trigger.backfill(night(1), night(1)) == 0
    list(prune(scheduler.now - timedelta(days=30)))
    assert not BackfillFire.objects.exists()
    with pytest.raises(ValidationError, match="again"):
        trigger.backfill(night(1), night(1))


def test_it_refuses_without_again_where_keep_successes_has_removed_one(scheduler):
    trigger = make_job(keep_successes=2).add_trigger(NIGHTLY)
    scheduler.advance(days=3)

    with pytest.raises(ValidationError, match="up to 2027-01-05 02:00:00 UTC"):
        trigger.backfill(night(1), night(7))
    assert trigger.backfill(night(6), night(7)) == 0
    assert trigger.backfill(night(1), night(4)) == 4


def test_a_trigger_of_unknown_age_is_as_old_as_its_job(scheduler):
    detail = make_job()
    scheduler.jump(days=40)
    trigger = detail.add_trigger(NIGHTLY)
    assert len(plan_backfill(trigger, night(3), night(6), False).to_run) == 4
    Trigger.objects.update_locked(created_at=None)
    with pytest.raises(ValidationError, match="again"):
        trigger.backfill(night(3), night(6))
    assert trigger.backfill(night(3), night(4)) == 2


def test_a_one_off_for_a_past_time_may_have_run_when_it_was_made(scheduler):
    trigger = make_job().add_trigger(At(night(1)))
    assert left_out(trigger, night(1), night(1)) == {night(1): "due"}
    scheduler.advance(days=31)
    Execution.objects.all().delete()
    with pytest.raises(ValidationError, match="again"):
        trigger.backfill(night(1), night(1))


@pytest.mark.parametrize(
    ("start", "end", "again", "message"),
    [
        (START.replace(tzinfo=None), START, False, "no time zone"),
        (night(1), date(2027, 1, 2), False, "aware datetime"),
        (night(2), night(1), False, "ends before it begins"),
        (night(1), at(seconds=1), False, "in the future"),
        (at(days=1), at(days=2), False, "in the future"),
        (night(1), night(1), "no", "True or False"),
        (at(days=-3650), START, True, "more than 10,000 fires. End it at 2017-01-06 14:46:39 UTC"),
    ],
)
def test_bad_input_is_refused_and_stores_nothing(scheduler, start, end, again, message):
    trigger = make_job().add_trigger(Every(seconds=1))
    with pytest.raises(ValidationError, match=message):
        trigger.backfill(start, end, again)
    assert (Trigger.objects.get().first_backfilled_at, BackfillFire.objects.count()) == (None, 0)


def test_ten_thousand_fires_are_one_due_trigger(scheduler):
    trigger = make_job().add_trigger("* * * * * ?", start_at=at(days=1))
    assert trigger.backfill(at(seconds=-9999), START) == 10_000
    assert Trigger.objects.filter(due_at__lte=START).count() == 1


def test_a_trigger_without_times_says_what_to_backfill_instead(scheduler):
    extract = make_job(name="extract")
    make_job(name="transform").add_trigger(After("DEFAULT.extract"))
    refusals = {
        make_job(name="load").add_trigger(After("DEFAULT.transform")): "Backfill DEFAULT.extract,",
        extract.add_trigger(Every(hours=1, from_end=True)): "a trigger with fixed times",
        extract.run_now(): "regular triggers",
    }
    for trigger, message in refusals.items():
        with pytest.raises(ValidationError, match=message):
            trigger.backfill(night(1), night(2))


def test_it_is_undone_with_the_caller_s_transaction(scheduler):
    trigger = make_job().add_trigger(NIGHTLY)
    with transaction.atomic():
        assert trigger.backfill(night(1), night(2)) == 2
        transaction.set_rollback(True)
    assert scheduler.run_due() == []
    assert trigger.backfill(night(1), night(2)) == 2
    assert statuses(scheduler.run_due()) == ["succeeded"] * 2
