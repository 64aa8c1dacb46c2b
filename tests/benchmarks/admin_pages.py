"""Times each admin page over a million executions and 100,000 triggers.

Makes and drops a database on the PostgreSQL or MariaDB server that DATABASE_URL names, or else in SQLite.
"""

import argparse
import os
import sys
import time
from datetime import timedelta
from statistics import median

import django

BUDGET_MS = 500
STANDING, ONE_OFFS, ON_ONE_JOB, EXECUTIONS = 2_000, 68_000, 30_000, 1_000_000


def vendor():
    from django.db import connection

    return connection.vendor


def joined(text, number):
    """SQL for a text followed by a number."""
    return f"CONCAT('{text}', {number})" if vendor() == "mysql" else f"'{text}' || ({number})"


def from_now(seconds):
    return {
        "postgresql": f"now() + ({seconds}) * interval '1 s'",
        "mysql": f"UTC_TIMESTAMP(6) + INTERVAL ({seconds}) SECOND",
        "sqlite": f"strftime('%Y-%m-%d %H:%M:%f', 'now', ({seconds}) || ' seconds')",
    }[vendor()]


def multiply(row, count, **expressions):
    """Stores `count` copies of a row, with SQL expressions of their number `n` for some columns."""
    from django.db import connection

    table, quote = row._meta.db_table, connection.ops.quote_name
    columns = [field.column for field in row._meta.concrete_fields if not field.primary_key]
    values = ", ".join(expressions.get(column, quote(column)) for column in columns)
    numbers, analyse = {
        "postgresql": (f"generate_series(1, {count}) n", "VACUUM ANALYZE"),
        "mysql": (f"(SELECT CAST(seq AS SIGNED) AS n FROM seq_1_to_{count}) numbers", "ANALYZE TABLE"),
        # Nothing gives SQLite statistics unless someone asks, so it gets none here.
        "sqlite": (
            f"(WITH s(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM s LIMIT {count}) SELECT n FROM s)",
            "",
        ),
    }[vendor()]
    with connection.cursor() as cursor:
        cursor.execute(
            f"INSERT INTO {table} ({', '.join(map(quote, columns))}) SELECT {values} "
            f"FROM (SELECT * FROM {table} WHERE id = {row.pk}) model, {numbers} ORDER BY n"
        )
        if vendor() == "mysql":  # It would leave a gap before the next id.
            cursor.execute(f"ALTER TABLE {table} AUTO_INCREMENT = 1")
        if analyse:
            cursor.execute(f"{analyse} {table}")


def populate():
    """Job 1 runs all the time, job 2 once did, job 3 has many triggers, and job 4 is idle."""
    from django_quartz import db as database
    from django_quartz.models import Calendar, Execution, Node
    from tests.support import make_job

    now = database.now()
    calendar = Calendar.objects.create(name="business", exclude_weekdays=["SAT", "SUN"])
    busy, _former, crowded, idle = (make_job(name=name) for name in ("busy", "former", "crowded", "idle"))
    multiply(idle, STANDING, name=joined("report-", "n"), group=joined("group", "n % 20"))
    multiply(idle, ONE_OFFS, name=joined("remind-", "n"), durable="false")
    repeating = busy.add_trigger("0/5 * * * * ?", calendar=calendar)
    one_off = crowded.add_trigger(now + timedelta(hours=1))
    spread = dict.fromkeys(("next_fire_time", "next_nominal_time", "due_at"), from_now("n * 30"))
    multiply(repeating, STANDING, job_id="4 + n")
    multiply(one_off, ONE_OFFS, job_id=f"4 + {STANDING} + n", **spread)
    multiply(one_off, ON_ONE_JOB, name=joined("for-", "n"), **spread)

    times = dict.fromkeys(("scheduled_time", "due_at", "started_at", "finished_at"), now - timedelta(days=29))
    run = Execution.objects.create(
        job=busy, status="succeeded", node_name="worker", log="A line.\n" * 20, **times
    )
    tenth = "(n DIV 10)" if vendor() == "mysql" else "(n / 10)"
    job = (
        f"CASE WHEN n < 100000 THEN 2 WHEN n % 10 < 5 THEN 1 WHEN n % 10 < 9 "
        f"THEN 5 + {tenth} % {STANDING} ELSE 5 + {STANDING} + {tenth} % {ONE_OFFS} END"
    )
    due = f"(n - {EXECUTIONS} - 30) * 2.5"
    multiply(
        run,
        EXECUTIONS,
        job_id=job,
        trigger_id=f"CASE WHEN {job} = 1 THEN {repeating.pk} ELSE {job} - 2 END",
        job_key=f"CASE WHEN {job} = 1 THEN 'DEFAULT.busy' WHEN n < 100000 THEN 'DEFAULT.former' "
        f"ELSE {joined('group1.report-', job)} END",
        node_name=f"CASE WHEN n < 500 THEN 'retired-host' ELSE {joined('worker-', 'n % 3')} END",
        status="CASE WHEN n < 20000 THEN 'lost' WHEN n % 51 = 0 THEN 'failed' ELSE 'succeeded' END",
        reason="CASE WHEN n % 51 = 0 THEN 'TimeoutError: the supplier did not answer' ELSE '' END",
        kind="CASE WHEN n % 510 = 1 THEN 'retry' WHEN n % 9973 = 0 THEN 'run_now' ELSE 'regular' END",
        repeats_id="CASE WHEN n % 510 = 1 THEN n END",
        scheduled_time=from_now(due),
        due_at=from_now(due),
        started_at=from_now(f"{due} + n % 7 * 0.1"),
        finished_at=from_now(f"{due} + 1 + n % 59"),
    )
    alive = {"started_at": now, "last_heartbeat": now, "timeout": 86400}
    node = Node.objects.create(name="worker", pid=1, threads=50, targets=[busy.target], **alive)
    running = dict.fromkeys(times, from_now(-10)) | {
        "status": "'running'",
        "finished_at": "NULL",
        "node_id": str(node.pk),
    }
    multiply(run, 40, job_id="4 + n", overlap_lock="4 + n", **running)


PAGES = [
    "overview/",
    "overview/?reach=5m",
    "overview/?reach=1d",
    "jobdetail/",
    "jobdetail/?p=200",
    "jobdetail/?q=remind-4711",
    "jobdetail/?q=nowhere",
    "jobdetail/?kind=one_off",
    "jobdetail/?state=running",
    "jobdetail/?state=waiting",
    "jobdetail/?state=idle",
    "jobdetail/?state=paused",
    "jobdetail/?state=blocked",
    "jobdetail/?group=group7",
    "jobdetail/add/",
    "jobdetail/1/change/",
    "jobdetail/2/change/",
    "jobdetail/3/change/",
    "jobdetail/4/change/",
    "jobdetail/1/delete/",
    "jobdetail/3/delete/",
    "jobdetail/3/unschedule/",
    "jobdetail/1/run/",
    "jobdetail/1/live/",
    "jobdetail/3/live/",
    "jobdetail/3/history/",
    "jobdetail/5/change/",
    "jobdetail/5/delete/",
    "trigger/",
    "trigger/?p=200",
    "trigger/?q=remind-4711",
    "trigger/?q=nowhere",
    "trigger/?state=waiting",
    "trigger/?state=blocked",
    "trigger/?state=complete",
    "trigger/?group=group7",
    "trigger/?job=3",
    "trigger/?state=paused",
    "trigger/?state=unscheduled",
    "trigger/?kind=retry",
    "trigger/?o=4",
    "trigger/?o=-4",
    "trigger/?o=-5",
    "trigger/2/change/",
    "trigger/1/unschedule/",
    "trigger/add/",
    "trigger/1/change/",
    "trigger/1/delete/",
    "execution/",
    "execution/?p=200",
    "execution/?status=failures",
    "execution/?status=lost",
    "execution/?status=vetoed",
    "execution/?q=busy",
    "execution/?q=former",
    "execution/?q=report-7",
    "execution/?q=supplier",
    "execution/?q=nowhere",
    "execution/?q=remind",
    "execution/?job=1",
    "execution/?job=2",
    "execution/?trigger__id__exact=1",
    "execution/?q=retired-host",
    "execution/?q=worker-1",
    "execution/?q=DEFAULT.former+%23500",
    "execution/?q=supplier+worker-1+report",
    "execution/?q=nowhere&from=yesterday",
    "execution/?kind=regular",
    "execution/?kind=retry",
    "execution/?kind=recovery",
    "execution/?kind=by_hand",
    "execution/?status=succeeded",
    "execution/?from=yesterday",
    "execution/?from=22:00&until=6:00",
    "execution/?from=28+days+ago&until=27+days+ago",
    "execution/?from=28+days+ago&until=27+days+ago&job=2&o=-5",
    "execution/?from=20+days+ago&until=19+days+ago&job=1&status=failures",
    "execution/?from=30+days+ago",
    "execution/?until=25+days+ago",
    "execution/?until=now",
    *(f"execution/?o={column}" for column in (1, 2, 3, -3, -4, -5)),
    "execution/?job=1&o=-5",
    "execution/?job=1&o=3",
    "execution/?job=1&status=failures",
    "execution/?job=1&kind=recovery",
    "execution/?job=1&q=nowhere",
    "execution/?status=failures&o=-4&p=200",
    "execution/?id__lt=500000",
    "execution/500000/change/",
    "execution/102001/change/",
    "execution/1000020/change/",
    "execution/1000020/abandon/",
    "execution/queued/1/",
    "calendar/",
    "calendar/1/change/",
    "calendar/1/delete/",
    "node/",
    "node/1/change/",
]


def measure(runs):
    from django.contrib.auth.models import User
    from django.db import connection
    from django.test import Client
    from django.test.utils import CaptureQueriesContext

    client = Client(SERVER_NAME="localhost")
    client.force_login(User.objects.get_or_create(username="admin", is_staff=True, is_superuser=True)[0])
    slowest = 0
    for page in PAGES:
        address, times = "/admin/django_quartz/" + page, []
        for _ in range(runs):
            with CaptureQueriesContext(connection) as queries:
                began = time.perf_counter()
                response = client.get(address)
                times.append((time.perf_counter() - began) * 1000)
            assert response.status_code == 200, page
        in_database = sum(float(query["time"]) for query in queries) * 1000
        print(
            f"{page:<70}{median(times):>6.0f} ms{len(queries):>4} queries{in_database:>6.0f} ms in them",
            flush=True,
        )
        slowest = max(slowest, median(times))
    return slowest


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.admin_pages", description=__doc__)
    parser.add_argument("--runs", type=int, default=5, help="report the median of this many (default: 5)")
    runs = parser.parse_args().runs
    os.environ.update(DJANGO_SETTINGS_MODULE="tests.settings", DEBUG="false")
    django.setup()
    from django.db import connection

    own_name = connection.settings_dict["NAME"]
    if connection.vendor != "sqlite":
        connection.settings_dict["TEST"]["NAME"] = f"quartz_admin_pages_{os.getpid()}"
    connection.creation.create_test_db(verbosity=0)
    try:
        populate()
        slowest = measure(runs)
    finally:
        connection.creation.destroy_test_db(own_name, verbosity=0)
    print(f"The slowest page took {slowest:.0f} ms, of {BUDGET_MS} allowed.")
    return int(slowest > BUDGET_MS)


if __name__ == "__main__":
    sys.exit(main())
