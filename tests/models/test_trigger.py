from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.core import serializers
from django.core.exceptions import ValidationError

from django_quartz import AlreadyScheduled, Cron, DailyWindow, Every, schedule
from django_quartz.models import Execution, JobDetail, Trigger
from django_quartz.testing import ManualScheduler
from tests.support import START, at, make_job, nothing, statuses, utc

BERLIN = ZoneInfo("Europe/Berlin")


def times(runs):
    return [run.scheduled_time for run in runs]


def test_half_past_two_runs_once_a_day_through_both_clock_changes(db):
    with ManualScheduler(utc(2027, 1, 1)) as scheduler:
        year = schedule(nothing, Cron("0 30 2 * * ?", tz="Europe/Berlin")).preview(365)
        for start, days in ((utc(2027, 3, 27), slice(85, 88)), (utc(2027, 10, 30), slice(302, 305))):
            Trigger.objects.pause()
            scheduler.jump(start - scheduler.now)
            Trigger.objects.resume()
            assert times(scheduler.advance(days=3)) == year[days]
    local = [time.astimezone(BERLIN) for time in year]
    assert len({time.date() for time in local}) == 365
    assert [f"{time:%m-%d %H:%M}" for time in local if f"{time:%H:%M}" != "02:30"] == ["03-28 03:00"]


def test_daily_intervals_keep_the_wall_time_of_their_own_zone(scheduler):
    start = utc(2027, 10, 29, 4)
    trigger = schedule(nothing, Every(days=1, tz="Europe/Berlin"), start_at=start)
    assert f"{trigger.preview(4)[-1].astimezone(BERLIN):%m-%d %H:%M}" == "11-01 06:00"


def test_weekday_four_is_thursday_in_unix_and_wednesday_in_quartz(scheduler):
    for expression, day in (("30 7 * * 4", "Thursday"), ("0 30 7 ? * 4", "Wednesday")):
        trigger = schedule(nothing, expression)
        assert f"{trigger.next_fire_time:%A}" == day
        assert day in trigger.schedule.describe()


def test_a_schedule_keeps_the_zone_that_it_was_stored_with(scheduler, settings):
    trigger = schedule(nothing, "0 0 6 * * ?")
    settings.TIME_ZONE = "Asia/Tokyo"
    trigger.refresh_from_db()
    assert trigger.preview(2) == [at(hours=18), at(hours=42)]


def test_one_job_has_many_triggers_with_names_of_their_own(scheduler):
    detail = make_job(data={"a": 1, "b": 1})
    detail.add_trigger(at(seconds=1), name="t", data={"b": 2})
    detail.add_trigger(at(seconds=2))
    make_job(name="other").add_trigger(at(days=1), name="t")
    with pytest.raises(AlreadyScheduled):
        detail.add_trigger(at(seconds=3), name="t")
    assert [run.data for run in scheduler.advance(seconds=5)] == [{"a": 1, "b": 2}, {"a": 1, "b": 1}]


def test_bounds_and_repeats(scheduler):
    counted = schedule(nothing, Every(seconds=10, repeat=2), start_at=at(seconds=5))
    bounded = schedule(nothing, DailyWindow("12:00", "13:00", minutes=20), end_at=at(minutes=40))
    scheduler.advance(days=2)
    assert times(counted.executions.order_by("pk")) == [at(seconds=s) for s in (5, 15, 25)]
    assert times(bounded.executions.order_by("pk")) == [at(minutes=m) for m in (0, 20, 40)]
    assert {trigger.state for trigger in Trigger.objects.all()} == {"complete"}


def test_a_start_in_the_past_sets_the_grid_but_fires_nothing_before_now(scheduler):
    assert schedule(nothing, Every(hours=1), start_at=at(minutes=-150)).next_fire_time == at(minutes=30)


def test_a_start_a_moment_ago_means_now(scheduler):
    start = START - timedelta(milliseconds=3)
    assert schedule(nothing, Every(days=1), start_at=start).next_fire_time == start


def test_order_is_fire_time_and_then_priority(scheduler):
    for name, seconds, priority in (("c", 2, 9), ("b", 1, 1), ("a", 1, 5)):
        schedule(nothing, at(seconds=seconds), name=name, priority=priority)
    scheduler.jump(seconds=5)
    assert [run.job.name for run in scheduler.run_due()] == ["a", "b", "c"]


def test_jitter_delays_the_start_and_is_not_lateness(scheduler):
    schedule(nothing, Every(minutes=1, repeat=19), jitter=300, misfire="skip")
    runs = scheduler.advance(hours=1)
    assert times(runs) == [at(minutes=minute) for minute in range(20)]
    delays = {(run.started_at - run.scheduled_time).total_seconds() for run in runs}
    assert len(delays) > 10
    assert 0 <= min(delays) <= max(delays) <= 300


@pytest.mark.parametrize("what", ["trigger", "job", "queryset", "field", "update"])
def test_resuming_makes_no_burst_and_keeps_the_grid(scheduler, what):
    trigger = schedule(nothing, Every(seconds=5))

    def set_paused(paused):
        if what == "field":
            trigger.job.paused = paused
            trigger.job.save()
        elif what == "update":
            JobDetail.objects.update(paused=paused)
        else:
            row = {"trigger": trigger, "job": trigger.job, "queryset": Trigger.objects.all()}[what]
            row.pause() if paused else row.resume()
        trigger.refresh_from_db()

    scheduler.advance(seconds=7)
    set_paused(True)
    assert (trigger.state, scheduler.advance(seconds=20)) == ("paused", [])
    assert trigger.preview(1) == [at(seconds=30)]
    set_paused(False)
    assert (trigger.state, trigger.previous_fire_time) == ("waiting", at(seconds=5))
    assert times(scheduler.advance(seconds=3)) == [at(seconds=30)]
    assert Execution.objects.count() == 3


def test_a_trigger_needs_both_its_own_and_its_jobs_pause_lifted(scheduler):
    trigger = schedule(nothing, at(seconds=1))
    trigger.pause()
    trigger.job.pause()
    trigger.job.resume()
    assert scheduler.advance(days=1) == []
    trigger.resume()
    assert times(scheduler.run_due()) == [at(seconds=1)]


def test_fires_that_were_overdue_before_a_pause_do_not_vanish(scheduler):
    trigger = schedule(nothing, Every(seconds=10))
    scheduler.jump(seconds=25)
    trigger.pause()
    scheduler.jump(seconds=100)
    trigger.resume()
    missed = Execution.objects.get()
    assert (missed.status, missed.scheduled_time) == ("missed", START)
    assert missed.reason.startswith("3 fires")


def test_rescheduling_records_the_overdue_fire_that_it_discards(scheduler):
    trigger = schedule(nothing, "0 30 12 * * ?")
    scheduler.jump(hours=1)
    trigger.reschedule("0 0 15 * * ?")
    assert trigger.next_fire_time == at(hours=3)
    assert [(run.status, run.scheduled_time) for run in trigger.executions.all()] == [
        ("missed", at(minutes=30))
    ]


def test_rescheduling_never_repeats_the_fire_that_has_just_run(scheduler):
    trigger = schedule(nothing, "0 0 12 * * ?")
    scheduler.run_due()
    trigger.reschedule("0 0 * * * ?")
    assert trigger.next_fire_time == at(hours=1)


def test_rescheduling_undoes_unscheduling_and_running_out(scheduler):
    trigger = schedule(nothing, Every(hours=1, repeat=1))
    scheduler.advance(minutes=10)
    assert (trigger.unschedule(), trigger.state, trigger.preview()) == (True, "complete", [])
    trigger.reschedule(trigger.schedule)
    assert times(scheduler.advance(minutes=110)) == [at(hours=1)]
    trigger.reschedule(trigger.schedule)
    assert times(scheduler.advance(days=1)) == [at(hours=2), at(hours=3)]


def test_a_bad_reschedule_changes_nothing(scheduler):
    trigger = schedule(nothing, "@daily")
    with pytest.raises(ValidationError, match="never fire"):
        trigger.reschedule("0 0 0 30 2 ?")
    assert trigger.schedule == Trigger.objects.get().schedule == Cron("@daily")


def test_other_edits_leave_an_overdue_fire_alone(scheduler):
    trigger = schedule(nothing, Every(hours=1))
    scheduler.jump(seconds=30)
    trigger.priority, trigger.data, trigger.end_at, trigger.misfire = 1, {"a": 1}, at(days=1), "skip"
    trigger.save()
    assert [(run.scheduled_time, run.data) for run in scheduler.run_due()] == [(START, {"a": 1})]


def test_moving_the_end_completes_and_revives(scheduler):
    trigger = schedule(nothing, Every(hours=1))
    scheduler.advance(minutes=1)
    trigger.end_at = at(minutes=30)
    trigger.save()
    assert (trigger.state, scheduler.advance(minutes=89)) == ("complete", [])
    Trigger.objects.update(end_at=None)
    assert times(scheduler.advance(minutes=30)) == [at(hours=2)]


def test_saving_an_old_instance_rewinds_nothing(scheduler):
    old = schedule(nothing, Every(seconds=10))
    scheduler.advance(seconds=25)
    Trigger.objects.get().pause()
    old.priority = 7
    old.save()
    new = Trigger.objects.get()
    assert (new.priority, new.paused, new.next_fire_time, new.times_fired) == (7, True, at(seconds=30), 3)


def test_saving_does_not_bring_back_what_was_unscheduled_or_deleted(scheduler):
    old = schedule(nothing, Every(seconds=10))
    Trigger.objects.unschedule()
    old.schedule = Every(seconds=5)
    old.save()
    assert scheduler.advance(minutes=1) == []
    Trigger.objects.all().delete()
    with pytest.raises(Trigger.DoesNotExist):
        old.save()


def test_a_trigger_can_be_made_like_any_model(scheduler):
    Trigger.objects.create(job=make_job(), schedule="0 1 12 * * ?")
    assert statuses(scheduler.advance(minutes=1)) == ["succeeded"]


def test_rows_survive_dumpdata_and_loaddata(scheduler):
    schedule(nothing, Cron("0 0 9 * * ?", tz="Asia/Tokyo"), data={"a": 1})
    dump = serializers.serialize("json", [*JobDetail.objects.all(), *Trigger.objects.all()])
    JobDetail.objects.all().delete()
    for row in serializers.deserialize("json", dump):
        row.save()
    assert [(run.scheduled_time, run.data) for run in scheduler.advance(days=1)] == [(at(hours=12), {"a": 1})]


def test_run_nows_and_retries_keep_their_times(scheduler):
    detail = make_job()
    detail.add_trigger("@daily")
    run_now = detail.run_now()
    scheduler.run_due()
    with pytest.raises(ValidationError, match="run-now"):
        run_now.reschedule("@hourly")
    assert detail.triggers.update(schedule="0 0 13 * * ?") == 1
    assert times(scheduler.advance(hours=2)) == [at(hours=1)]


def test_a_new_count_of_repeats_starts_now(scheduler):
    trigger = schedule(nothing, Every(hours=1))
    scheduler.advance(minutes=150)
    trigger.reschedule(Every(hours=1, repeat=3))
    assert len(scheduler.advance(days=1)) == 4


def test_unscheduling_records_what_was_overdue(scheduler):
    trigger = schedule(nothing, Every(seconds=10))
    scheduler.jump(seconds=15)
    trigger.unschedule()
    assert Execution.objects.get(status="missed").reason.startswith("2 fires")


def test_bounds_in_a_repeated_hour_are_instants(scheduler):
    start, end = (
        datetime(2027, 10, 31, 2, 45, tzinfo=BERLIN),
        datetime(2027, 10, 31, 2, 15, fold=1, tzinfo=BERLIN),
    )
    for _ in range(2):
        trigger = schedule(nothing, Every(minutes=30), name="r", start_at=start, end_at=end, replace=True)
    assert (trigger.preview(), trigger.version) == ([utc(2027, 10, 31, 0, 45), utc(2027, 10, 31, 1, 15)], 0)


def test_an_operation_keeps_unsaved_edits(scheduler):
    trigger = schedule(nothing, "@daily")
    trigger.priority = 9
    trigger.pause()
    trigger.save()
    assert Trigger.objects.values_list("priority", "paused").get() == (9, True)


def test_shortcuts_that_would_leave_fire_times_wrong_are_refused(scheduler):
    with pytest.raises(ValidationError, match="next_fire_time"):
        Trigger.objects.update(next_fire_time=START)
    with pytest.raises(TypeError, match="schedule_many"):
        Trigger.objects.bulk_create([])
