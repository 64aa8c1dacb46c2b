"""What people paste into the forms, and what the forms answer."""

import re

import pytest

from django_quartz import Cron
from django_quartz.models import Calendar, Trigger
from tests.admin.pages import url
from tests.support import make_job

pytestmark = pytest.mark.usefixtures("scheduler")

IN_TOKYO = "CRON_TZ=Asia/Tokyo 0 9 * * *"
WINDOW = {"kind": "window", "interval": "15 min", "window_start": "9:00", "window_end": "17:00"}


@pytest.fixture
def blank(root):
    return root.open(url("trigger", "add"), job=make_job().pk)


@pytest.mark.parametrize(
    ("pasted", "stored"),
    [
        ("30 7 * * 1-5 /usr/bin/backup", Cron("30 7 * * 1-5", "UTC")),
        ("cron(15 10 * * ? *)", Cron("0 15 10 * * ?", "UTC")),
        (IN_TOKYO, Cron("0 9 * * *", "Asia/Tokyo")),
    ],
)
def test_a_pasted_expression_is_taken(blank, pasted, stored):
    assert blank.submit(expression=pasted).errors == {}
    assert Trigger.objects.get().schedule == stored


def test_a_pasted_zone_replaces_the_one_that_was_shown_but_not_one_that_was_typed(root):
    trigger = make_job().add_trigger(Cron("0 9 * * *", "Europe/Berlin"))
    assert "Asia/Tokyo" in root.open(url(trigger)).submit(expression=IN_TOKYO, tz="Europe/Rome").errors["tz"]
    assert root.open(url(trigger)).submit(expression=IN_TOKYO).errors == {}
    assert Trigger.objects.get().schedule == Cron("0 9 * * *", "Asia/Tokyo")


@pytest.mark.parametrize(
    ("typed", "field", "words"),
    [
        ({"expression": "H 4 * * *"}, "expression", "Jenkins"),
        ({"expression": "@every 5m"}, "expression", "Use an interval of 5 minutes"),
        ({"expression": "0 0 9 1-7 * MON"}, "expression", "'0 0 9 ? * MON#1'"),
        ({"expression": "@daily", "tz": "PST"}, "tz", "America/Los_Angeles"),
        ({"kind": "every", "interval": "1 day 2 hours"}, "interval", "36 hours"),
        ({"kind": "every", "interval": "0 minutes"}, "interval", "needs an interval"),
        ({"kind": "every", "interval": "1.5 days"}, "interval", "Days must be a whole number"),
        (WINDOW | {"interval": "0.5 s"}, "interval", "whole seconds"),
        (WINDOW | {"window_end": "6:00"}, "window_end", "crosses midnight"),
        (WINDOW | {"window_start": "nine"}, "window_start", "'nine' is not a time"),
    ],
)
def test_the_trigger_form_answers_in_an_operators_words(blank, typed, field, words):
    message = blank.submit(**typed).errors[field]
    assert words in message
    assert not re.search(r"\w=|\w\(|^\w+: |None|only_between|DailyWindow", message)


def test_moving_under_a_calendar_of_hours_is_refused_in_an_operators_words(root):
    calendar = Calendar.objects.create(name="office", only_between="09:00-17:00")
    page = root.open(url("trigger", "add"), job=make_job().pk)
    message = page.submit(expression="@hourly", calendar=calendar.pk, on_excluded="previous").errors[
        "on_excluded"
    ]
    assert message.startswith("A fire can only move to the previous included day")


@pytest.mark.parametrize(
    ("field", "typed"),
    [
        ("exclude_dates", "03/04/2027\r\nsoon"),
        ("exclude_dates", "2027-01-01 to 2207-01-01"),
        ("exclude_annual", "25-12"),
        ("exclude_monthdays", "32"),
        ("exclude_between", "18:00"),
        ("exclude_cron", "* * * 5C * ?"),
        ("exclude_cron", "@every 5m"),
        ("exclude_holidays", "Germany"),
    ],
)
def test_the_calendar_form_keeps_what_was_typed_and_names_no_column(root, field, typed):
    page = root.open(url("calendar", "add")).submit(name="closed", **{field: typed})
    assert not re.search(r"exclude_|\w=", page.errors[field])
    assert page.values[field] == [typed]


def test_rows_of_a_spreadsheet_are_added_to_the_closing_days(root):
    calendar = Calendar.objects.create(name="closed", exclude_dates=["2027-01-06"])
    rows = "2027-01-06\r\nDate\tReason\r\nFr, 07.05.2027\tBridge day\r\n24.-25.12.27\tChristmas\r\n"
    assert root.open(url(calendar)).submit(exclude_dates=rows).errors == {}
    assert Calendar.objects.get().exclude_dates == ["2027-01-06", "2027-05-07", "2027-12-24", "2027-12-25"]


def test_a_calendars_page_names_the_country_its_regions_and_each_holiday(root):
    base = Calendar.objects.create(name="base", exclude_holidays="BY")
    text = root.open(url(Calendar.objects.create(name="uk", exclude_holidays="GB", base=base))).text
    assert "Public holidays of Belarus (BY) in 2027" in text
    assert "Fri 26 Mar Good Friday" in text
    assert "England (GB-ENG) Easter Monday" in text
