"""Jobs for pipelines, which do what their data says."""

from django_quartz import After, job
from django_quartz.models import Execution
from tests.support import make_job


@job
def step(context):
    context.sleep(context.data.get("seconds", 0))
    if context.attempt <= context.data.get("failing_attempts", 0):
        raise RuntimeError("The source is down.")
    return {"run": context.execution_id, "from": {key: run.pk for key, run in context.upstream.items()}}


def make_step(name, when=None, *, after=(), on="succeeded", **fields):
    """A job of the group "etl". It follows the steps that are named in `after`."""
    its_job = make_job(step, name, group="etl", **fields)
    if after:
        when = After(*(f"etl.{each}" for each in after), on=on)
    if when:
        its_job.add_trigger(when, name="main")
    return its_job


def diamond(when="0 13 * * *", **fields):
    """b and c follow a, and d follows both."""
    followed = {"b": "a", "c": "a", "d": "bc"}
    top = make_step("a", when, **fields)
    return [top, *(make_step(name, after=after, **fields) for name, after in followed.items())]


def set_data(its_job, **data):
    its_job.refresh_from_db()
    its_job.data = data
    its_job.save()


def story(runs):
    """Such as "a b! c": the jobs in order, with a mark on each run that didn't succeed."""
    return " ".join(run.job_key.removeprefix("etl.") + "!" * (run.status != "succeeded") for run in runs)


def last_run(name):
    return Execution.objects.filter(job_key=f"etl.{name}").latest("pk")
