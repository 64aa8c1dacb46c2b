import json
from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from django_quartz import Every, job
from django_quartz.models import JobDetail, Node, Trigger
from tests.support import make_job


def quartz(*arguments):
    call_command("quartz", *arguments, stdout=(output := StringIO()))
    return json.loads(output.getvalue()) if "--json" in arguments else output.getvalue()


@pytest.fixture
def report(scheduler):
    detail = make_job(name="daily", group="reports")
    detail.add_trigger("0 0 6 * * ?", name="six")
    return detail


def test_list_is_a_table_or_json(report, capsys):
    make_job(name="idle")
    header, idle, daily = quartz("list").splitlines()
    assert header.index("STATE") == daily.index("waiting")
    assert "2027-01-05 06:00:00 UTC" in daily
    assert "no triggers" in idle
    [row] = quartz("list", "--group", "reports", "--json")
    assert (row["job"], row["trigger"], row["next_fire_time"]) == (
        "reports.daily",
        "six",
        "2027-01-05T06:00:00+00:00",
    )
    assert len(quartz("list", "--limit", "1", "--json")) == 1
    assert "1 more job(s)" in capsys.readouterr().err


def test_history_is_newest_first_and_outlives_its_job(scheduler):
    @job
    def fails_second(context):
        assert not context.previous_fire_time, "\x1b[31m"

    make_job(fails_second).add_trigger(Every(seconds=1))
    scheduler.advance(seconds=1)
    JobDetail.objects.all().delete()
    assert [row["status"] for row in quartz("history", "job", "--json")] == ["failed", "succeeded"]
    [_, line] = quartz("history", "--status", "failed").splitlines()
    assert r"\x1b[31m" in line


def test_run_passes_data(scheduler, report):
    assert quartz("run", "reports.daily", "--data", '{"a": 1}') == "Asked reports.daily to run.\n"
    assert [run.data for run in scheduler.run_due()] == [{"a": 1}]
    Node.objects.all().delete()
    assert "No node is alive" in quartz("run", "reports.daily")
    for data in ("{a: 1}", "[1]"):
        with pytest.raises(CommandError, match="data"):
            quartz("run", "reports.daily", "--data", data)


@pytest.mark.parametrize("key", ["reports.daily", "reports.daily:six"])
def test_pause_resume_and_unschedule(report, key):
    for subcommand, state in (("pause", "paused"), ("resume", "waiting"), ("unschedule", "complete")):
        assert key in quartz(subcommand, key)
        assert Trigger.objects.get().state == state


def test_stop_pauses(report):
    assert quartz("stop", "reports.daily", "--json") == {
        "key": "reports.daily",
        "asked_to_stop": 0,
        "paused": True,
    }
    assert JobDetail.objects.get().paused


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("reports.dayly", "reports.daily"),
        ("daily", "reports.daily"),
        ("reports.daily:sx", "reports.daily:six"),
    ],
)
def test_a_mistyped_key_fails_with_a_suggestion(report, typed, meant):
    with pytest.raises(CommandError, match=f"Did you mean '{meant}'"):
        quartz("pause", typed)


def test_next_needs_no_database():
    result = quartz("next", "0 0 9 1 1 ? 2090,2091", "--tz", "Asia/Tokyo", "--json")
    assert result["next"] == ["2090-01-01T09:00:00+09:00", "2091-01-01T09:00:00+09:00"]
    assert "January" in result["description"]
    for expression, message in (("0 0 25 * * ?", "25"), ("0 0 0 30 2 ?", "never fires")):
        with pytest.raises(CommandError, match=message):
            quartz("next", expression)


def test_sync_shows_the_difference_and_then_applies_it(db):
    changes = ["create job shop.award-points", "create job shop.send-newsletter"]
    assert quartz("sync", "--dry-run").splitlines() == [f"would {change}" for change in changes]
    assert not JobDetail.objects.exists()
    assert quartz("sync").splitlines() == changes
    assert quartz("sync") == "Nothing to change.\n"


def test_sync_fails_on_what_it_cannot_apply(db):
    make_job(name="award-points", group="shop")
    with pytest.raises(CommandError, match="1 declaration"):
        quartz("sync")
