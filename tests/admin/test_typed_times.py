"""Times are shown and read in the schedule's own zone."""

from datetime import timedelta

import pytest
from django.utils import timezone

from django_quartz import At, Cron, DailyWindow, Every
from django_quartz.models import Calendar, Trigger
from tests.admin.pages import url
from tests.support import START, at, make_job, utc

pytestmark = pytest.mark.usefixtures("scheduler")

NEW_YORK, BERLIN = "America/New_York", "Europe/Berlin"
BOUNDS = {"start_at": "2027-01-05 08:00:00", "end_at": "2027-02-01 18:00:00", "tz": NEW_YORK}
KINDS = [
    {"kind": "cron", "expression": "0 30 9 * * ?"},
    {"kind": "daily", "time_of_day": "09:30", "weekdays": ["MON", "WED"]},
    {"kind": "every", "interval": "2 hours"},
    {"kind": "every", "interval": "2 days", "repeat": "3"},
    {"kind": "window", "interval": "1 hour", "window_start": "09:00", "window_end": "09:00"},
    {"kind": "at", "instant": "2027-01-06 09:00:00"},
]


@pytest.fixture
def blank(root):
    return root.open(url("trigger", "add"), job=make_job().pk)


@pytest.mark.parametrize("typed", KINDS, ids=str)
def test_each_kind_reopens_as_it_was_entered_on_both_pages(root, blank, typed):
    typed = typed | BOUNDS
    blank.submit(**typed)
    trigger = Trigger.objects.get()

    for page, prefix in ((root.open(url(trigger)), ""), (root.open(url(trigger.job)), "triggers-0-")):
        for name, value in typed.items():
            assert page.values[prefix + name] == (value if isinstance(value, list) else [value])
    assert (trigger.start_at, trigger.end_at) == (utc(2027, 1, 5, 13), utc(2027, 2, 1, 23))


def test_a_new_time_for_a_one_off_is_read_in_its_zone(root, blank):
    blank.submit(kind="at", instant="2027-01-04 10:00", tz=NEW_YORK)

    root.open(url(Trigger.objects.get())).submit(instant="2027-01-04 09:00")

    assert Trigger.objects.get().next_fire_time == at(hours=2)


def test_spelling_the_same_schedule_otherwise_does_not_fire_a_one_off_again(root, scheduler):
    trigger = make_job().add_trigger(At(at(minutes=1, microseconds=5), NEW_YORK))
    scheduler.advance(minutes=2)

    page = root.open(url(trigger)).submit(instant="2027-01-04 07:01")

    assert "changed successfully" in page.text
    assert scheduler.advance(hours=1) == []


def test_another_zone_for_an_interval_of_hours_neither_restarts_nor_revives_it(root, scheduler):
    live, ended = (make_job(name=name).add_trigger(Every(hours=1, repeat=3)) for name in "ab")
    scheduler.advance(minutes=90)
    ended.unschedule()

    for trigger in (live, ended):
        root.open(url(trigger)).submit(tz=NEW_YORK)
        trigger.refresh_from_db()

    assert (live.schedule.tz, live.start_at, live.preview()) == (NEW_YORK, START, [at(hours=2), at(hours=3)])
    assert (ended.schedule.tz, ended.unscheduled) == (NEW_YORK, True)


def test_someone_who_may_only_look_sees_the_start_and_end_in_the_triggers_zone(staff):
    trigger = make_job().add_trigger(Cron("@daily", NEW_YORK), end_at=utc(2027, 2, 1, 23))

    text = staff("view_trigger").open(url(trigger)).text

    assert "Start 2027-01-04 07:00:00 EST End 2027-02-01 18:00:00 EST" in text


@pytest.mark.parametrize("typed", ["17:00", "5:00 pm", "5pm", "5 PM"])
def test_a_time_of_day_needs_no_cron(blank, typed):
    blank.submit(kind="daily", time_of_day=typed, weekdays=["MON", "FRI"], tz=BERLIN)

    fires = [utc(2027, 1, day, 16) for day in (4, 8, 11)]
    assert Trigger.objects.get().preview(3) == fires


@pytest.mark.parametrize(
    ("typed", "field"),
    [({"time_of_day": "25:00"}, "time_of_day"), ({"time_of_day": "9:00", "weekdays": []}, "weekdays")],
)
def test_a_mistake_in_a_time_of_day_shows_at_its_field_without_an_arguments_name(blank, typed, field):
    errors = blank.submit(kind="daily", **typed).errors

    assert list(errors) == [field]
    assert "start" not in errors[field]


@pytest.mark.parametrize("typed", ["2027-01-07", " 2027-1-7 ", "20270107", "7.1.2027", "7 Jan 2027"])
@pytest.mark.parametrize("zone", [NEW_YORK, "Asia/Tokyo"])
def test_an_end_without_a_time_includes_that_day_and_no_more(root, blank, typed, zone):
    blank.submit(expression="0 0 0,23 * * ?", end_at=typed, tz=zone)

    trigger = Trigger.objects.get()
    assert f"{trigger.preview(20)[-1].astimezone(trigger.schedule.zone):%d %H}" == "07 23"
    assert root.open(url(trigger)).values["end_at"] == ["2027-01-07"]


@pytest.mark.parametrize("field", ["start_at", "end_at"])
@pytest.mark.parametrize(
    ("typed", "words"), [("01/07/2027", "could be first"), ("2027-01-07 25:00", "not a time of day")]
)
def test_a_start_or_an_end_is_never_guessed(blank, field, typed, words):
    assert words in blank.submit(expression="@daily", **{field: typed}).errors[field]


def test_an_end_at_midnight_stays_at_midnight(root, blank):
    blank.submit(expression="@hourly", end_at="2027-01-07 00:00")

    assert Trigger.objects.get().end_at == utc(2027, 1, 7)
    assert root.open(url(Trigger.objects.get())).values["end_at"] == ["2027-01-07 00:00:00"]


def test_a_day_whose_midnight_the_clocks_skip_can_start_or_follow_a_trigger(root, blank):
    blank.submit(expression="@hourly", tz="America/Santiago", start_at="2027-09-05")
    blank.submit(expression="@hourly", tz="America/Santiago", end_at="2027-09-04")

    starting, ending = Trigger.objects.order_by("pk")
    assert starting.start_at == ending.end_at + timedelta(microseconds=1) == utc(2027, 9, 5, 4)
    assert root.open(url(ending)).values["end_at"] == ["2027-09-04"]


def test_the_last_day_that_can_be_written_is_refused_as_an_end(blank):
    assert "The year must be" in blank.submit(expression="@daily", end_at="9999-12-31").errors["end_at"]


def test_a_calendar_with_a_blank_zone_follows_its_base_and_says_so(root):
    base = Calendar.objects.create(name="berlin", tz=BERLIN)
    root.open(url("calendar", "add")).submit(name="office", base=base.pk, only_between="09:00-17:00")
    office = Calendar.objects.get(name="office")
    trigger = make_job().add_trigger(DailyWindow("00:00", "11:00", hours=1), calendar=office)

    assert trigger.next_fire_time == utc(2027, 1, 5, 8)
    assert root.open(url(office)).values["tz"] == [""]
    assert f"{BERLIN}, as its base" in root.open(url(office)).text
    assert f"{BERLIN}, as its base" in root.open(url("calendar")).text

    base.tz = "Europe/London"
    base.save()
    assert Trigger.objects.get().next_fire_time == utc(2027, 1, 5, 9)


def test_a_calendar_that_loses_its_base_keeps_the_zone_that_it_followed(root):
    base = Calendar.objects.create(name="berlin", tz=BERLIN)
    middle = Calendar.objects.create(name="middle", base=base)
    office = Calendar.objects.create(name="office", base=middle, only_between="09:00-17:00")

    root.open(url(office)).submit(base="")

    assert Calendar.objects.get(name="office").tz == BERLIN


@pytest.mark.parametrize("zone", ["America/Los_Angeles", "America/Toronto", "Asia/Tokyo"])
def test_another_zone_does_not_fire_a_one_off_again(root, scheduler, zone):
    instant = at(minutes=1, microseconds=5)
    trigger = make_job().add_trigger(At(instant, NEW_YORK))
    scheduler.advance(minutes=2)

    assert "changed successfully" in root.open(url(trigger)).submit(tz=zone).text

    assert Trigger.objects.get().schedule.same_as(At(instant, zone))
    assert scheduler.advance(days=1) == []


@pytest.mark.parametrize("zone", ["America/Toronto", BERLIN])
@pytest.mark.parametrize(
    "when", [At(at(days=9, microseconds=5), NEW_YORK), Cron("@daily", NEW_YORK), Every(days=1, tz=NEW_YORK)]
)
def test_another_zone_does_not_undo_an_unscheduling(root, when, zone):
    trigger = make_job().add_trigger(when)
    trigger.unschedule()

    root.open(url(trigger)).submit(tz=zone)

    trigger.refresh_from_db()
    assert (trigger.schedule.tz, trigger.unscheduled, trigger.next_fire_time) == (zone, True, None)


def test_a_zone_with_the_same_clocks_moves_nothing(root):
    instant, end = at(days=9, microseconds=5), at(days=10, microseconds=5)
    trigger = make_job().add_trigger(At(instant, NEW_YORK), end_at=end)

    root.open(url(trigger)).submit(tz="America/Toronto")

    assert Trigger.objects.values_list("next_fire_time", "end_at").get() == (instant, end)


@pytest.mark.parametrize("repeat", [None, 4])
@pytest.mark.parametrize(("zone", "hour"), [(NEW_YORK, 11), ("Europe/Paris", 5)])
def test_an_interval_of_days_keeps_its_wall_time_and_its_count_in_another_zone(root, zone, hour, repeat):
    trigger = make_job().add_trigger(Every(days=1, repeat=repeat, tz=BERLIN), start_at=utc(2027, 1, 2, 5))

    assert "changed successfully" in root.open(url(trigger)).submit(tz=zone).text

    days = (5, 6) if repeat else (5, 6, 7)
    assert Trigger.objects.get().preview(3) == [utc(2027, 1, day, hour) for day in days]


def test_a_one_off_without_a_zone_is_described_in_the_zone_that_its_form_shows(root):
    trigger = make_job().add_trigger(at(days=1))

    with timezone.override("Asia/Tokyo"):
        pages = [root.open(address) for address in (url(trigger), url(trigger.job), url("trigger"))]

    assert pages[0].values["tz"] == ["Asia/Tokyo"]
    for page in pages:
        assert "Once, at 21:00 on 5 January 2027 (Asia/Tokyo)" in page.text
        assert "(UTC)" not in page.text
