"""What the first release's history says about its run-nows, retries and recoveries, once migrated."""

from datetime import timedelta

from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from django_quartz import At
from django_quartz.models import Execution
from tests.support import START, at


def test_old_runs_get_their_kind_the_run_before_and_no_made_up_lateness(first_release):
    old = MigrationLoader(connection).project_state(("django_quartz", "0001_initial")).apps
    job = old.get_model("django_quartz", "JobDetail").objects.create(name="job", created_at=START)

    def run(trigger, minute, status="failed", **fields):
        fields |= {"scheduled_time": START, "started_at": at(minutes=minute), "status": status}
        runs = old.get_model("django_quartz", "Execution").objects
        return runs.create(job=job, trigger_key=f"DEFAULT.job:{trigger}", **fields).pk

    def trigger(name, due, **fields):
        fields |= {"schedule": At(due), "start_at": START, "settled_through": due, "times_fired": 1}
        return old.get_model("django_quartz", "Trigger").objects.create(job=job, name=name, **fields)

    first = run("nightly", 1)
    by_hand = run("run-now-0123456789ab", 2, "lost")
    second = run("nightly", 11, attempt=2)
    trigger(f"retry-of-{first}", at(minutes=8), parent=trigger("nightly", START))
    run("run-now-0123456789ab", 12, "succeeded", attempt=2, recovering=True)
    run("nightly", 30, "succeeded", attempt=3)
    run("run-now-or-never", 4, "succeeded")
    run("whose-first-was-pruned", 40, attempt=2)

    call_command("migrate", verbosity=0)

    assert [(run.kind, run.repeats_id, run.lateness) for run in Execution.objects.order_by("pk")] == [
        ("regular", None, timedelta(minutes=1)),
        ("run_now", None, timedelta(minutes=2)),
        ("retry", first, timedelta(minutes=3)),
        ("recovery", by_hand, None),
        ("retry", second, None),
        ("regular", None, timedelta(minutes=4)),
        ("retry", None, None),
    ]
