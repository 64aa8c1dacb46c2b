import random
from datetime import time, timedelta

import pytest
from django import forms
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone, translation

from django_quartz import After, At, BusinessDay, Cron, DailyWindow, Every, Recurrence
from django_quartz.forms import ScheduleField
from django_quartz.forms.kinds import KINDS, depends_on_start
from django_quartz.models.unreadable import read_schedule
from django_quartz.schedules import Timeline
from django_quartz.schedules.wording import WEEKDAY_CODES
from tests.forms.browsing import rendered, sent
from tests.support import START, at, utc

NEW_YORK, BERLIN = "America/New_York", "Europe/Berlin"
FORTNIGHTLY = {"kind": "weekly", "weeks": "2", "days_of_week": ["TUE"], "time_of_day": "09:00"}


def form_of(**options):
    return type("Form", (forms.Form,), {"when": ScheduleField(**options)})


def submit(options=None, **typed):
    form = form_of(**options or {})
    return form(sent(form(), **typed))


def fires(form, count=3):
    assert form.errors == {}
    timeline, times = Timeline(schedule=form.cleaned_data["when"], start_at=START), [START]
    for _ in range(count):
        times.append(timeline.after(times[-1]).time)
    return [f"{each:%m-%d %H:%M}" for each in times[1:]]


@pytest.mark.parametrize(
    ("typed", "times"),
    [
        ({"weekdays": ["MON", "SAT"]}, "01-09 01-11 01-16"),
        (FORTNIGHTLY, "01-05 01-19 02-02"),
        (FORTNIGHTLY | {"weeks": "1"}, "01-05 01-12 01-19"),
        (FORTNIGHTLY | {"days_of_week": ["MON"]}, "01-11 01-25 02-08"),
        (FORTNIGHTLY | {"starting": "2027-01-06"}, "01-12 01-26 02-09"),
        (FORTNIGHTLY | {"starting": "2026-12-29"}, "01-12 01-26 02-09"),
        ({"kind": "monthly", "day_of_month": "28"}, "01-28 02-28 03-28"),
        ({"kind": "monthly", "day_of_month": "29"}, "01-29 02-28 03-29"),
        ({"kind": "monthly", "day_of_month": "-1"}, "01-31 02-28 03-31"),
        ({"kind": "monthly_weekday", "week_of_month": "2", "weekday": "TUE"}, "01-12 02-09 03-09"),
        ({"kind": "business_day", "counted_from": "end", "period": "quarter"}, "03-31 06-30 09-30"),
    ],
)
def test_days_are_picked_from_controls(typed, times):
    assert fires(submit(**typed | {"time_of_day": "9am"})) == [f"{day} 09:00" for day in times.split()]


def test_the_next_such_day_is_found_in_the_chosen_zone_and_shown_on_reopening():
    form = submit(**FORTNIGHTLY | {"days_of_week": ["MON"], "tz": NEW_YORK})
    assert fires(form, 2) == ["01-04 14:00", "01-18 14:00"]

    page = rendered(form_of(initial=form.cleaned_data["when"])())

    assert (page.values["when-starting"], page.values["when-tz"]) == (["2027-01-04"], [NEW_YORK])
    assert f"Currently: {form.cleaned_data['when']} Next: Mon 4 Jan 2027, 09:00 · Mon 18 Jan" in page.text


@pytest.mark.parametrize(
    "text",
    [
        "2027-12-24 6pm",
        "24.12.2027, 18:00",
        "24/12/2027  18:00",
        "Dec 24, 2027 at 6:00 PM",
        "2027-12-24T17:00Z",
    ],
)
def test_a_date_and_time_are_read_as_people_write_them(text):
    assert fires(submit(kind="at", instant=text, tz=BERLIN), 1) == ["12-24 17:00"]


def test_a_date_alone_is_midnight_in_the_chosen_zone():
    assert fires(submit(kind="at", instant="24.12.2027", tz=BERLIN), 1) == ["12-23 23:00"]
    assert fires(submit(kind="at", instant="20271224T000000Z", tz=BERLIN), 1) == ["12-24 00:00"]


@pytest.mark.parametrize("language", ["en-us", "en-gb"])
@pytest.mark.parametrize("text", ["03/04/2027", "03/04/2027 9:00"])
def test_the_pages_language_does_not_settle_an_ambiguous_date(language, text):
    with translation.override(language):
        assert "The day or the month could be first" in submit(kind="at", instant=text).errors["when"][0]


def test_a_typed_rule_is_given_the_start_that_it_was_checked_from():
    form = submit(kind="rule", rule="FREQ=DAILY;COUNT=2", tz=BERLIN)

    assert form.is_valid()
    assert form.cleaned_data["when"] == Recurrence("DTSTART:20270104T130100\nFREQ=DAILY;COUNT=2", BERLIN)
    assert "Next: Mon 4 Jan 2027, 13:01 · Tue 5 Jan 2027, 13:01" in rendered(form).text


def some_schedules(chance):
    tz = chance.choice([None, "UTC", BERLIN, "Australia/Lord_Howe", "US/Eastern", "Etc/GMT+5"])
    moment = time(chance.randrange(24), chance.randrange(60), chance.choice([0, 30]))
    clock = f"BYHOUR={moment.hour};BYMINUTE={moment.minute};BYSECOND={moment.second}"
    days, n = chance.sample(WEEKDAY_CODES, chance.randint(1, 7)), chance.randint(1, 5)
    codes, start = (
        ",".join(day[:2] for day in days),
        f"{at(days=chance.randint(-99, 99)):%Y%m%d}T{moment:%H%M%S}",
    )
    return [
        At(at(days=chance.uniform(-400, 400)), tz),
        At(utc(2027, 10, 31, chance.choice([0, 1]), 30), BERLIN),
        Every(seconds=chance.uniform(0.001, 90), hours=chance.choice([0, 1e-7, 1.5]), from_end=n > 2, tz=tz),
        Every(months=n, days=chance.randrange(3), repeat=chance.choice([None, 0, 12_345]), tz=tz),
        DailyWindow(moment, moment, hours=chance.choice([1, 24]), weekdays=days, tz=tz),
        DailyWindow(moment, "23:59:59", minutes=n / 2, weekdays=days, tz=tz),
        Cron(chance.choice(["@daily", "30 7 1 * 1-5", "0 0 9 LW * ?", "0 0 0 1 1 ? 2020"]), tz),
        BusinessDay(chance.choice([n, -n]), moment, chance.choice(["week", "year"]), tz),
        Recurrence(f"DTSTART:{start}\nRRULE:FREQ=WEEKLY;INTERVAL={n};BYDAY={codes};{clock}", tz),
        Recurrence(f"FREQ=WEEKLY;INTERVAL={n};BYDAY={codes};{clock}", tz),
        Recurrence(f"FREQ=MONTHLY;BYMONTHDAY={chance.choice([n, -n, 30, 31])};{clock}", tz),
        Recurrence(f"FREQ=MONTHLY;BYDAY={chance.choice([n, -n])}{codes[:2]};{clock}", tz),
        Recurrence(f"DTSTART:{start}\nRRULE:FREQ=DAILY;COUNT={n}\nEXDATE:{start}", tz),
    ]


@pytest.mark.parametrize("seed", range(3))
def test_every_schedule_comes_back_from_the_page_as_it_was(seed):
    chance = random.Random(seed)
    odd = [At(utc(1, 1, 5)), Every(repeat=0), After("etl.a"), read_schedule('{"type": "Lunar"}')]
    with timezone.override(chance.choice(["UTC", "Asia/Kathmandu"])):
        for schedule in [*some_schedules(chance), *odd]:
            kinds = chance.choice([None, None, chance.sample(list(KINDS), 2)])
            form = submit({"initial": schedule, "kinds": kinds, "min_interval": timedelta(days=999)})
            assert (form.errors, form.has_changed()) == ({}, False), repr(schedule)
            assert form.cleaned_data["when"] is schedule


def test_what_the_inputs_show_is_the_whole_schedule():
    field = ScheduleField()
    for seed in range(30):
        for schedule in some_schedules(random.Random(seed)):
            typed = field.editor_for(None).read(field.editor_for(schedule).initial)
            if isinstance(schedule, Recurrence) and depends_on_start(schedule):
                schedule = Recurrence(f"DTSTART:{typed.rule.split()[0][8:]}\n{schedule.rule}", schedule.zone)
            whole = At(schedule.instant.replace(microsecond=0)) if isinstance(schedule, At) else schedule
            assert (typed, str(typed.shown_zone)) == (whole, str(schedule.shown_zone))


@pytest.mark.parametrize(
    ("typed", "name", "words"),
    [
        ({}, "time_of_day", "Time: This field is required."),
        (FORTNIGHTLY | {"time_of_day": "25:00"}, "time_of_day", "Time: '25:00' is not a time of day."),
        (FORTNIGHTLY | {"weeks": "two"}, "weeks", "Every how many weeks: Enter a whole number."),
        (FORTNIGHTLY | {"starting": "9999-12-31"}, "starting", "Starting: The year must be"),
        (FORTNIGHTLY | {"tz": "New York"}, "tz", "Did you mean 'America/New_York'?"),
        ({"kind": "business_day", "business_day": "32", "time_of_day": "9:00"}, "business_day", "lower"),
        ({"kind": "every", "interval": "<b>%(x)s"}, "interval", "Every: Write numbers"),
        ({"kind": "at", "instant": "24 Dec 2027 25:00"}, "instant", "'25:00' is not a time of day."),
        ({"kind": "rule", "rule": "FREQ=DAILY;INTERVAL=0"}, "rule", "Rule: INTERVAL takes 1 to"),
        ({"kind": "rule", "rule": "x" * 20_000}, "rule", "Shorten it."),
        ({"kind": "cron", "expression": "100% <b>"}, "expression", "Expression: "),
    ],
)
def test_a_mistake_names_and_marks_its_input_and_all_that_was_typed_stays(typed, name, words):
    form = submit(**typed, window_start="of another kind")
    page = rendered(form)

    (message,) = form.errors["when"]
    assert words in message
    assert [attrs["name"] for _tag, attrs in page.tags if "aria-invalid" in attrs] == [f"when-{name}"]
    assert sent(form) == form.data
    assert "<b>" not in page.html


@pytest.mark.parametrize(
    ("typed", "words"),
    [
        ({"kind": "at", "instant": "2027-01-04 11:59"}, "That time has passed."),
        ({"kind": "cron", "expression": "0 0 0 30 2 ?"}, "would never run"),
        ({"kind": "rule", "rule": "FREQ=SECONDLY;BYMONTH=2;BYMONTHDAY=30"}, "would never run"),
        ({"kind": "every", "interval": "90 s"}, "1 minute 30 seconds apart. Leave at least 1 day between"),
        ({"kind": "cron", "expression": "0 9,10 1 1 *"}, "1 hour apart"),
        (FORTNIGHTLY | {"days_of_week": []}, "On: Tick at least one day."),
        ({"kind": "after"}, "How often: Select a valid choice."),
        ({"kind": "kept"}, "How often: Select a valid choice."),
        ({"kind": []}, "This field is required."),
    ],
)
def test_what_cannot_be_used_is_refused(typed, words):
    assert words in submit({"min_interval": timedelta(days=1)}, **typed).errors["when"][0]


def test_a_night_that_the_clocks_shorten_is_not_too_often():
    assert submit({"min_interval": timedelta(days=1)}, time_of_day="9:00", tz=BERLIN).is_valid()


def test_only_another_schedule_or_zone_is_a_change():
    options = {"initial": Every(hours=1)}

    assert not submit(options, interval=" 1h", expression="of another kind").has_changed()
    for typed in ({"interval": "2h"}, {"interval": "?"}, {"tz": BERLIN}, {"from_end": "on"}):
        assert submit(options, **typed).has_changed()


def test_a_pasted_zone_replaces_only_one_that_was_not_chosen():
    typed = {"kind": "rule", "rule": "DTSTART;TZID=Asia/Tokyo:20270105T090000\r\nRRULE:FREQ=DAILY"}

    assert fires(submit(**typed), 1) == ["01-05 00:00"]
    assert (
        "Time zone: The rule names the time zone Asia/Tokyo" in submit(**typed, tz=BERLIN).errors["when"][0]
    )


def test_an_optional_field_can_be_left_blank_or_cleared():
    blank, cleared = submit({"required": False}), submit({"required": False, "initial": "@daily"}, kind="")

    for form, has_changed in ((blank, False), (cleared, True), (form_of(required=False)({}), False)):
        assert (form.errors, form.cleaned_data, form.has_changed()) == ({}, {"when": None}, has_changed)


def test_a_disabled_field_keeps_and_shows_its_schedule():
    form = submit({"disabled": True, "initial": at(days=-1)}, instant="2030-01-01")
    page = rendered(form)

    assert (form.cleaned_data, form.has_changed()) == ({"when": At(at(days=-1))}, False)
    assert page.values["when-instant"] == ["2027-01-03 12:00:00"]
    assert all("disabled" in attrs for _tag, attrs in page.tags if "name" in attrs)


def test_kinds_narrow_the_offer():
    page = rendered(form_of(kinds=["monthly", "daily"])())

    assert page.values["when-kind"] == ["monthly"]
    assert "cron" not in page.html.lower()
    assert not submit({"kinds": ["daily"]}, kind="cron", expression="@daily").is_valid()
    with pytest.raises(ImproperlyConfigured, match="daily, weekly"):
        ScheduleField(kinds=["hourly"])


def test_a_formset_leaves_out_its_untouched_forms():
    formset = forms.formset_factory(form_of(), extra=2)

    bound = formset(sent(formset(), "form-1-when", kind="cron", expression="@daily"))

    assert bound.cleaned_data == [{}, {"when": Cron("@daily")}]


@pytest.mark.parametrize("layout", ["as_div", "as_p", "as_table", "as_ul"])
def test_every_input_has_a_label_and_the_zone_is_the_current_one(layout):
    with timezone.override(NEW_YORK):
        page = rendered(getattr(form_of()(), layout)())

    inputs = [attrs["id"] for _tag, attrs in page.tags if "name" in attrs]
    assert len(set(inputs)) == len(inputs)
    assert set(inputs) == {attrs["for"] for tag, attrs in page.tags if tag == "label"}
    assert not any("required" in attrs or "style" in attrs for _tag, attrs in page.tags)
    assert page.values["when-tz"] == [NEW_YORK]
    assert "(Only for: Cron expression)" in page.text
