"""One step of a workload, in a process of its own."""

import resource
import sys
import threading
import time
from datetime import UTC, datetime, timedelta

import django

django.setup()

from django.conf import settings  # noqa: E402
from django.core.management import call_command  # noqa: E402
from django.db import connection  # noqa: E402
from django.db.models import Q  # noqa: E402

from django_quartz import Cron, Every, Scheduler, schedule, schedule_many  # noqa: E402
from django_quartz.models import Calendar, Execution, JobDetail, Trigger  # noqa: E402
from tests.benchmarks import jobs  # noqa: E402
from tests.benchmarks.jobs import record  # noqa: E402


def setup():
    call_command("migrate", verbosity=0)


def load(kind, count, due, job):
    due, began = datetime.fromtimestamp(int(due), UTC), time.monotonic()
    when = {
        "hourly": lambda number: Cron(f"{due.second} {due.minute} * * * ?"),
        "spread": lambda number: Every(seconds=3600 + number % 500),
        "limited": lambda number: due,
        "secondly": lambda number: Cron("* * * * * ?"),
        "one-off": lambda number: due + timedelta(milliseconds=number),
    }[kind]
    common = {
        "target": getattr(jobs, job),
        "start_at": due,
        "group": kind if kind == "limited" else "DEFAULT",
    }
    schedule_many({"when": when(number), "name": f"{kind}{number}", **common} for number in range(int(count)))
    record("loaded", resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024, time.monotonic() - began)


def clutter(kind, count):
    """Makes one row through the API, and has PostgreSQL copy it."""
    count, now = int(count), datetime.now(UTC)
    when = now + timedelta(days=1) if kind in ("triggers", "executions") else now - timedelta(seconds=5)
    trigger = schedule(jobs.hog if kind == "blocked" else jobs.plain, when, name="clutter")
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


def embed():
    Scheduler().start()
    print("A scheduler started on the database.", flush=True)
    threading.Event().wait()


def ask(count, gap, job):
    connection.ensure_connection()
    for number in range(int(count)):
        time.sleep(float(gap))
        record("ask", f"DEFAULT.now{number}")
        schedule(getattr(jobs, job), datetime.now(UTC), name=f"now{number}")


def edit_calendar(count):
    calendar = Calendar.objects.create(name="business", exclude_weekdays=["SAT", "SUN"])
    schedule_many(
        {"target": jobs.plain, "when": Cron.daily(number // 60 % 24, number % 60), "calendar": calendar}
        for number in range(int(count))
    )
    now, began = datetime.now(UTC), time.monotonic()
    calendar.exclude_dates = [now.date() + timedelta(days=days) for days in range(7)]
    calendar.save()
    record("edited", value=time.monotonic() - began)
    assert not Trigger.objects.filter(next_fire_time__lt=now + timedelta(days=6)).exists()


def count_expired():
    """The one-offs older than HISTORY_DAYS of which something is left."""
    limit = datetime.now(UTC) - timedelta(days=settings.QUARTZ["HISTORY_DAYS"])
    current = Trigger.objects.filter(Q(next_fire_time__isnull=False) | Q(previous_fire_time__gte=limit))
    expired_jobs = JobDetail.objects.count() - current.count()
    record("expired", value=max(expired_jobs, Execution.objects.filter(finished_at__lt=limit).count()))


def count_stored():
    """The runs that the jobs' data tells of."""
    record(
        "stored", value=sum(data.get("runs", 0) for data in JobDetail.objects.values_list("data", flat=True))
    )


STEPS = [setup, load, clutter, embed, ask, edit_calendar, count_expired, count_stored]
name, *arguments = sys.argv[1:]
{step.__name__: step for step in STEPS}[name](*arguments)
