import re
from datetime import datetime
from itertools import islice

import pytest
from croniter import croniter

from django_quartz import Cron, Every, job, schedule
from django_quartz.contrib.sentry import SentryPlugin
from django_quartz.contrib.sentry.monitors import slug
from django_quartz.models import Calendar
from django_quartz.testing import ManualScheduler
from tests.support import START, at, make_job, nothing

HOURLY = Cron("30 * * * *")


def check_ins(sent):
    return [item for item in sent if item.get("type") == "check_in"]


def states(sent):
    return [item["status"] for item in check_ins(sent)]


def test_a_fire_of_a_standing_cron_job_checks_in(watched, sent):
    detail = make_job(name="Nightly report", group="reports", timeout=600)
    detail.add_trigger(Cron("0 0 2 ? * MON-FRI", tz="Europe/Berlin"), jitter=120)
    watched.advance(days=1)
    began, ended = sent
    assert states(sent) == ["in_progress", "ok"]
    assert began["check_in_id"] == ended["check_in_id"]
    assert re.fullmatch("reports-nightly-report-[0-9a-f]{6}", began["monitor_slug"])
    assert began["monitor_config"] == {
        "schedule": {"type": "crontab", "value": "0 2 * * 1,2,3,4,5"},
        "timezone": "Europe/Berlin",
        "checkin_margin": 3,
        "max_runtime": 12,
    }


@pytest.mark.parametrize(
    "expression",
    [
        "@weekly",
        "0 0 9 ? * 1",
        "0 0 9 ? * 7",
        "0 9 1,15 * 5",
        "0 5/20 8-10 * * ?",
        "0 0 6 31 JAN,MAR ?",
        "0 9 * * 7",
    ],
)
def test_sentry_expects_the_times_that_the_trigger_has(watched, sent, expression):
    trigger = make_job().add_trigger(Cron(expression, tz="UTC"), start_at=at(minutes=1))
    fires = trigger.preview(30)
    watched.advance(fires[0] - START)
    expected = croniter(sent[0]["monitor_config"]["schedule"]["value"], at(minutes=1), datetime)
    assert list(islice(expected.all_next(), 30)) == fires


def test_of_several_fires_in_a_minute_the_first_checks_in(watched, sent):
    make_job().add_trigger(Cron("5/10 * * * * ?"))
    assert len(watched.advance(minutes=2)) == 12
    assert states(sent) == ["in_progress", "ok"] * 2
    assert sent[0]["monitor_config"]["schedule"]["value"] == "* * * * *"


@pytest.mark.parametrize(
    "when",
    [
        *map(Cron, ["0 0 9 L * ?", "0 0 9 15W * ?", "0 0 9 ? * 6#3", "0 0 9 ? * 6L", "0 0 9 5 * ? 2027"]),
        Every(days=20),
        at(days=1),
    ],
    ids=repr,
)
def test_what_sentry_cannot_express_has_no_monitor(watched, sent, when):
    make_job().add_trigger(when)
    assert watched.advance(days=31)
    assert sent == []


def test_a_calendar_a_job_that_is_not_durable_and_runs_by_hand_have_none(watched, sent):
    calendar = Calendar.objects.create(name="c", exclude_dates=[at(days=1).date()])
    make_job(name="calendar").add_trigger(HOURLY, calendar=calendar)
    schedule(nothing, HOURLY)
    assert len(watched.advance(hours=1)) == 2
    assert sent == []

    detail = make_job()
    detail.add_trigger(HOURLY)
    watched.advance(hours=1)
    sent.clear()
    detail.run_now()
    detail.executions.get().run_again()
    assert len(watched.run_due()) == 2
    assert sent == []


@pytest.mark.parametrize(("failures", "last"), [(2, "ok"), (3, "error")])
def test_a_check_in_lasts_through_the_retries(watched, sent, failures, last):
    @job(retries=2)
    def flaky(context):
        if context.attempt <= failures:
            raise RuntimeError

    make_job(flaky).add_trigger(HOURLY)
    watched.advance(hours=1)
    assert states(sent) == ["in_progress", last]
    assert len({item["check_in_id"] for item in check_ins(sent)}) == 1


def test_each_trigger_has_a_monitor_and_each_fire_a_check_in(watched, sent):
    detail = make_job()
    detail.add_trigger(HOURLY)
    detail.add_trigger("45 * * * *")
    watched.advance(hours=2)
    assert len({item["monitor_slug"] for item in sent}) == 2
    assert len({item["check_in_id"] for item in sent}) == 4


def test_slugs_fit_sentry_and_differ_however_alike_the_keys_are():
    keys = [
        "a.b-c",
        "a.b.c",
        "A.b.c",
        "g.日本",
        "g.中国",
        "DEFAULT.日本",
        "DEFAULT.7",
        "a." + "x" * 200,
        "b." + "x" * 200,
    ]
    slugs = {slug(key, f"{key}:t") for key in keys}
    assert len(slugs) == len(keys)
    assert all(re.fullmatch("[a-z0-9][a-z0-9-]{1,49}", each) for each in slugs)


@pytest.mark.parametrize(
    ("options", "margins"),
    [({"monitors": False}, []), ({"monitor_config": {"checkin_margin": 10}}, [10, 10])],
)
def test_monitors_can_be_set_or_turned_off(db, sent, options, margins):
    with ManualScheduler(now=START, plugins={"sentry": {"class": SentryPlugin, **options}}) as scheduler:
        make_job().add_trigger(HOURLY)
        scheduler.advance(hours=1)
    assert [item["monitor_config"]["checkin_margin"] for item in sent] == margins
