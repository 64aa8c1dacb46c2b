"""A save that would run, end or move triggers says so first."""

import pytest
from django.contrib.admin.models import LogEntry
from django.db import connection
from django.test.utils import CaptureQueriesContext

from django_quartz import At, BusinessDay, Cron, Every, Recurrence, schedule_many
from django_quartz.admin.calendars import CalendarAdmin
from django_quartz.models import Calendar, Execution, JobDetail, Trigger
from tests.admin.pages import url
from tests.admin.targets import jobs
from tests.support import START, at, make_job, nothing, statuses, utc

pytestmark = pytest.mark.usefixtures("scheduler")

NEW_YORK = "America/New_York"
PAST = {"kind": "at", "instant": "2027-01-04 06:00", "tz": NEW_YORK}
SAVED = "successfully"


def stored():
    return [list(model.objects.order_by("pk").values()) for model in (Calendar, Trigger, Execution, LogEntry)]


def test_a_new_one_off_in_the_past_is_stored_only_once_it_is_confirmed(root, scheduler):
    page = root.open(url("trigger", "add"), job=make_job().pk).submit(**PAST, _continue="Save")

    assert "1 trigger will fire at once" in page.text
    assert "Mon 2027-01-04 06:00:00 EST was 1 h ago" in page.text
    assert (page.errors, page.values["instant"]) == ({}, [PAST["instant"]])
    assert "correct the error" not in page.text
    assert SAVED not in page.submit(_save="Save").text
    assert stored() == [[], [], [], []]

    page = page.confirm()
    assert page.response.wsgi_request.path == url(Trigger.objects.get())
    assert statuses(scheduler.advance(seconds=1)) == ["succeeded"]


def test_a_time_in_the_past_is_asked_about_on_the_jobs_page_and_when_adding_a_job(root):
    trigger = make_job().add_trigger(At(at(hours=5), NEW_YORK))
    inline = {f"triggers_0_{name}": value for name, value in PAST.items()}

    edited = root.open(url(trigger.job)).submit(description="Mine", **inline)
    added = root.open(url("jobdetail", "add")).submit(name="new", target="tests.support.nothing", **inline)

    assert f"will fire at once {trigger.key}" in edited.text
    assert "will fire at once New trigger" in added.text
    assert list(JobDetail.objects.values_list("description", flat=True)) == [""]
    edited.confirm(), added.confirm()
    assert list(Trigger.objects.values_list("next_fire_time", flat=True)) == [at(hours=-1)] * 2


def test_an_answer_does_not_cover_another_time(root):
    page = root.open(url("trigger", "add"), job=make_job().pk).submit(**PAST)

    assert "was 2 h ago" in page.confirm(instant="2027-01-04 05:00").text
    assert not Trigger.objects.exists()


def test_a_zone_that_puts_a_one_off_in_the_past_is_asked_about(root):
    trigger = make_job().add_trigger(At(at(hours=2), NEW_YORK))

    assert "will fire at once" in root.open(url(trigger)).submit(tz="Asia/Tokyo").text


def test_what_the_person_plainly_meant_is_not_asked_about(root, scheduler):
    job = make_job()
    overdue, hourly = job.add_trigger(at(minutes=-5)), job.add_trigger("@hourly")

    pages = [
        root.open(url("trigger", "add"), job=job.pk).submit(kind="every", interval="1 hour", repeat="2"),
        root.open(url(overdue)).submit(priority="1"),
        root.open(url(hourly)).submit(expression="@daily"),
        root.open(url(job)).submit(paused=True),
        root.open(url(overdue)).submit(instant="2027-01-01 00:00", unschedule=True),
    ]

    assert [SAVED in page.text for page in pages] == [True] * 5


def test_an_end_that_leaves_no_fire_is_asked_about(root):
    trigger = make_job().add_trigger("@daily")

    page = root.open(url(trigger)).submit(end_at="2027-01-04")

    assert "1 trigger will end" in page.text
    assert "Its fire on Tue 2027-01-05 00:00:00 UTC won't run" in page.text
    page.confirm()
    assert Trigger.objects.get().next_fire_time is None


def test_ticking_reschedule_or_clearing_paused_asks_if_that_fires_or_ends_something(root, scheduler):
    cancelled = make_job(name="cancelled").add_trigger(at(minutes=1))
    cancelled.unschedule()
    job = make_job(paused=True)
    job.add_trigger(at(minutes=1), name="reminder")
    job.add_trigger(Every(minutes=1, repeat=1), start_at=at(minutes=1), name="counted")
    job.add_trigger("@hourly", name="hourly")
    scheduler.advance(minutes=90)

    assert "will fire at once" in root.open(url(cancelled)).submit(reschedule=True).text
    page = root.open(url(job)).submit(paused=False)

    assert "1 trigger will fire at once DEFAULT.job:reminder" in page.text
    assert "1 trigger will end DEFAULT.job:counted" in page.text
    assert "job:hourly" not in page.text
    assert JobDetail.objects.get(pk=job.pk).paused


@pytest.mark.parametrize(
    ("start", "words", "runs"),
    [
        ("", "will start its repeats as soon as that ends", 3),
        ("2027-01-04 12:10", "may end without having run", 0),
    ],
)
def test_a_counted_trigger_on_a_paused_job_says_what_becomes_of_its_repeats(
    root, scheduler, start, words, runs
):
    job = make_job(paused=True)
    page = root.open(url("trigger", "add"), job=job.pk)

    page = page.submit(kind="every", interval="1 minute", repeat="2", start_at=start)
    assert f"held by a pause, and {words}" in page.text
    page.confirm()
    scheduler.advance(hours=1)
    job.resume()

    assert statuses(scheduler.advance(hours=1)).count("succeeded") == runs


def test_a_calendar_says_which_triggers_run_end_and_move_and_then_does_just_that(root, scheduler):
    base = Calendar.objects.create(name="base")
    derived = Calendar.objects.create(name="derived", base=base)
    job = make_job(overlap="allow")
    job.add_trigger(Cron("0 0 9 5 * ?"), name="early", calendar=base, on_excluded="previous")
    job.add_trigger(utc(2027, 1, 5, 9), name="dropped", calendar=derived)
    job.add_trigger(Cron.daily(9, tz=NEW_YORK), name="same", calendar=base)
    job.add_trigger(Cron.daily(9, tz="Europe/Berlin"), name="later", calendar=base)
    before = stored()

    page = root.open(url(base)).submit(exclude_dates="2027-01-05")

    assert "1 trigger will fire at once DEFAULT.job:early" in page.text
    assert "1 trigger will end DEFAULT.job:dropped" in page.text
    assert "1 trigger will move DEFAULT.job:later" in page.text
    assert "from Tue 2027-01-05 09:00:00 CET to Wed 2027-01-06 09:00:00 CET" in page.text
    assert "job:same" not in page.text
    assert stored() == before

    scheduler.jump(seconds=30)
    assert SAVED in page.confirm().text
    assert [run.trigger_key for run in scheduler.advance(seconds=1)] == ["DEFAULT.job:early"]
    assert "1 trigger had ended, and will fire again" in root.open(url(base)).submit(exclude_dates="").text


def test_a_calendar_edit_that_touches_no_next_fire_is_saved_at_once(root):
    calendar = Calendar.objects.create(name="business")
    make_job().add_trigger("@daily", calendar=calendar)

    assert SAVED in root.open(url(calendar)).submit(exclude_dates="2027-12-24").text


def test_a_trigger_that_came_after_the_question_is_asked_about_too(root):
    calendar, job = Calendar.objects.create(name="business"), make_job()
    job.add_trigger(at(days=1), calendar=calendar)
    page = root.open(url(calendar)).submit(exclude_weekdays=["TUE"])
    job.add_trigger(at(days=1, hours=1), calendar=calendar)

    page = page.confirm()

    assert "2 triggers will end" in page.text
    assert SAVED in page.confirm().text


def test_the_question_names_no_trigger_to_someone_who_may_not_view_them(staff):
    calendar = Calendar.objects.create(name="business")
    make_job(name="secret").add_trigger(at(days=1), calendar=calendar)

    page = staff("change_calendar").open(url(calendar)).submit(exclude_weekdays=["TUE"])

    assert "1 trigger will end" in page.text
    assert "secret" not in page.html
    assert SAVED in page.confirm().text


def test_the_question_looks_at_only_so_many_triggers_and_the_save_asks_about_what_it_missed(
    root, monkeypatch
):
    monkeypatch.setattr(CalendarAdmin, "forecast_limit", 30)
    calendar = Calendar.objects.create(name="business")

    def ask_with_more(count):
        schedule_many({"target": nothing, "when": "@daily", "calendar": calendar} for _ in range(count))
        page = root.open(url(calendar))
        with CaptureQueriesContext(connection) as queries:
            return page.submit(exclude_weekdays=["TUE"]), len(queries)

    (_, few), (page, many) = ask_with_more(40), ask_with_more(1100)
    make_job(name="last").add_trigger(at(days=1), calendar=calendar)

    assert many == few
    assert "30 triggers will move" in page.text
    assert "and 10 more" in page.text
    assert "Only 30 of its triggers were looked at" in page.text
    page = page.confirm()
    assert "1 trigger will end DEFAULT.last" in page.text
    assert "1140 triggers will move" in page.text
    assert SAVED in page.confirm().text


def test_a_save_that_looked_at_only_some_triggers_is_never_kept(root, monkeypatch):
    monkeypatch.setattr(CalendarAdmin, "forecast_limit", 2)
    base, job = Calendar.objects.create(name="base"), make_job()
    derived = Calendar.objects.create(name="derived", base=base)
    for calendar in (base, base, derived, derived):
        job.add_trigger("@daily", calendar=calendar)
    before = stored()

    page = root.open(url(base)).submit(exclude_dates="2027-12-24")

    assert "Only 2 of its triggers were looked at" in page.text
    assert stored() == before
    assert SAVED in page.confirm().text


def test_a_popup_is_still_one_after_the_question(root):
    calendar = Calendar.objects.create(name="business")
    make_job().add_trigger(at(days=1), calendar=calendar)

    page = root.open(url(calendar), _popup=1).submit(exclude_weekdays=["TUE"]).confirm()

    assert "popup-response" in page.html


@pytest.mark.parametrize("when", [at(minutes=1), at(days=1), Every(minutes=1, repeat=2)], ids=str)
@pytest.mark.parametrize("fires_first", [False, True])
def test_the_preview_of_a_complete_trigger_is_what_reschedule_then_does(root, scheduler, when, fires_first):
    trigger = make_job().add_trigger(when)
    if fires_first:
        scheduler.advance(minutes=5)
    else:
        trigger.unschedule()
    scheduler.advance(minutes=10)
    if trigger.schedule == At(at(days=1)):
        trigger.unschedule()

    previews = [root.open(url(row)) for row in (trigger, trigger.job)]
    root.press(trigger, "reschedule", post="yes")

    fires = Trigger.objects.get().preview()
    for page in previews:
        preview = page.html.partition('class="quartz-preview"')[2]
        assert ("If it were rescheduled:" in preview) == bool(fires) != ("No more fires" in preview)
        assert preview.count("<time") == len(fires)
        assert all(fire.isoformat() in preview for fire in fires)
        assert ("due at once" in preview) == (bool(fires) and fires[0] < at(hours=1))


def test_reschedule_asks_first_if_it_would_fire_something_at_once(root, scheduler):
    job = make_job()
    reminder, daily = job.add_trigger(at(minutes=1), name="reminder"), job.add_trigger("@daily", name="daily")
    job.unschedule()
    scheduler.advance(hours=1)

    for page in (root.press(reminder, "reschedule"), root.act("reschedule", reminder, daily)):
        assert "1 trigger will fire at once DEFAULT.job:reminder" in page.text
        assert "job:daily" not in page.text
    assert scheduler.advance(minutes=1) == []

    assert "Rescheduled 2 triggers" in page.submit().text
    assert statuses(scheduler.advance(minutes=1)) == ["succeeded"]


def test_the_preview_says_why_reschedule_would_be_refused(root, scheduler):
    trigger = make_job().add_trigger("@hourly", end_at=at(hours=1))
    scheduler.advance(hours=2)

    assert "can't be rescheduled as it is. The trigger would end before" in root.open(url(trigger)).text


def test_a_missing_argument_shows_at_the_jobs_data_unless_the_triggers_was_edited(root):
    page = root.open(url("jobdetail", "add"))
    typed = {
        "name": "remind",
        "target": jobs.remind.__module__ + ".remind",
        "triggers_0_expression": "@daily",
    }

    errors = page.submit(**typed).errors
    assert list(errors) == ["data"]
    assert "needs 'customer_id'" in errors["data"]
    assert list(page.submit(**typed, triggers_0_data={"customer": ("number", "7")}).errors) == [
        "triggers-0-data"
    ]


def test_a_calendar_that_a_trigger_cannot_take_is_refused_without_the_name_of_an_argument(root):
    calendar = Calendar.objects.create(name="business")
    make_job().add_trigger("@daily", calendar=calendar, on_excluded="previous", start_at=START)

    error = root.open(url(calendar)).submit(only_between="09:00-17:00").errors["__all__"]

    assert "uses this calendar" in error
    assert "on_excluded:" not in error


@pytest.mark.parametrize("prefix", ["", "triggers-0-"])
@pytest.mark.parametrize("how", ["fired", "unscheduled", "ended"])
def test_bringing_a_trigger_back_is_asked_about_unless_reschedule_is_ticked(root, scheduler, how, prefix):
    when, edit = (at(minutes=1), {"instant": "2027-01-05 00:00"})
    if how == "ended":
        when, edit = "@hourly", {"end_at": ""}
    trigger = make_job().add_trigger(when, end_at=at(hours=1) if how == "ended" else None)
    if how == "unscheduled":
        trigger.unschedule()
    scheduler.advance(minutes=690)
    form = root.open(url(trigger.job if prefix else trigger))
    edit = {prefix + name: value for name, value in edit.items()}

    page = form.submit(**edit)

    assert "1 trigger had ended, and will fire again" in page.text
    assert Trigger.objects.get().next_fire_time is None
    assert (
        SAVED
        in (page.confirm() if how == "fired" else form.submit(**edit, **{f"{prefix}reschedule": True})).text
    )
    assert Trigger.objects.get().next_fire_time == utc(2027, 1, 5)


def test_clearing_the_start_of_an_interval_is_asked_about(root):
    trigger = make_job().add_trigger(Every(hours=6), start_at=at(hours=2))

    page = root.open(url(trigger)).submit(start_at="")

    assert "1 trigger will fire at once" in page.text
    page.confirm()
    assert Trigger.objects.get().next_fire_time == START


@pytest.mark.parametrize("typed", [{"rule": "FREQ=DAILY;COUNT=3"}, {"start_at": ""}], ids=str)
def test_a_rule_that_begins_on_the_next_whole_second_is_asked_about(root, scheduler, typed):
    trigger = make_job().add_trigger(Recurrence("FREQ=WEEKLY"))
    scheduler.advance(hours=1, milliseconds=250)

    page = root.open(url(trigger)).submit(**typed)

    assert "1 trigger will fire at once" in page.text
    assert scheduler.advance(seconds=2) == []
    page.confirm()
    assert statuses(scheduler.advance(seconds=1)) == ["succeeded"]


def test_rescheduling_a_counted_rule_asks_since_it_begins_anew(root, scheduler):
    trigger = make_job().add_trigger(Recurrence("FREQ=DAILY;COUNT=1"))
    scheduler.advance(hours=1, milliseconds=250)

    assert "due at once" in root.open(url(trigger)).text
    assert "1 trigger will fire at once" in root.press(trigger, "reschedule").text
    assert scheduler.advance(seconds=2) == []


@pytest.mark.parametrize("edited", ["calendar", "trigger"])
def test_a_business_day_that_another_calendar_puts_in_the_past_is_asked_about(root, scheduler, edited):
    calendar = Calendar.objects.create(name="closed", exclude_weekdays="SAT-SUN")
    always = Calendar.objects.create(name="always open")
    trigger = make_job().add_trigger(BusinessDay(3, at="09:00"), calendar=calendar, start_at=utc(2027, 1, 1))
    assert trigger.next_fire_time == utc(2027, 1, 5, 9)

    if edited == "calendar":
        page = root.open(url(calendar)).submit(exclude_weekdays=["SAT"])
    else:
        page = root.open(url(trigger)).submit(calendar=always.pk)

    assert "1 trigger will fire at once" in page.text
