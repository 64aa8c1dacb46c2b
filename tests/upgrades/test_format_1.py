"""Rows as the first release stored them, migrated to today's tables. See format_1/README.md."""

import json
from datetime import timedelta
from pathlib import Path

import pytest
from django.core.management import call_command
from django.core.management.color import no_style
from django.db import connection, transaction
from django.db.migrations.loader import MigrationLoader

from django_quartz.models import Execution, JobDetail, Trigger
from django_quartz.testing import ManualScheduler
from tests.support import statuses, utc, wait_until

from .format_1 import jobs, observe
from .format_1.observe import NOW

#: A retry of a run-now used to ignore its job's pause. That is the one difference that is meant.
HELD = "DEFAULT.retry-paused"


def read(name):
    return json.loads((Path(observe.__file__).parent / f"{name}.json").read_text())


@pytest.fixture
def upgraded(first_release):
    models = MigrationLoader(connection).project_state(("django_quartz", "0001_initial")).apps.get_models()
    with transaction.atomic(), connection.cursor() as cursor:
        for table, (columns, *rows) in read(connection.vendor).items():
            names = ", ".join(map(connection.ops.quote_name, columns))
            marks = ", ".join(["%s"] * len(columns))
            cursor.executemany(f"INSERT INTO django_quartz_{table} ({names}) VALUES ({marks})", rows)
        for statement in connection.ops.sequence_reset_sql(no_style(), models):
            cursor.execute(statement)
    call_command("migrate", verbosity=0)


def test_the_data_and_the_previews_are_the_same(upgraded):
    expected = read("expected")
    [held] = [trigger for trigger in expected["triggers"] if trigger[0].startswith(f"{HELD}:retry")]
    held[held.index("waiting")] = "paused"

    for section, rows in observe.stored().items():
        assert rows == expected[section], section


def test_the_same_runs_follow(upgraded):
    assert observe.coming_runs() == [run for run in read("expected")["coming"] if run[0] != HELD]


def test_the_retry_of_a_run_now_waits_until_its_job_is_resumed(upgraded):
    job = JobDetail.objects.get(name="retry-paused")
    with ManualScheduler(now=NOW) as scheduler:
        scheduler.advance(hours=2)
        assert statuses(job.executions.all()) == ["failed"]
        job.resume()
        [retry] = scheduler.run_due()
    assert (retry.job_key, retry.status, retry.attempt) == (HELD, "succeeded", 2)
    assert retry.scheduled_time == NOW - timedelta(minutes=10)


def test_what_was_paused_resumes_with_its_next_time(upgraded):
    with ManualScheduler(now=NOW) as scheduler:
        JobDetail.objects.get(name="paused").resume()
        Trigger.objects.get(name="paused").resume()
        runs = [run for run in scheduler.advance(hours=12) if run.scheduled_time == utc(2025, 3, 28)]
    assert sorted(run.job_key for run in runs) == ["DEFAULT.paused", "DEFAULT.schedules"]
    assert statuses(runs) == ["succeeded"] * 2


def test_the_first_sync_gives_declared_unix_expressions_their_new_meaning(upgraded, settings):
    settings.QUARTZ = jobs.SETTINGS
    declared = Trigger.objects.filter(job__name__startswith="declared").order_by("pk")
    ids = [trigger.pk for trigger in declared.all()]

    with ManualScheduler(now=NOW, declared=list(jobs.SETTINGS["JOBS"])):
        days = {trigger.job.name: [f"{time:%m-%d}" for time in trigger.preview(3)] for trigger in declared}
    assert days == {
        "declared": ["04-01", "04-08", "04-15"],
        "declared-unix": ["03-29", "04-05", "04-19"],  # Saturdays with an odd date.
        "declared-calendar": ["03-30", "03-31", "04-06"],  # No longer without every Sunday and 31st.
    }
    assert [trigger.pk for trigger in declared] == ids


def test_triggers_that_may_fall_due_have_a_copy_of_their_jobs_group(upgraded):
    groups = Trigger.objects.filter(due_at__isnull=False).values_list("job_group", "job__group")
    assert {copy == group for copy, group in groups} == {True}


def test_the_run_of_a_node_that_is_gone_resumes_from_its_checkpoint(upgraded, start_node):
    options = {"NODE_TIMEOUT": 2, "HISTORY_DAYS": 36_500}
    start_node("--group", "running", apps=["tests.upgrades.format_1"], QUARTZ=options)

    runs = Execution.objects.filter(job_key="running.import").order_by("pk")
    wait_until(lambda: runs.filter(status="succeeded").exists(), "the recovery")
    lost, recovery = runs
    assert lost.status == "lost"
    assert (recovery.attempt, recovery.scheduled_time, recovery.result) == (2, NOW, [3, 4, 5])
    assert JobDetail.objects.get(group="running").data == {"cursor": 5}
