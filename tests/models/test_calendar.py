from datetime import date

import pytest
from django.core.exceptions import ValidationError
from django.db.models import ProtectedError

from django_quartz import Cron, Every, schedule
from django_quartz.models import Calendar, Trigger
from django_quartz.testing import ManualScheduler
from tests.support import START, at, nothing, utc

WEEKEND = ["SAT", "SUN"]


@pytest.fixture
def march(db):
    with ManualScheduler(utc(2029, 3, 1)) as scheduler:
        yield scheduler


@pytest.fixture
def business(march):
    calendar = Calendar.objects.create(name="business", exclude_weekdays=WEEKEND, exclude_holidays="DE")
    schedule(nothing, "0 0 18 L * ?", calendar=calendar, on_excluded="previous")
    return calendar


def test_the_last_business_day_avoids_good_friday(march, business):
    [run] = march.advance(days=31)
    assert (run.scheduled_time, run.nominal_time) == (utc(2029, 3, 29, 18), utc(2029, 3, 31, 18))


def test_a_fire_that_was_moved_does_not_run_again_when_the_calendar_changes(march, business):
    assert len(march.advance(days=29)) == 1
    business.exclude_holidays = ""
    business.save()
    assert march.advance(days=20) == []
    assert Trigger.objects.get().next_fire_time == utc(2029, 4, 30, 18)


def test_a_fire_that_an_edit_moves_into_the_past_runs_at_once(march, business):
    Trigger.objects.update(misfire="skip")
    march.advance(days=28, hours=12)
    Calendar.objects.update(exclude_dates=["2029-03-29"])
    [run] = march.advance(days=10)
    assert (run.status, run.started_at) == ("succeeded", utc(2029, 3, 29, 12))
    assert run.nominal_time == utc(2029, 3, 31, 18)


def test_c_means_the_first_included_day(db):
    with ManualScheduler(utc(2027, 6, 1)):
        Calendar.objects.create(name="weekdays", exclude_weekdays=WEEKEND)
        assert schedule(nothing, "0 0 9 5C * ?", calendar="weekdays").next_fire_time == utc(2027, 6, 7, 9)
        assert schedule(nothing, "0 0 9 5C * ?").next_fire_time == utc(2027, 6, 5, 9)


def test_editing_a_base_recomputes_the_triggers_of_what_builds_on_it(scheduler):
    base = Calendar.objects.create(name="base")
    derived = Calendar.objects.create(name="derived", base=base, exclude_dates=[date(2027, 1, 6)])
    trigger = schedule(nothing, "0 0 9 * * ?", calendar=derived)
    base.exclude_dates = "2027-01-05,\n2027-01-07"
    base.save()
    trigger.refresh_from_db()
    assert trigger.next_fire_time == utc(2027, 1, 8, 9)
    assert Calendar.objects.get(name="base").exclude_dates == ["2027-01-05", "2027-01-07"]
    assert not Calendar.objects.get(name="derived").includes(utc(2027, 1, 5, 9))


def test_a_one_off_that_an_edit_excludes_comes_back_with_the_next_edit(scheduler):
    calendar = Calendar.objects.create(name="c")
    schedule(nothing, at(days=1), calendar=calendar)
    for dates, state in ((["2027-01-05"], "complete"), ([], "waiting")):
        calendar.exclude_dates = dates
        calendar.save()
        assert Trigger.objects.get().state == state
    assert len(scheduler.advance(days=2)) == 1


def test_an_edit_revives_neither_the_unscheduled_nor_the_fired(scheduler):
    calendar = Calendar.objects.create(name="c", exclude_dates=["2027-02-01"])
    schedule(nothing, "@daily", calendar=calendar).unschedule()
    schedule(nothing, at(hours=1), calendar=calendar)
    scheduler.advance(hours=2)
    Calendar.objects.update(exclude_dates=[])
    assert scheduler.advance(days=3) == []


def test_a_trigger_can_take_and_drop_a_calendar(scheduler):
    trigger = schedule(nothing, "0 0 9 * * ?")
    trigger.calendar = Calendar.objects.create(name="c", exclude_weekdays=["TUE"])
    trigger.save()
    assert trigger.next_fire_time == utc(2027, 1, 6, 9)
    trigger.calendar = None
    trigger.save()
    assert trigger.next_fire_time == utc(2027, 1, 5, 9)


def test_a_calendar_that_excludes_everything_is_refused(db):
    with pytest.raises(ValidationError, match="exclude"):
        Calendar.objects.create(name="c", exclude_cron="* * * * * ?")
    assert not Calendar.objects.exists()


def test_a_base_may_not_lead_back(db):
    first = Calendar.objects.create(name="first")
    second = Calendar.objects.create(name="second", base=first)
    for base in (second, first):
        first.base = base
        with pytest.raises(ValidationError, match="leads back"):
            first.save()
    assert Calendar.objects.get(name="first").base is None


def test_a_trigger_that_its_calendar_never_lets_fire_is_refused(scheduler):
    Calendar.objects.create(name="weekdays", exclude_weekdays=WEEKEND)
    with pytest.raises(ValidationError, match="excludes every time"):
        schedule(nothing, Cron.weekly("SAT", 9, 0), calendar="weekdays")


def test_moving_needs_whole_days_also_after_an_edit(scheduler):
    calendar = Calendar.objects.create(name="c", exclude_weekdays=WEEKEND)
    schedule(nothing, Every(days=1), name="mover", calendar=calendar, on_excluded="next")
    calendar.exclude_between = ["22:00", "06:00"]
    with pytest.raises(ValidationError, match=r"DEFAULT\.mover:mover uses this calendar"):
        calendar.save()
    assert Calendar.objects.get().exclude_between == []


def test_an_ambiguous_date_is_named(db):
    with pytest.raises(ValidationError) as caught:
        Calendar.objects.create(name="c", exclude_dates="2027-01-01, 03/04/2027")
    [message] = caught.value.message_dict["exclude_dates"]
    assert "03/04/2027" in message
    assert "exclude_dates" not in message


def test_a_calendar_in_use_cannot_be_deleted(business):
    with pytest.raises(ProtectedError):
        business.delete()


@pytest.mark.parametrize("how", ["reschedule", "schedule", "start"])
def test_a_moved_fire_stays_fired_through_other_edits(march, business, how):
    [run] = march.advance(days=29)
    trigger = run.trigger
    if how != "start":
        trigger.unschedule()
    Calendar.objects.update(exclude_holidays="")
    if how == "reschedule":
        trigger.reschedule(trigger.schedule)
    elif how == "schedule":
        schedule(nothing, trigger.schedule, name=trigger.name, calendar=business, on_excluded="previous")
    else:
        Trigger.objects.update(start_at=utc(2029, 2, 1))
    assert Trigger.objects.get().next_fire_time == utc(2029, 4, 30, 18)


def test_an_overdue_fire_that_an_edit_excludes_is_missed(scheduler):
    trigger = schedule(nothing, START, calendar=Calendar.objects.create(name="c"))
    scheduler.jump(seconds=5)
    Calendar.objects.update(exclude_weekdays=["MON"])
    assert trigger.executions.get().status == "missed"


def test_a_trigger_that_is_over_does_not_block_an_edit(march, business):
    Trigger.objects.unschedule()
    assert Calendar.objects.update(exclude_between=["22:00", "06:00"]) == 1
