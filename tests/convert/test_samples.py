"""Whole files, from the command to the fires."""

import io
import json
import os
import subprocess
import sys
from collections import defaultdict
from pathlib import Path

import pytest
from django.core.management import call_command

from django_quartz import Cron, Every
from django_quartz.models import Calendar, JobDetail
from django_quartz.testing import ManualScheduler
from tests.convert.helpers import SAMPLES, Converted, cron, job, quartz_file, run
from tests.support import utc

NOW = utc(2027, 3, 25, 12)


def fires(executions):
    by_job = defaultdict(list)
    for execution in executions:
        assert execution.status == "succeeded"
        by_job[execution.job_key].append(f"{execution.scheduled_time:%m-%d %X}")
    return by_job


def test_a_tutorials_spring_file_converts_without_a_database():
    converted = run(SAMPLES / "spring-beans.xml")
    assert converted.jobs == {
        "awardJob": {
            "target": "com.example.shop.Points.award",
            "when": [Cron("0 0/1 * * * ?"), Cron("0 30 2 * * ?", tz="Asia/Shanghai")],
            "overlap": "wait",
        },
        "poll": {
            "target": "com.example.shop.Partners.poll",
            "when": Every(minutes=2),
            "misfire": "skip",
            "overlap": "allow",
        },
        "reportJob": {
            "target": "com.example.shop.ReportJob",
            "data": {"region": "Zürich"},
            "overlap": "allow",
            "persist_data": False,
        },
    }
    assert '# Left out: reportTrigger, Cron("0 15 10 ? * 6L")' in converted.python
    assert "Line 37: Trigger 'reportTrigger' is left out: no scheduler" in converted.notes
    assert "Line 20: The placeholder 'award.cron' got its default" in converted.notes


def test_a_tutorials_spring_file_fires(db, adopt):
    jobs = adopt(run(SAMPLES / "spring-beans.xml"))
    with ManualScheduler(now=utc(2027, 3, 25, 18, 28, 30), declared=list(jobs)) as scheduler:
        assert fires(scheduler.advance(minutes=2)) == {
            "DEFAULT.awardJob": ["03-25 18:29:00", "03-25 18:30:00", "03-25 18:30:00"],
            "DEFAULT.poll": ["03-25 18:28:30", "03-25 18:30:30"],
        }


def test_quartz_jobs_fire_when_quartz_fires_them(db, adopt):
    """The times are Quartz 2.3.2's for this file, in a JVM in Berlin, whose clocks change on 28 March."""
    jobs = adopt(run(SAMPLES / "quartz_jobs.xml", "--tz", "Europe/Berlin"))
    with ManualScheduler(now=NOW, declared=list(jobs)) as scheduler:
        executions = scheduler.advance(days=7)
        assert fires(executions) == {
            "billing.export": [f"03-{day} 14:15:00" for day in (25, 26, 29, 30, 31)],
            "billing.export-closing.monthly": ["03-31 15:00:00"],
            "com_example_stock.export-com.example.stock": [f"03-{day} 08:00:00" for day in (26, 27, 28, 29)],
            "DEFAULT.launch": ["04-01 12:00:00"],
        }
        audit = JobDetail.objects.get(name="audit").triggers.get()
        assert audit.preview(2) == [utc(2027, 4, 5, 4), utc(2027, 4, 19, 4)]
    monthly = JobDetail.objects.get(name="export-closing.monthly")
    assert monthly.data == {"format": "pdf", "limit": "500"}
    assert (monthly.recover, monthly.description) == (True, "Exports invoices for Zürich & Genève")
    assert monthly.triggers.get().priority == 9


def test_factory_beans_fire_when_spring_fires_them(db, adopt):
    """The times and priorities are those of Spring 4.3 with Quartz 2.3.2 for this file."""
    jobs = adopt(run(SAMPLES / "spring-factories.xml"))
    with ManualScheduler(now=NOW, declared=list(jobs)) as scheduler:
        assert fires(scheduler.advance(days=7, hours=1)) == {
            "DEFAULT.warm": ["03-25 12:00:00", "03-25 12:01:30", "03-25 12:03:00"],
            "mail.digestJob": [
                *("03-26 06:00:00", "03-28 17:00:00", "03-29 05:00:00"),
                *("03-30 05:00:00", "03-31 05:00:00", "04-01 05:00:00"),
            ],
            "DEFAULT.sales": ["04-01 13:00:00"],
        }
    assert {name: entry["priority"] for name, entry in jobs.items()} == {
        "digestJob": 0,
        "sales": 3,
        "warm": 0,
    }
    assert jobs["sales"]["data"] == {"city": "Zürich", "pages": 12, "regions": ["north", "south"]}
    assert (jobs["sales"]["misfire"], jobs["sales"]["recover"]) == ("fire_all", True)


def test_a_job_waits_for_the_calendar_that_it_names(db, convert, adopt):
    converted = convert(quartz_file(job(), cron(calendar_name="holidays")))
    assert "define the calendar 'holidays'" in converted.notes
    jobs = adopt(converted, fail_level="ERROR")
    with ManualScheduler(now=NOW, declared=list(jobs)) as scheduler:
        assert scheduler.advance(days=2) == []
    assert not JobDetail.objects.exists()
    Calendar.objects.create(name="holidays", exclude_dates=["2027-03-26"])
    with ManualScheduler(now=NOW, declared=list(jobs)) as scheduler:
        assert fires(scheduler.advance(days=2)) == {"DEFAULT.job": ["03-27 09:00:00"]}


def test_json_holds_the_jobs_and_the_notes():
    converted = run(SAMPLES / "quartz_jobs.xml", "--json")
    result = json.loads(converted.python)
    assert result["jobs"]["launch"]["when"] == [{"type": "At", "instant": "2027-04-01T12:00:00Z"}]
    assert result["jobs"]["audit"]["start_at"] == "2027-03-08T06:00:00+00:00"
    assert result["notes"] == converted.notes.splitlines() != []


@pytest.mark.parametrize("encoding", ["ascii", "cp1251"])
def test_a_terminal_that_lacks_a_letter_gets_the_same_values(encoding):
    out = io.TextIOWrapper(io.BytesIO(), encoding=encoding)
    call_command("quartz", "convert", SAMPLES / "spring-beans.xml", stdout=out, stderr=io.StringIO())
    out.seek(0)
    assert Converted(out.read(), "").jobs["reportJob"]["data"] == {"region": "Zürich"}


def test_the_real_command_succeeds_and_leaves_the_database_unmade(tmp_path):
    manage = Path(__file__).parents[2] / "testproject" / "manage.py"
    environment = {"DJANGO_SETTINGS_MODULE": "testproject.settings", "PYTHONUTF8": "1"}
    done = subprocess.run(
        [sys.executable, manage, "quartz", "convert", SAMPLES / "spring-beans.xml"],
        env=os.environ | environment | {"DATABASE_URL": f"sqlite:///{tmp_path}/db.sqlite3"},
        capture_output=True,
        encoding="utf-8",
        check=True,
    )
    assert (done.stdout, done.stderr) == run(SAMPLES / "spring-beans.xml")
    assert list(tmp_path.iterdir()) == []
