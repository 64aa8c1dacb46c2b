"""A visit to the admin, for a process whose default database has none of the scheduler's tables."""

from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection
from django.test import Client
from django.test.utils import setup_test_environment

from django_quartz.models import JobDetail
from django_quartz.testing import ManualScheduler
from tests.admin.pages import Visitor, url
from tests.admin.scenery import make_rows, pages
from tests.support import START


def visit():
    setup_test_environment()
    for app in ("auth", "admin", "sessions"):
        call_command("migrate", app, verbosity=0)
    assert JobDetail._meta.db_table not in connection.introspection.table_names()
    root = Visitor(Client())
    root.client.force_login(User.objects.create_superuser("root"))

    with ManualScheduler(now=START) as scheduler:
        rows = make_rows(scheduler)
        job = rows.jobdetail
        for address in (*pages(rows), url(job, "history"), f"{url('execution')}?q=one"):
            root.open(address)

        refused = root.open(url(job)).submit(
            description="Lost", triggers_0_expression="0 0 0 30 2 ?", triggers_0_kind="cron"
        )
        assert list(refused.errors) == ["triggers-0-expression"]
        assert JobDetail.objects.get(pk=job.pk).description == "one"

        assert root.open(url(job)).submit(description="Kept", stop_execution=True).errors == {}
        job.refresh_from_db()
        assert (job.description, job.paused, job.executions.running().get().stop_pending) == (
            "Kept",
            True,
            True,
        )

        root.act("resume", job)
        root.press(rows.trigger, "unschedule", post="yes")
        root.press(rows.trigger, "reschedule")
        root.open(url(rows.calendar)).submit(exclude_dates="2027-12-24")
        root.press(job, "delete", post="yes")
        assert not JobDetail.objects.filter(pk=job.pk).exists()

    assert [entry.get_change_message() for entry in LogEntry.objects.order_by("pk")][2:-1] == [
        "Resumed.",
        "Unscheduled.",
        "Trigger “one”: Unscheduled.",
        "Rescheduled.",
        "Trigger “one”: Rescheduled.",
        "Changed Dates.",
    ]
