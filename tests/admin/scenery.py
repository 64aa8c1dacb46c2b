"""Rows of every kind, for tests that visit every page."""

from types import SimpleNamespace

from django_quartz import Every, schedule
from django_quartz.models import Alert, Calendar, Execution, Node
from tests.admin.pages import url
from tests.admin.targets import jobs
from tests.support import make_job


def make_rows(scheduler, text="one"):
    """`text` goes wherever people and jobs can put text."""
    base = Calendar.objects.create(name=f"base {text}", exclude_weekdays=["SUN"])
    calendar = Calendar.objects.create(name=text, description=text, base=base)
    job = make_job(jobs.fail, name=text, group=text, description=text, data={text: text}, retries=1)
    trigger = job.add_trigger(Every(minutes=5), name=text, data={"word": text}, calendar=calendar)
    schedule(jobs.remind, scheduler.now, data={"customer_id": 7, "template": text})
    failed = next(run for run in scheduler.run_due() if run.job_id == job.pk)
    node = Node.objects.get(name="manual")
    running = Execution.objects.create(
        job=job,
        job_key=job.key,
        status="running",
        node_id=node.pk,
        node_name=text,
        scheduled_time=scheduler.now,
        started_at=scheduler.now,
        progress={"done": 1, "total": 2, "message": text},
        result=text,
    )
    alert = Alert.objects.create(
        kind="stuck",
        subject=job.key,
        message=text,
        detail=text,
        opened_at=scheduler.now,
        job_id=job.pk,
        execution_id=running.pk,
    )
    return SimpleNamespace(
        alert=alert,
        jobdetail=job,
        trigger=trigger,
        calendar=calendar,
        node=node,
        execution=running,
        failed=failed,
    )


def pages(rows):
    """The address of everything that a GET shows."""
    models = ("jobdetail", "trigger", "execution", "calendar", "node", "alert")
    return [
        url("overview"),
        url("overview", "live"),
        *(url(model) for model in models),
        *(url(row) for row in vars(rows).values()),
        *(url(row, "live") for row in (rows.jobdetail, rows.trigger, rows.execution, rows.node)),
        *(url(model, "add") for model in ("jobdetail", "trigger", "calendar")),
        *(url(row, "delete") for row in (rows.jobdetail, rows.trigger, rows.calendar)),
        url(rows.jobdetail, "run"),
        url(rows.trigger, "backfill"),
        url("execution", "queued", 0),
        url(rows.jobdetail, "unschedule"),
        url(rows.trigger, "unschedule"),
        url(rows.execution, "abandon"),
    ]
