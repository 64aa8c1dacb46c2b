"""A job's History says who did what, in words."""

import pytest
from django.contrib.admin.models import LogEntry

from django_quartz import Every
from django_quartz.models import JobDetail
from tests.admin.pages import url
from tests.admin.situations import start_run
from tests.support import make_job

pytestmark = pytest.mark.usefixtures("scheduler")


def history(row):
    entries = LogEntry.objects.filter(content_type__model=row._meta.model_name, object_id=row.pk)
    return [entry.get_change_message() for entry in entries.order_by("pk")]


@pytest.fixture
def trigger():
    return make_job().add_trigger("0 0 6 * * ?", name="six")


def test_what_is_done_to_its_runs_and_triggers_is_in_it_with_who_did_it(root, trigger):
    run = start_run(trigger)

    root.press(run, "stop")
    root.act("abandon", run, post="yes")
    root.act("pause", trigger)
    root.open(url(trigger)).submit(paused=False, priority="7")
    root.press(trigger, "delete", post="yes")

    assert history(trigger.job) == [
        f"Run #{run.pk}: Asked to stop.",
        f"Run #{run.pk}: Abandoned.",
        "Trigger “six”: Paused.",
        "Trigger “six”: Changed Priority from “5” to “7”. Resumed.",
        "Trigger “six”: Deleted.",
    ]
    assert "admin Trigger “six”: Deleted." in root.open(url(trigger.job, "history")).text


def test_a_bulk_delete_is_in_the_log_of_each_job(root, trigger):
    other = make_job(name="other").add_trigger(Every(hours=1), name="hourly")

    root.act("delete_selected", trigger, other, post="yes")

    assert history(trigger.job) == ["Trigger “six”: Deleted."]
    assert history(other.job) == ["Trigger “hourly”: Deleted."]


def test_the_checkboxes_are_logged_as_what_they_do(root, trigger):
    job = trigger.job

    root.open(url(job)).submit(paused=True)
    root.open(url(job)).submit(paused=False, triggers_0_paused=True)
    root.open(url(job)).submit(stop_execution=True, paused=True, retries="2")

    assert history(job) == [
        "Paused.",
        "Resumed. Trigger “six”: Paused.",
        "Stopped execution and paused.",
        "Changed Retries from blank to “2”.",
    ]


def test_an_inline_edit_says_what_it_was_and_became_in_both_logs(root, trigger):
    root.open(url(trigger.job)).submit(triggers_0_expression="0 0 7 * * ?", triggers_0_misfire="skip")

    [entry] = history(trigger)
    assert "Changed Expression from “0 0 6 * * ?” to “0 0 7 * * ?”." in entry
    assert "from “Run the latest” to “Run none”." in entry
    assert history(trigger.job) == [f"Trigger “six”: {entry}"]


def test_new_triggers_are_logged_with_their_schedules(root):
    page = root.open(url("jobdetail", "add"))
    page.submit(
        name="new", target="tests.support.nothing", triggers_0_name="a", triggers_0_expression="@daily"
    )
    job = JobDetail.objects.get()
    root.open(url("trigger", "add")).submit(job=job.pk, name="b", kind="every", interval="5 minutes")

    first, second = history(job)
    assert first == f"Added. Trigger “a”: Added, to fire “{job.triggers.get(name='a').schedule}”."
    assert second == "Trigger “b”: Added, to fire “Every 5 minutes”."


def test_data_is_logged_by_its_keys_alone(root, trigger):
    root.open(url(trigger.job)).submit(data={"password": ("text", "hunter2")})

    assert history(trigger.job) == ["Changed the data: “password”."]


def test_the_log_is_written_in_one_language(root, trigger, settings):
    settings.LANGUAGE_CODE = "de"

    root.open(url(trigger.job)).submit(description="Neu", durable=False)

    assert history(trigger.job) == [
        "Changed Description from blank to “Neu”. Changed Durable from yes to no."
    ]


@pytest.mark.parametrize(
    "more", [(), ("add_trigger",), ("delete_trigger",), ("change_jobdetail", "add_trigger")]
)
def test_someone_who_may_not_view_triggers_is_told_that_and_not_that_there_are_none(staff, trigger, more):
    page = staff("view_jobdetail", *more).open(url(trigger.job))

    assert "It has no trigger" not in page.text
    assert f"Its schedule: {trigger.schedule}. You don't have the right to view triggers" in page.text


def test_another_kind_or_rule_is_logged_in_words_and_a_hidden_input_not_at_all(root, trigger):
    rule = "DTSTART:20270105T090000\nRRULE:FREQ=WEEKLY;INTERVAL=2;BYDAY=TU;BYHOUR=9;BYMINUTE=0;BYSECOND=0"
    fortnightly = "Every 2 weeks on Tuesday at 09:00, from 5 January 2027"

    root.open(url(trigger)).submit(kind="business_day", time_of_day="9:00", tz="UTC")
    root.open(url(trigger)).submit(business_day="2", interval="5 min")
    root.open(url(trigger)).submit(kind="rule", rule=f"{rule};COUNT=3")
    root.open(url(trigger.job)).submit(triggers_0_rule=f"{rule};COUNT=4", triggers_0_priority="7")

    first, second, _third, fourth = history(trigger)
    assert first == (
        "Changed the schedule from “At 06:00 every day (UTC)” "
        "to “At 09:00 on the 1st business day of every month (UTC)”."
    )
    assert second == "Changed Business day number from “1” to “2”."
    assert fourth == (
        f"Changed the schedule from “{fortnightly}, 3 times in all (UTC)” "
        f"to “{fortnightly}, 4 times in all (UTC)”. Changed Priority from “5” to “7”."
    )
