"""Runs as their nodes would have left them, for tests on the virtual clock."""

from io import StringIO

from django.core.management import call_command

from django_quartz import db
from django_quartz.models import Execution, Node


def add_node(name, **fields):
    """A live node with the code of the scheduler's own."""
    values = Node.objects.values().get(name="manual") | {"id": None, "name": name, "threads": 2}
    return Node.objects.create(**values | fields)


def start_run(trigger, node=None, **fields):
    job, node, now = trigger.job, node or Node.objects.get(name="manual"), db.now()
    values = {
        "job": job,
        "job_key": job.key,
        "trigger": trigger,
        "trigger_key": trigger.key,
        "status": "running",
        "node_id": node.pk,
        "node_name": node.name,
        "scheduled_time": now,
        "started_at": now,
        "overlap_lock": job.pk,
        "recoverable": job.options.recover,
        "retry_after": job.options.retry_delay if job.options.retries else None,
    }
    return Execution.objects.create(**values | fields)


def quartz(*arguments):
    """What the command prints, with its warnings."""
    output = StringIO()
    call_command("quartz", *arguments, stdout=output, stderr=output, no_color=True)
    return " ".join(output.getvalue().split())


def links(page):
    return {attrs.get("href") for tag, attrs in page.tags if tag == "a"}
