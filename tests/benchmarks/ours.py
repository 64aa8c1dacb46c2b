"""One step of a workload, in a process of its own, with default settings."""

import os
import resource
import sys
import threading
import time
from datetime import UTC, datetime, timedelta

import django
import environ
from django.conf import settings

settings.configure(
    DATABASES={"default": environ.Env.db_url_config(os.environ["BENCH_URL"])},
    INSTALLED_APPS=["django_quartz", "tests.benchmarks"],
    TIME_ZONE="UTC",
)
django.setup()

from django.core.management import call_command  # noqa: E402
from django.db import connection  # noqa: E402

from django_quartz import Cron, Every, Scheduler, schedule, schedule_many  # noqa: E402
from django_quartz.models import Execution, JobDetail, Trigger  # noqa: E402
from tests.benchmarks.jobs import fire, hog, record  # noqa: E402


def setup():
    call_command("migrate", verbosity=0)


def load(kind, count, due):
    due, began = datetime.fromtimestamp(int(due), UTC), time.monotonic()
    when = {
        "hourly": lambda number: Cron(f"{due.second} {due.minute} * * * ?"),
        "spread": lambda number: Every(seconds=3600 + number % 500),
        "secondly": lambda number: Cron("* * * * * ?"),
    }[kind]
    schedule_many(
        {"target": fire, "when": when(number), "name": f"{kind}{number}", "start_at": due}
        for number in range(int(count))
    )
    record("loaded", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, time.monotonic() - began)


def clutter(kind, count):
    """Makes one row through the API, and has PostgreSQL copy it."""
    count, now = int(count), datetime.now(UTC)
    when = now + timedelta(days=1) if kind in ("triggers", "executions") else now - timedelta(seconds=5)
    trigger = schedule(hog if kind == "blocked" else fire, when, name="clutter")
    if kind == "paused":
        trigger.job.pause()
    elif kind == "unknown":
        JobDetail.objects.filter(pk=trigger.job_id).update(target="another.release")
    if kind == "executions":
        row = Execution.objects.create(
            job=trigger.job, trigger=trigger, status="succeeded", scheduled_time=now, finished_at=now
        )
        copy(Execution, row.pk, count)
    elif kind == "blocked":
        copy(Trigger, trigger.pk, count, name="n")
    else:
        copy(JobDetail, trigger.job_id, count, name="n", id="1000000 + n")
        copy(Trigger, trigger.pk, count, job_id="1000000 + n")


def copy(model, pk, count, **values):
    columns = {
        field.column: f'"{field.column}"' for field in model._meta.fields if field.column != "id"
    } | values
    table, names = model._meta.db_table, ", ".join(f'"{name}"' for name in columns)
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} ({names}) SELECT {', '.join(columns.values())} "
            f"FROM {table}, generate_series(2, {count}) AS n WHERE id = {pk}"
        )


def run():
    Scheduler().start()
    record("ready")
    threading.Event().wait()


def ask(count, gap):
    connection.ensure_connection()
    for number in range(int(count)):
        time.sleep(float(gap))
        record("ask", f"DEFAULT.now{number}")
        schedule(fire, datetime.now(UTC), name=f"now{number}")


step, *arguments = sys.argv[1:]
{"setup": setup, "load": load, "clutter": clutter, "run": run, "ask": ask}[step](*arguments)
