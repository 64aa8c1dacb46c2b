"""`Every`, `DailyWindow` and `At`, and what all schedules share."""

import copy
import datetime
import json
import os
import pickle
import subprocess
import sys
from zoneinfo import ZoneInfo

import pytest

from django_quartz.schedules import (
    At,
    CalendarRules,
    Cron,
    DailyWindow,
    Every,
    InvalidSchedule,
    as_schedule,
    schedule_from_json,
)

from .helpers import BERLIN, at, local, timeline, times

DESCRIBED = [
    (Cron("@daily", tz=ZoneInfo(BERLIN)), "At 00:00 every day (Europe/Berlin)"),
    (Every(seconds=1), "Every second"),
    (Every(hours=1, minutes=30, repeat=3), "Every 1 hour and 30 minutes, 4 times in all"),
    (Every(seconds=0.25), "Every 0.25 seconds"),
    (Every(months=3, tz=BERLIN), "Every 3 months (Europe/Berlin)"),
    (Every(repeat=0), "Once, at the start"),
    (
        DailyWindow("9:00", datetime.time(17), minutes=15, weekdays=["fri", "MON"], tz=BERLIN),
        "Every 15 minutes from 09:00 to 17:00 on Monday and Friday (Europe/Berlin)",
    ),
    (At(at("2027-03-01 09:00:00.000001")), "Once, at 09:00 on 1 March 2027 (UTC)"),
]


@pytest.fixture(autouse=True)
def _in_utc(settings):
    settings.TIME_ZONE = "UTC"


@pytest.mark.parametrize(("schedule", "words"), DESCRIBED)
def test_schedules_are_values(schedule, words):
    copies = [
        copy.deepcopy(schedule),
        pickle.loads(pickle.dumps(schedule)),
        eval(repr(schedule)),
        schedule_from_json(json.loads(json.dumps(schedule.to_json()))),
    ]
    assert {schedule, *copies} == {schedule}
    assert [other for other, _ in DESCRIBED if other == schedule] == [schedule]
    assert schedule.describe() == words
    with pytest.raises(AttributeError):
        schedule.tz = "UTC"


def test_the_default_zone_is_read_at_use_and_pinned_in_json(settings):
    cron = Cron.daily(12)
    settings.TIME_ZONE = BERLIN
    assert cron == Cron.daily(12, tz=BERLIN)
    assert cron.next_after(at("2027-01-01")) == at("2027-01-01 11:00")
    assert cron.to_json() == {"type": "Cron", "expression": "0 0 12 * * ?", "tz": BERLIN}


def test_equal_intervals_are_equal_however_they_are_spelt():
    assert Every(minutes=1) == Every(seconds=60.0, tz=BERLIN)
    assert Every(weeks=1) == Every(days=7) != Every(hours=168)
    assert Every(days=1) != Every(days=1, tz=BERLIN)


def test_making_schedules_needs_no_settings_and_no_heavy_imports():
    code = """if True:
        import sys
        from django.conf import settings
        from django_quartz.schedules import *
        Cron("0 0 12 * * ?"), Every(days=1), DailyWindow("09:00", "17:00", hours=1)
        CalendarRules(exclude_weekdays=["SUN"])
        print(settings.configured, {"croniter", "holidays"} & set(sys.modules))
    """
    environment = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    assert (
        subprocess.check_output([sys.executable, "-c", code], env=environment, text=True) == "False set()\n"
    )


@pytest.mark.parametrize(
    ("make", "field", "message"),
    [
        (lambda: Every(), "seconds", "needs an interval"),
        (lambda: Every(seconds=0.0001), "seconds", "millisecond"),
        (lambda: Every(minutes=-1), "minutes", "from 0"),
        (lambda: Every(days=1.5), "days", "whole number"),
        (lambda: Every(days=1, hours=12), "hours", "hours=36"),
        (lambda: Every(years=101), "years", "to 100"),
        (lambda: Every(days=1, repeat=-1), "repeat", "whole number"),
        (lambda: Every(days=1, tz="Europe/Berln"), "tz", "Did you mean 'Europe/Berlin'"),
        (lambda: Every(days=1, tz="../zones"), "tz", "no time zone"),
        (lambda: Every(days=1, tz=datetime.timezone(datetime.timedelta(hours=1))), "tz", "ZoneInfo"),
        (lambda: DailyWindow("22:00", "06:00", hours=1), "end", "crosses midnight"),
        (lambda: DailyWindow("09:00", "25:00", hours=1), "end", "HH:MM"),
        (lambda: DailyWindow("09:00", "17:00"), "minutes", "needs an interval"),
        (lambda: DailyWindow("09:00", "17:00", seconds=1.5), "seconds", "whole seconds"),
        (lambda: DailyWindow("09:00", "17:00", hours=1, weekdays=[]), "weekdays", "empty"),
        (lambda: At(datetime.datetime.fromisoformat("2027-01-01")), "instant", "naive"),
        (lambda: At(at("9999-12-31")), "instant", "between"),
        (lambda: as_schedule(datetime.timedelta(minutes=5)), "when", "Every"),
        (lambda: schedule_from_json({"type": "os.system"}), "type", "one of Cron"),
        (lambda: schedule_from_json({"type": "Cron"}), "expression", "needs expression"),
    ],
)
def test_refusals(make, field, message):
    with pytest.raises(InvalidSchedule, match=message) as refusal:
        make()
    assert refusal.value.field == field


def test_days_keep_the_wall_time_and_hours_do_not():
    start = at("2027-10-29 06:00", BERLIN)
    assert local(timeline(Every(days=1, tz=BERLIN), start), 4, BERLIN)[-1] == "2027-11-01 06:00"
    assert local(timeline(Every(hours=24, tz=BERLIN), start), 4, BERLIN)[-1] == "2027-11-01 05:00"


def test_months_are_counted_from_the_start():
    line = timeline(Every(months=1), "2028-01-31")
    assert local(line, 3) == ["2028-01-31 00:00", "2028-02-29 00:00", "2028-03-31 00:00"]
    fires = times(line, 1300)
    assert fires[1200] == at("2128-01-31")
    assert [line.first(fire).time for fire in fires] == fires
    assert local(timeline(Every(months=1, days=1), "2027-01-01"), 3)[-1] == "2027-03-03 00:00"


def test_a_start_in_the_second_pass_of_an_hour_is_the_first_fire():
    start = at("2027-10-31 02:30", BERLIN, fold=1)
    assert times(timeline(Every(days=1, tz=BERLIN), start), 2) == [start, at("2027-11-01 02:30", BERLIN)]


def test_microseconds_are_kept():
    line = timeline(Every(seconds=0.1), "2027-01-01 00:00:00.000007")
    assert line.after(at("2057-01-01")).time == at("2057-01-01 00:00:00.000007")


def test_a_one_off_fires_before_the_start_but_not_after_the_end_or_when_excluded():
    saturday = at("2027-01-02 09:00")
    assert times(timeline(saturday, "2027-06-01"), 2) == [saturday]
    assert times(timeline(saturday, end_at=at("2027-01-02")), 2) == []
    assert times(timeline(saturday, calendar=CalendarRules(exclude_weekdays="SAT")), 2) == []


@pytest.mark.parametrize("tz", ["Pacific/Kiritimati", "America/Los_Angeles"])
@pytest.mark.parametrize("on_excluded", ["skip", "next", "previous"])
def test_the_ends_of_time_do_not_overflow(tz, on_excluded):
    first = datetime.datetime.min.replace(tzinfo=ZoneInfo(tz))
    last = datetime.datetime.max.replace(tzinfo=ZoneInfo(tz))
    schedules = [Cron("@hourly", tz), Cron.daily(9, 0, tz), Every(hours=7), Every(days=1, tz=tz)]
    for schedule in [*schedules, Every(months=1, tz=tz), DailyWindow("09:00", "17:00", hours=4, tz=tz)]:
        for calendar in (None, CalendarRules(tz=tz, exclude_weekdays="MON,WED,FRI")):
            line = timeline(schedule, first, end_at=last, calendar=calendar, on_excluded=on_excluded)
            assert line.first().time.astimezone(ZoneInfo(tz)).year == 1
            assert line.after(last) is None
            late = line.first(at("9999-01-01"))
            assert line.settle_misfire(late, last, "skip").following is None
            assert line.with_calendar(None, pending=None, settled=last, now=last)[1] is None
            assert timeline(schedule, last, calendar=calendar, on_excluded=on_excluded).first() is None
