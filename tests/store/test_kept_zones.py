"""The zone of a one-off or of an interval of hours is kept, and moves no fire."""

from zoneinfo import ZoneInfo

import pytest

from django_quartz import At, Every, schedule
from django_quartz.conf import load_config
from django_quartz.declared.collect import collect
from django_quartz.declared.sync import sync
from django_quartz.models import Trigger
from django_quartz.schedules import schedule_from_text, schedule_to_text
from tests.support import at, declarations, make_job, nothing

NEW_YORK, TOKYO = "America/New_York", "Asia/Tokyo"


def once(tz):
    return At(at(minutes=30), tz)


def thrice(tz):
    return Every(hours=1, repeat=2, tz=tz)


def row():
    return Trigger.objects.values().get()


def without_schedule(values):
    return {name: value for name, value in values.items() if name not in ("schedule", "version")}


@pytest.mark.parametrize(
    ("when", "words"),
    [
        (once(NEW_YORK), "Once, at 07:30 on 4 January 2027 (America/New_York)"),
        (
            at(minutes=30).astimezone(ZoneInfo(NEW_YORK)),
            "Once, at 07:30 on 4 January 2027 (America/New_York)",
        ),
        (thrice(NEW_YORK), "Every hour, 3 times in all (America/New_York)"),
    ],
)
def test_the_zone_is_stored(scheduler, when, words):
    make_job().add_trigger(when)
    stored = Trigger.objects.get().schedule
    assert (stored.tz, stored.describe()) == (NEW_YORK, words)


@pytest.mark.parametrize(
    "text",
    ['{"instant": "2027-01-04T12:30:00Z", "type": "At"}', '{"hours": 1, "repeat": 2, "type": "Every"}'],
)
def test_a_schedule_that_was_stored_without_a_zone_stays_as_it_is(text):
    assert schedule_to_text(schedule_from_text(text)) == text


def by_saving(when, settings):
    trigger = Trigger.objects.first() or make_job().add_trigger(when)
    trigger.schedule = when
    trigger.save()


def by_calling(when, settings):
    schedule(nothing, when, name="job", replace=True)


def by_declaring(when, settings):
    sync(declarations(settings, job={"when": when}))


@pytest.mark.parametrize("minutes", [0, 70, 200])
@pytest.mark.parametrize("give", [by_saving, by_calling, by_declaring])
@pytest.mark.parametrize(("make", "fires"), [(once, 1), (thrice, 3)])
def test_another_zone_changes_nothing_else(scheduler, settings, make, fires, give, minutes):
    give(make(None), settings)
    runs = scheduler.advance(minutes=minutes)
    for zone in (NEW_YORK, TOKYO):
        before = row()
        give(make(zone), settings)
        assert row()["schedule"].tz == zone
        assert without_schedule(row()) == without_schedule(before)
    before = row()
    give(make(TOKYO), settings)
    assert row() == before
    assert len(runs + scheduler.advance(hours=9)) == fires


def test_rescheduling_a_spent_one_off_in_another_zone_fires_nothing(scheduler):
    trigger = make_job().add_trigger(once(NEW_YORK))
    assert len(scheduler.advance(hours=1)) == 1
    trigger.reschedule(once(TOKYO))
    assert (trigger.schedule.tz, scheduler.advance(hours=1)) == (TOKYO, [])


def test_one_instant_in_two_zones_is_declared_twice(settings):
    entry = {"target": "tests.support.nothing", "when": [once(NEW_YORK), once(TOKYO)]}
    settings.QUARTZ = {"JOBS": {"job": entry}}
    assert "Lists a schedule twice" in collect(load_config()).errors[0]
