import pytest

from django_quartz import At, BusinessDay, Cron, DailyWindow, Every, Recurrence
from django_quartz.models import Calendar, Trigger
from tests.admin.pages import in_full, url
from tests.support import START, at, make_job, utc

pytestmark = pytest.mark.usefixtures("scheduler")

BERLIN = "Europe/Berlin"
WINDOW = {"kind": "window", "interval": "15 min", "window_start": "9:00", "window_end": "5:00 pm"}
TYPED = [
    ({"expression": " 0 15 10 ? * mon-fri ", "tz": BERLIN}, Cron("0 15 10 ? * MON-FRI", BERLIN)),
    ({"kind": "every", "interval": "1h30m", "repeat": "3"}, Every(hours=1, minutes=30, repeat=3)),
    ({"kind": "every", "interval": "1 Month and 2 days", "tz": BERLIN}, Every(months=1, days=2, tz=BERLIN)),
    ({"kind": "every", "interval": "every hour"}, Every(hours=1)),
    ({"kind": "every", "interval": "0.25 s"}, Every(seconds=0.25)),
    (WINDOW | {"weekdays": ["FRI"]}, DailyWindow("09:00", "17:00", minutes=15, weekdays=["FRI"])),
    ({"kind": "at", "instant": "2027-07-01 09:00", "tz": BERLIN}, At(utc(2027, 7, 1, 7))),
    ({"kind": "at", "instant": "2027-10-31T02:30+01:00", "tz": BERLIN}, At(utc(2027, 10, 31, 1, 30))),
    (
        {"kind": "business_day", "business_day": "2", "counted_from": "end", "time_of_day": "6pm"},
        BusinessDay(-2, at="18:00"),
    ),
    (
        {"kind": "monthly_weekday", "week_of_month": "-1", "weekday": "FRI", "time_of_day": "9:00"},
        Recurrence("FREQ=MONTHLY;BYDAY=-1FR;BYHOUR=9;BYMINUTE=0;BYSECOND=0"),
    ),
    (
        {"kind": "rule", "rule": "DTSTART;TZID=Asia/Tokyo:20270105T090000\r\nRRULE:FREQ=DAILY"},
        Recurrence("DTSTART:20270105T090000\nRRULE:FREQ=DAILY", "Asia/Tokyo"),
    ),
]


@pytest.fixture
def blank(root):
    return root.open(url("trigger", "add"), job=make_job().pk)


@pytest.fixture
def preview(root):
    def ask(**values):
        values = {"kind": "cron", "on_excluded": "skip", **values}
        answer = root.client.get(url("trigger", "preview"), in_full(values)).json()
        errors = {name.removeprefix("schedule-"): found for name, found in answer["errors"].items()}
        return answer | {"errors": errors}

    return ask


def test_every_kind_of_schedule_can_be_typed(blank):
    for typed, schedule in TYPED:
        assert blank.submit(**typed).errors == {}
        assert Trigger.objects.latest("pk").schedule == schedule


@pytest.mark.parametrize("expression", ["L 30 * * * ?", "0 0 0 30 2 ?", ""])
def test_a_bad_or_barren_expression_shows_at_its_field_and_nothing_is_stored(blank, expression):
    page = blank.submit(expression=expression)

    assert list(page.errors) == ["expression"]
    assert page.values["expression"] == [expression]
    assert not Trigger.objects.exists()


@pytest.mark.parametrize(
    ("typed", "field", "message"),
    [
        ({"expression": "0 0 0 30 2 ?"}, "expression", "never fire"),
        ({"expression": "@daily", "tz": "europe/berlin"}, "tz", "Did you mean 'Europe/Berlin'?"),
        ({"expression": "@daily", "end_at": "2027-01-04 13:00"}, "end_at", "end before its first fire"),
        ({"expression": "@daily", "start_at": "soon"}, "start_at", "Write a date and a time"),
        ({"expression": "@daily", "start_at": "0001-01-01 00:00"}, "start_at", "The year must be"),
        ({"expression": "@daily", "calendar": "999"}, "calendar", "valid choice"),
        ({"kind": "every", "interval": "15"}, "interval", "with their units"),
        ({"kind": "every", "interval": "1,5 hours"}, "interval", "with their units"),
        ({"kind": "every", "interval": "1 day 2 hours"}, "interval", "can't mix"),
        ({"kind": "every", "interval": "9" * 190 + " days"}, "interval", "whole number"),
        ({"kind": "every", "interval": "1 day", "repeat": "-1"}, "repeat", "whole number"),
        (WINDOW | {"weekdays": "MON", "window_end": "8:00"}, "window_end", "before start"),
        (WINDOW | {"weekdays": "MON", "interval": "1 day"}, "interval", "Within a day"),
        ({"kind": "at", "instant": "2027-03-28 02:30", "tz": BERLIN}, "instant", "add its offset"),
    ],
)
def test_the_preview_puts_a_mistake_at_its_field(preview, typed, field, message):
    answer = preview(**typed)

    assert list(answer["errors"]) == [field]
    assert message in answer["errors"][field][0]
    assert answer["html"] == ""


def test_the_preview_does_not_scold_an_empty_field(preview):
    assert preview(expression="") == {"html": "", "errors": {}}


def test_the_preview_flags_a_fire_that_the_clock_change_moved(preview):
    html = preview(expression="0 30 2 * * ?", tz=BERLIN, start_at="2027-03-27")["html"]

    assert "(Europe/Berlin)" in html
    assert html.count("moved by the clock change") == 1
    assert (
        html.index("Sun 2027-03-28 03:00:00 CEST") < html.index("moved by") < html.index("2027-03-29 02:30")
    )


def test_the_preview_flags_a_fire_that_the_calendar_moved(preview):
    calendar = Calendar.objects.create(name="business", exclude_weekdays=["SAT", "SUN"])

    html = preview(expression="0 0 18 L * ?", calendar=calendar.pk, on_excluded="previous")["html"]

    assert "Fri 2027-01-29 18:00:00 UTC" in html
    assert "moved by the calendar from Sun 2027-01-31 18:00:00 UTC" in html


def test_the_preview_of_an_edit_is_what_saving_gives_and_stores_nothing(root, scheduler, preview):
    trigger = make_job().add_trigger(Every(minutes=10))
    scheduler.advance(minutes=65)
    page = root.open(url(trigger))

    html = preview(**{**page.values, "id": trigger.pk, "interval": "1 minute", "repeat": "2"})["html"]
    assert Trigger.objects.get().schedule == Every(minutes=10)
    page.submit(interval="1 minute", repeat="2").confirm()

    fires = Trigger.objects.get().preview(5)
    assert fires == [at(minutes=65), at(minutes=66), at(minutes=67)]
    assert html.count("<time") == 3
    assert all(fire.isoformat() in html for fire in fires)


def test_a_new_zone_moves_the_end_to_come_but_not_the_start_that_has_passed(root, scheduler):
    trigger = make_job().add_trigger("@hourly", end_at=utc(2027, 2, 1))
    scheduler.jump(minutes=1)

    root.open(url(trigger)).submit(tz="America/New_York")

    assert Trigger.objects.values_list("start_at", "end_at").get() == (START, utc(2027, 2, 1, 5))


def test_a_calendar_is_given_and_taken_away(root):
    calendar = Calendar.objects.create(name="no-tuesdays", exclude_weekdays=["TUE"])
    trigger = make_job().add_trigger("@daily")

    root.open(url(trigger)).submit(calendar=calendar.pk)
    assert Trigger.objects.get().next_fire_time == utc(2027, 1, 6)

    root.open(url(trigger)).submit(calendar="")
    assert Trigger.objects.get().next_fire_time == utc(2027, 1, 5)


def test_editing_a_one_off_that_has_fired_does_not_fire_it_again(root, scheduler):
    trigger = make_job().add_trigger(at(minutes=1, microseconds=5))
    page = root.open(url(trigger))
    scheduler.advance(minutes=2)

    assert page.submit(name="renamed", priority="1").errors == {}
    assert root.open(url(trigger)).submit(priority="2").errors == {}
    assert "has fired for this time already" in root.press(trigger, "reschedule").text
    assert scheduler.advance(hours=1) == []


def test_a_counted_rule_says_how_many_fires_are_left_and_keeps_them_in_another_zone(root, scheduler):
    trigger = make_job().add_trigger(Recurrence("FREQ=DAILY;COUNT=4", "UTC"))
    scheduler.advance(hours=25)
    page = root.open(url(trigger))

    assert "of which 2 are left" in page.text
    assert "changed successfully" in page.submit(tz=BERLIN).text
    assert Trigger.objects.get().preview() == [utc(2027, 1, 6, 11), utc(2027, 1, 7, 11)]


def test_a_business_day_is_previewed_under_its_calendar(preview):
    calendar = Calendar.objects.create(name="epiphany", exclude_weekdays="SAT-SUN", exclude_annual="01-06")
    typed = {"business_day": "4", "counted_from": "start", "period": "month", "time_of_day": "9:00"}

    assert "Thu 2027-01-07 09:00" in preview(kind="business_day", calendar=calendar.pk, **typed)["html"]
