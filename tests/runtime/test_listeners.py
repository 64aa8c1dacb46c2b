import sys

import pytest
from django.db import transaction

from django_quartz import (
    Every,
    JobListener,
    SchedulerListener,
    SchedulerPlugin,
    TriggerListener,
    job,
    schedule,
)
from django_quartz.models import Execution
from django_quartz.signals import execution_finished
from django_quartz.testing import ManualScheduler
from testproject.shop.models import Member
from tests.support import START, at, nothing, statuses

calls = []
RUN = [
    "trigger_fired",
    "veto_job_execution",
    "job_to_be_executed",
    "job",
    "job_was_executed",
    "trigger_complete",
]


@pytest.fixture(autouse=True)
def _clear_calls():
    calls.clear()


@job
def recorded():
    calls.append("job")


class Recorder(TriggerListener, JobListener, SchedulerListener, SchedulerPlugin):
    def __init__(self, prefix=""):
        for base in Recorder.__bases__:
            for hook in (name for name in vars(base) if not name.startswith("_") and name != "around"):
                setattr(self, hook, lambda *arguments, hook=hook: calls.append(prefix + hook))


class VetoSecond(TriggerListener):
    def veto_job_execution(self, context):
        return context.scheduled_time == at(seconds=1)


def test_hooks_are_called_in_the_documented_order(db, settings):
    settings.QUARTZ = {
        "LISTENERS": [f"{__name__}.VetoSecond", Recorder],
        "PLUGINS": {"p": {"class": f"{__name__}.Recorder", "prefix": "plugin "}},
    }
    with ManualScheduler(START) as scheduler:
        schedule(recorded, Every(seconds=1))
        runs = scheduler.advance(seconds=2)
        scheduler.standby()
    assert calls == [
        *["plugin initialize", "plugin start", "scheduler_started"],
        *RUN,
        *["trigger_fired", "veto_job_execution", "job_execution_vetoed"],
        *RUN,
        *["scheduler_in_standby", "scheduler_shutdown", "plugin shutdown"],
    ]
    assert statuses(runs) == ["succeeded", "vetoed", "succeeded"]
    assert "VetoSecond" in runs[1].reason
    assert scheduler.metadata.jobs_executed == 2


def test_a_listener_hears_only_of_its_own_jobs(db, settings):
    settings.QUARTZ = {
        "LISTENERS": [{"class": Recorder, "jobs": ["a.*", "reports.*"], "prefix": "settings "}]
    }

    @job(listeners=[Recorder("attached ")])
    def listened_to(): ...

    with ManualScheduler(START) as scheduler:
        scheduler.add_listener(Recorder("other "), jobs="other.*")
        heard = []
        for target, group in ((nothing, "mail"), (nothing, "reports"), (listened_to, "mail")):
            calls.clear()
            schedule(target, START, group=group)
            scheduler.run_due()
            heard.append({call.split()[0] for call in calls})
    assert heard == [set(), {"settings"}, {"attached"}]


def test_a_failing_listener_changes_nothing(scheduler, caplog):
    class Broken(TriggerListener, JobListener):
        def trigger_fired(self, context):
            sys.exit(1)

        def job_to_be_executed(self, context):
            transaction.atomic().__enter__()

        def job_was_executed(self, context, error):
            Member.objects.create(name=None)

    scheduler.add_listener(Broken())
    scheduler.add_listener(Recorder())
    schedule(recorded, START)
    assert statuses(scheduler.run_due()) == ["succeeded"]
    assert calls == RUN
    assert [record.exc_info[0].__name__ for record in caplog.records] == ["SystemExit", "IntegrityError"]


def test_a_veto_hook_that_raises_fails_the_run_unstarted(scheduler):
    class Unsure(TriggerListener):
        def veto_job_execution(self, context):
            raise RuntimeError("no answer")

    scheduler.add_listener(Unsure())
    scheduler.add_listener(Recorder())
    schedule(recorded, START)
    [run] = scheduler.run_due()
    assert (run.status, run.reason, calls) == ("failed", "RuntimeError: no answer", RUN[:2])


def test_async_hooks_are_awaited_and_the_error_is_passed_on(scheduler):
    class Async(TriggerListener, JobListener):
        async def veto_job_execution(self, context):
            return False

        async def job_was_executed(self, context, error):
            calls.append(type(error))

    scheduler.add_listener(Async())
    schedule(job(lambda: 1 / 0), START)
    scheduler.run_due()
    assert calls == [ZeroDivisionError]


def test_the_signal_is_sent_once_each_final_status_is_stored(scheduler, django_capture_on_commit_callbacks):
    def broken(**_):
        raise RuntimeError

    def receiver(execution, **_):
        calls.append(Execution.objects.get(pk=execution.pk).status)

    execution_finished.connect(broken)
    execution_finished.connect(receiver)
    try:
        trigger = schedule(nothing, Every(hours=1))
        scheduler.jump(minutes=90)
        scheduler.run_due()
        scheduler.jump(hours=1)
        with django_capture_on_commit_callbacks(execute=True):
            trigger.reschedule("@daily")
    finally:
        execution_finished.disconnect(broken)
        execution_finished.disconnect(receiver)
    assert calls == ["missed", "succeeded", "missed"]


def test_only_listeners_can_be_added(scheduler):
    with pytest.raises(TypeError, match="isn't an instance"):
        scheduler.add_listener(Recorder)
