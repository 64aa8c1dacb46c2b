import shlex

import pytest
from django.core.management import CommandError

from django_quartz import After, Cron
from django_quartz.models import Trigger
from tests.management.test_quartz import quartz
from tests.support import make_job


@pytest.fixture
def report(scheduler):
    """It is Monday 2027-01-04, 21:00 in Tokyo."""
    detail = make_job(name="report", group="sales")
    detail.add_trigger(Cron("0 2,20,23 * * *", tz="Asia/Tokyo"), name="tokyo")
    return detail


def backfill(*arguments, key="sales.report"):
    return quartz("backfill", key, *arguments)


@pytest.mark.parametrize(
    ("start", "end", "count", "last"),
    [
        ("2027-01-01", "2027-01-02", 6, "2027-01-02T14:00"),
        (" 1 Jan 2027", "Jan 2", 6, "2027-01-02T14:00"),
        ("2027-01-01 20:00", "2027-01-02 02:00", 3, "2027-01-01T17:00"),
        ("2027-01-01T11:00:00Z", "2027-01-01T12:00:00+01:00", 1, "2027-01-01T11:00"),
        ("yesterday", "today", 5, "2027-01-04T11:00"),
        ("2027-01-04", "2027-01-04", 2, "2027-01-04T11:00"),
        ("2 days ago", "now", 6, "2027-01-04T11:00"),
    ],
)
def test_times_are_read_as_people_type_them_in_the_trigger_s_zone(report, start, end, count, last):
    fires = backfill("--from", start, "--to", end, "--json")["fires"]
    assert (len(fires), fires[-1][:16]) == (count, last)


def test_a_dry_run_lists_each_fire_with_its_fate_and_queues_nothing(scheduler, report):
    backfill("--from", "2027-01-01", "--to", "2027-01-01 02:00")
    [run] = scheduler.run_due()
    assert backfill("--from", "2027-01-01", "--to", "2027-01-01 20:00", "--dry-run").splitlines()[1:] == [
        f"2027-01-01 02:00:00 JST  left out: It has succeeded, in run #{run.pk}.",
        "2027-01-01 20:00:00 JST  run",
        "Would queue 1 fire(s) of sales.report:tokyo, "
        "from 2027-01-01 00:00:00 JST to 2027-01-01 20:00:59 JST.",
        "Left out 1 that have succeeded (--again runs them too).",
    ]
    assert scheduler.run_due() == []
    assert "Queued 3 fire(s)" in backfill("--from", "2027-01-01", "--to", "2027-01-01", "--again")


def test_list_shows_its_progress_until_the_command_that_it_names_cancels_it(scheduler, report):
    output = backfill("--from", "2027-01-01", "--to", "2027-01-01", key="sales.report:tokyo")
    row = quartz("list", "--json")[1]
    assert row["schedule"] == "Backfill of “tokyo”"
    assert row["note"] == "Backfill fires done: 0 of 3. The next is for 2026-12-31 17:00:00 UTC."
    quartz(*shlex.split(output.split("`")[3])[1:])
    assert scheduler.run_due() == []


@pytest.mark.parametrize(
    ("key", "start", "end", "message"),
    [
        ("sales.reprot", "yesterday", "today", "Did you mean 'sales.report'"),
        ("sales.report:tokio", "yesterday", "today", "Did you mean 'sales.report:tokyo'"),
        ("twice", "yesterday", "today", "several triggers.*DEFAULT.twice:a, DEFAULT.twice:b"),
        ("bare", "yesterday", "today", "has no trigger"),
        ("follower", "yesterday", "today", "Backfill sales.report,"),
        ("sales.report", "2027-01-02", "2027-01-01", "ends before it begins"),
        ("sales.report", "2027-01-02", "2027-01-05", "in the future"),
        ("sales.report", "2027-01-04 09:00", "22:00", "in the future"),
        ("sales.report", "01/02/2026", "today", "either number could be the month"),
        ("sales.report", "soon", "today", "can't be read as a time"),
        ("sales.report", "", "today", "both ends"),
        ("sales.report", "2010-01-01", "today", "more than 10,000 fires"),
    ],
)
def test_bad_input_is_named_and_stores_nothing(report, key, start, end, message):
    make_job(name="bare")
    make_job(name="follower").add_trigger(After("sales.report"))
    twice = make_job(name="twice")
    for name in "ab":
        twice.add_trigger("@daily", name=name)
    with pytest.raises(CommandError, match=message):
        backfill("--from", start, "--to", end, key=key)
    assert not Trigger.objects.extra_fires().exists()


def test_a_range_older_than_the_history_names_the_option(scheduler, report):
    report.pause()
    scheduler.jump(days=40)
    with pytest.raises(CommandError, match="choose --again"):
        backfill("--from", "2027-01-05", "--to", "2027-01-06")
