"""The hooks around a run are the same on a thread and in a process. The log shows their order."""

from contextlib import asynccontextmanager, contextmanager, suppress

import pytest
from django.db import transaction
from django.utils import timezone

from django_quartz import JobExecutionError, JobListener, TriggerListener, job
from testproject.shop.models import Member
from tests.runtime.anywhere import described, everywhere, with_real_commits


class Prints(TriggerListener, JobListener):
    def trigger_fired(self, context):
        print("fired")

    def veto_job_execution(self, context):
        return context.data.get("veto", False)

    def job_execution_vetoed(self, context):
        print("vetoed")

    def job_to_be_executed(self, context):
        context.job_data["from listener"] = context.refire_count
        print("before")

    @contextmanager
    def around(self, context):
        print("enter")
        try:
            yield
        except Exception as error:
            print(f"through {type(error).__name__}")
            raise
        print("leave")

    async def job_was_executed(self, context, error):
        print(f"after {type(error).__name__}")

    def trigger_complete(self, context):
        print("complete")


class Around(JobListener):
    def around(self, context):
        return AROUNDS[context.data.get("around", "zone")]()


@contextmanager
def refuses():
    raise LookupError("no such tenant")
    yield


@contextmanager
def fails_at_the_end():
    yield
    raise OSError("no commit")


@asynccontextmanager
async def is_async():
    yield


def undecorated():
    yield


AROUNDS = {
    "zone": lambda: timezone.override("Asia/Tokyo"),
    "atomic": transaction.atomic,
    "swallows": lambda: suppress(Exception),
    "refuses": refuses,
    "fails": fails_at_the_end,
    "async": is_async,
    "undecorated": undecorated,
}


@job(listeners=[Prints(), Around])
def listened_to(context):
    return described(context)


@everywhere
def test_the_order_with_a_refire(run):
    def second_time_lucky(context):
        print("job", context.data["from listener"], timezone.get_current_timezone_name())
        if not context.refire_count:
            raise JobExecutionError(refire_immediately=True)

    lines = run(second_time_lucky, target=listened_to).log.splitlines()
    failed = ["through JobExecutionError", "after JobExecutionError", "Refiring after:"]
    assert lines[:7] == ["fired", "before", "enter", "job 0 Asia/Tokyo", *failed]
    assert lines[-6:] == ["before", "enter", "job 1 Asia/Tokyo", "leave", "after NoneType", "complete"]


@everywhere
def test_a_veto(run):
    execution = run(lambda context: print("job"), target=listened_to, data={"veto": True})
    assert (execution.status, execution.log) == ("vetoed", "fired\nvetoed\n")


@everywhere
def test_around_reaches_into_an_async_job(run):
    async def looks(context):
        return timezone.get_current_timezone_name()

    assert run(looks, target=listened_to).result == "Asia/Tokyo"


@everywhere
@pytest.mark.parametrize(
    ("around", "reason", "has_run"),
    [
        ("refuses", "LookupError: no such tenant", False),
        ("fails", "OSError: no commit", True),
        ("async", "Around.around() must return a context manager that isn't async", False),
        ("undecorated", "Put @contextmanager on it.", False),
    ],
)
def test_an_around_that_fails_fails_the_run(run, around, reason, has_run):
    execution = run(lambda context: print("job"), target=listened_to, data={"around": around})
    assert (execution.status, "job\n" in execution.log) == ("failed", has_run)
    assert reason in execution.reason


@everywhere
def test_around_cannot_hide_a_failure(run):
    execution = run(lambda context: 1 / 0, target=listened_to, data={"around": "swallows"})
    assert execution.reason == "ZeroDivisionError: division by zero"


@with_real_commits
def test_a_transaction_in_around_takes_the_work_and_its_checkpoint_with_it(run):
    def works(context):
        Member.objects.create(name="new")
        context.checkpoint(cursor=1)
        raise RuntimeError

    execution = run(works, target=listened_to, data={"around": "atomic"})
    assert ("cursor" in execution.job.data, Member.objects.count()) == (False, 0)
