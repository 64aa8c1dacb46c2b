"""BusinessDay and Recurrence, as stored triggers that run."""

import pytest
from django.core.exceptions import ValidationError

from django_quartz import BusinessDay, Recurrence, schedule
from django_quartz.declared.sync import sync
from django_quartz.models import Calendar, Execution, Trigger
from tests.models.test_unreadable import write
from tests.support import START, at, declarations, nothing, utc

THIRD = BusinessDay(3, at="09:00", tz="UTC")
FORTNIGHTLY = Recurrence("FREQ=WEEKLY;INTERVAL=2;BYDAY=TU;BYHOUR=9;BYMINUTE=0;BYSECOND=0", "America/New_York")


def days(runs):
    return [f"{run.scheduled_time:%m-%d}" for run in runs if run.status == "succeeded"]


@pytest.fixture
def calendar(scheduler):
    return Calendar.objects.create(name="office", exclude_weekdays=["SAT", "SUN"])


@pytest.fixture
def fired(scheduler, calendar):
    """A trigger that has had January's fire, on the 5th."""
    trigger = schedule(nothing, THIRD, name="invoices", calendar=calendar)
    assert days(scheduler.advance(days=1)) == ["01-05"]
    return Trigger.objects.get(pk=trigger.pk)


def add_bavarias_holidays(calendar):
    calendar.exclude_holidays = "DE-BY"
    calendar.save()


@pytest.mark.parametrize("meanwhile", ["nothing", "paused", "unscheduled", "unreadable", "new holidays"])
def test_an_edit_of_the_calendar_gives_no_second_fire(scheduler, calendar, fired, meanwhile):
    if meanwhile == "paused":
        fired.pause()
    if meanwhile == "unscheduled":
        fired.unschedule()
    if meanwhile == "unreadable":
        write(Calendar, "office", "exclude_holidays", "XX")
    if meanwhile == "new holidays":
        write(Calendar, "office", "exclude_holidays", "DE-BW")
    add_bavarias_holidays(Calendar.objects.get())
    fired.resume()
    fired.reschedule(THIRD)
    assert days(scheduler.advance(days=31)) == ["02-03"]


@pytest.mark.parametrize("besides", ["nothing", "a start", "unscheduled"])
def test_nor_does_another_calendar(scheduler, fired, besides):
    Calendar.objects.create(name="bavaria", exclude_weekdays=["SAT", "SUN"], exclude_holidays="DE-BY")
    if besides == "unscheduled":
        fired.unschedule()
    start = scheduler.now if besides == "a start" else None
    schedule(nothing, THIRD, name="invoices", calendar="bavaria", start_at=start, replace=True)
    assert days(scheduler.advance(days=31)) == ["02-03"]


def test_nor_does_another_time_or_day(scheduler, fired):
    fired.reschedule(BusinessDay(3, at="15:00", tz="UTC"))
    assert fired.preview(1) == [utc(2027, 2, 3, 15)]
    fired.reschedule(BusinessDay(5, at="15:00", tz="UTC"))
    assert days(scheduler.advance(days=32)) == ["02-05"]


def test_the_fire_of_another_kind_of_schedule_spends_no_period(scheduler, fired):
    fired.reschedule(BusinessDay(3, of="week", tz="UTC"))
    assert days(scheduler.advance(days=1)) == ["01-06"]
    fired.reschedule(BusinessDay(5, tz="UTC"))
    fired.reschedule(BusinessDay(6, tz="UTC"))
    assert days(scheduler.advance(days=3)) == ["01-08"]


def test_nor_do_holidays_that_change_with_no_edit(scheduler, calendar):
    schedule(nothing, THIRD, calendar=calendar)
    write(Calendar, "office", "exclude_holidays", "DE-BY")
    assert days(scheduler.advance(days=31)) == ["01-05", "02-03"]


def test_nor_does_a_backfill(scheduler, calendar, fired):
    add_bavarias_holidays(calendar)
    scheduler.advance(days=5)
    assert fired.backfill(utc(2026, 12, 1), scheduler.now) == 1
    assert fired.backfill(utc(2027, 1, 7), scheduler.now) == 0
    assert days(scheduler.run_due()) == ["12-03"]


def test_a_calendar_that_cannot_be_read_cannot_be_given(fired):
    Calendar.objects.create(name="lost")
    write(Calendar, "lost", "exclude_holidays", "XX")
    fired.calendar = Calendar.objects.get(name="lost")
    with pytest.raises(ValidationError, match="can't be read here"):
        fired.save()


def test_a_day_that_moves_into_the_past_fires_at_once(scheduler, calendar):
    schedule(nothing, THIRD, calendar=calendar)
    calendar.exclude_weekdays = []
    calendar.save()
    (run,) = scheduler.advance(days=20)
    assert (run.scheduled_time, run.nominal_time) == (START, utc(2027, 1, 3, 9))


@pytest.mark.parametrize(
    ("when", "missed", "latest"),
    [(THIRD, "2 fires", "03-03"), (FORTNIGHTLY, "4 fires", "03-02")],
    ids=["business day", "rule"],
)
def test_after_downtime_the_latest_runs(scheduler, when, missed, latest):
    schedule(nothing, when)
    scheduler.jump(days=60)
    assert days(scheduler.run_due()) == [latest]
    assert missed in Execution.objects.get(status="missed").reason


@pytest.mark.parametrize("when", [BusinessDay(24), Recurrence("FREQ=SECONDLY;BYMONTH=2;BYMONTHDAY=30")])
def test_what_never_fires_is_refused(scheduler, when):
    with pytest.raises(ValidationError, match="never fire"):
        schedule(nothing, when)


def test_a_rule_moves_off_excluded_days(calendar):
    calendar.exclude_dates = ["2027-01-19"]
    calendar.save()
    trigger = schedule(nothing, FORTNIGHTLY, calendar=calendar, on_excluded="next")
    assert trigger.preview(3) == [utc(2027, 1, 5, 14), utc(2027, 1, 20, 14), utc(2027, 2, 2, 14)]


def test_scheduling_a_rule_again_keeps_its_weeks(scheduler):
    schedule(nothing, FORTNIGHTLY, name="report")
    scheduler.advance(days=7)
    assert schedule(nothing, FORTNIGHTLY, name="report", replace=True).preview(1) == [utc(2027, 1, 19, 14)]


def test_a_new_rule_counts_its_fires_from_now(scheduler):
    trigger = schedule(nothing, FORTNIGHTLY)
    scheduler.advance(days=7)
    trigger.reschedule(Recurrence("FREQ=DAILY;COUNT=2"))
    assert trigger.preview(3) == [at(days=7), at(days=8)]


def test_declared_ones_sync_once(scheduler, settings):
    declared = declarations(settings, books={"when": [THIRD, FORTNIGHTLY]})
    sync(declared)
    versions = list(Trigger.objects.order_by("pk").values_list("pk", "version"))
    sync(declared)
    assert list(Trigger.objects.order_by("pk").values_list("pk", "version")) == versions
    assert days(scheduler.advance(days=16)) == ["01-05", "01-05", "01-19"]
