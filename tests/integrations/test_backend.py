import pytest

pytest.importorskip("django.tasks", reason="django.tasks needs Django 6")

import sys
from datetime import timedelta

from asgiref.sync import async_to_sync
from django.contrib.auth.models import Group
from django.db import transaction
from django.tasks import default_task_backend, signals, task
from django.tasks.exceptions import InvalidTask, TaskResultDoesNotExist, TaskResultMismatch

from django_quartz import Every, TriggerListener, schedule
from django_quartz.contrib.tasks import QuartzBackend, TaskNotCompleted
from django_quartz.jobs.targets.registry import registry
from django_quartz.models import Alert, Execution, JobDetail, Trigger
from django_quartz.store.prune import prune
from django_quartz.testing import ManualScheduler
from tests.integrations.with_tasks import tasks
from tests.support import START, at, nothing, statuses

pytestmark = pytest.mark.usefixtures("use_backend")
nameless = lambda: None  # noqa: E731


@pytest.fixture
def heard():
    """Each signal as its name, the status that it carried, and the status that was stored by then."""
    events = []
    names = {getattr(signals, f"task_{name}"): name for name in ("enqueued", "started", "finished")}

    def hear(signal, sender, task_result, **_):
        assert sender is QuartzBackend
        stored = default_task_backend.get_result(task_result.id)
        events.append((names[signal], task_result.status, stored.status))

    for signal in names:
        signal.connect(hear)
    yield events
    for signal in names:
        signal.disconnect(hear)


def refreshed(result):
    result.refresh()
    return result


def order_of_running(scheduler):
    return [run.result for run in scheduler.run_due()]


def test_a_task_waits_until_a_scheduler_runs_it(scheduler):
    result = tasks.echo.enqueue(1, ("a", b"b"), context={"c": None})

    assert (result.status, result.enqueued_at, result.started_at) == ("READY", START, None)
    assert (result.args, result.kwargs) == ([1, ["a", "b"]], {"context": {"c": None}})
    assert len(result.id) < 64
    assert tasks.echo.get_result(result.id) == result

    scheduler.jump(seconds=5)
    [run] = scheduler.run_due()
    result.refresh()
    assert (result.status, result.errors, result.worker_ids) == ("SUCCESSFUL", [], ["manual"])
    assert result.return_value == {"args": result.args, "kwargs": result.kwargs}
    assert result.started_at == result.last_attempted_at == result.finished_at == at(seconds=5)
    assert "Echoing." in run.log


@pytest.mark.parametrize("value", [None, False, 0, 1.5, "", "123", "null", '{"a": 1}', "ü😀", [], {}])
def test_a_return_value_reads_back_as_it_was(scheduler, value):
    result = tasks.identity.enqueue(value)
    scheduler.run_due()
    assert repr(refreshed(result).return_value) == repr(value)


def test_numbered_keys_of_a_return_value_become_text(scheduler):
    result = tasks.returning.enqueue("numbered")
    scheduler.run_due()
    assert refreshed(result).return_value == {"1": "one"}


@pytest.mark.parametrize(
    ("kind", "why"), [("object", "Unsupported type"), ("nan", "nan"), ("huge", "exceeds")]
)
def test_a_return_value_that_cannot_be_stored_fails_the_task(scheduler, kind, why):
    result = tasks.returning.enqueue(kind)
    scheduler.run_due()
    assert refreshed(result).status == "FAILED"
    assert why in result.errors[0].traceback.splitlines()[-1]


@pytest.mark.parametrize(
    ("value", "error", "why"),
    [
        (START, TypeError, "Unsupported type"),
        ({1: "one"}, ValueError, "keys must be text"),
        ("a\0b", ValueError, "can't store"),
        ("x" * 1_000_001, ValueError, "exceeds"),
    ],
    ids=["datetime", "numbered key", "NUL", "huge"],
)
def test_arguments_that_cannot_be_stored_are_refused(scheduler, heard, value, error, why):
    with pytest.raises(error, match=why):
        tasks.identity.enqueue(value)
    assert (JobDetail.objects.count(), heard) == (0, [])


def test_async_tasks_and_the_async_calls(scheduler):
    Group.objects.create(name="one")
    result = async_to_sync(tasks.count_groups.aenqueue)(plus=10)
    scheduler.run_due()
    async_to_sync(result.arefresh)()
    assert result.return_value == async_to_sync(tasks.count_groups.aget_result)(result.id).return_value == 11


def test_enqueueing_rolls_back_with_the_callers_transaction(scheduler):
    with transaction.atomic():
        result = tasks.echo.enqueue()
        transaction.set_rollback(True)
    assert scheduler.run_due() == []
    with pytest.raises(TaskResultDoesNotExist):
        result.refresh()


def test_run_after_defers_a_task(scheduler):
    deferred = tasks.echo.using(run_after=at(days=60), priority=-3, queue_name="mail")
    result = deferred.enqueue()
    assert scheduler.advance(timedelta(days=60, seconds=-1)) == []
    assert statuses(scheduler.advance(seconds=1)) == ["succeeded"]
    assert tasks.echo.get_result(result.id).task == deferred


def test_a_run_after_long_ago_means_now(scheduler):
    tasks.echo.using(run_after=at(days=-400)).enqueue()
    assert statuses(scheduler.run_due()) == ["succeeded"]


def test_a_task_still_runs_after_downtime(scheduler):
    tasks.echo.enqueue()
    scheduler.jump(days=29)
    assert statuses(scheduler.run_due()) == ["succeeded"]


def test_waiting_tasks_run_by_priority_and_then_in_the_order_they_came(scheduler):
    priorities = [0, -100, 0, 50, -100, 100, 50, 0, 1]
    for number, priority in enumerate(priorities):
        tasks.identity.using(priority=priority).enqueue(number)
        scheduler.jump(seconds=1)
    assert order_of_running(scheduler) == [5, 3, 6, 8, 0, 2, 7, 1, 4]


def test_a_priority_neither_starts_a_task_early_nor_overtakes_other_work(scheduler):
    schedule(nothing, START, group="default")
    tasks.identity.using(queue_name="mail").enqueue("other queue")
    scheduler.jump(seconds=1)
    tasks.identity.enqueue("low")
    scheduler.jump(seconds=1)
    tasks.identity.using(priority=100, run_after=at(hours=1)).enqueue("later")
    tasks.identity.using(priority=100).enqueue("high")
    assert order_of_running(scheduler) == [None, "other queue", "high", "low"]


def test_a_queue_is_a_job_group(db):
    with ManualScheduler(now=START, groups=["mail"]) as scheduler:
        elsewhere = tasks.identity.enqueue("default")
        tasks.identity.using(queue_name="mail").enqueue("mail")
        assert order_of_running(scheduler) == ["mail"]
    assert refreshed(elsewhere).status == "READY"


def test_a_task_still_runs_when_its_queue_has_left_the_settings(scheduler, use_backend):
    result = tasks.identity.using(queue_name="mail").enqueue("kept")
    use_backend(queues=["default"])
    scheduler.run_due()
    assert refreshed(result).return_value == "kept"


@pytest.mark.parametrize(
    ("failing", "kind"), [(tasks.refuse, tasks.Outer.Refused), (tasks.leave, SystemExit)]
)
def test_a_failure_keeps_its_exception(scheduler, failing, kind):
    result = failing.enqueue()
    scheduler.run_due()
    [error] = refreshed(result).errors
    assert (result.status, result.finished_at, error.exception_class) == ("FAILED", START, kind)
    assert f"in {failing.name}" in error.traceback


def test_a_stored_exception_class_is_never_imported(scheduler):
    result = tasks.refuse.enqueue()
    [run] = scheduler.run_due()
    JobDetail.objects.update(data={**run.data, "raised": {str(run.pk): "tabnanny.NannyNag"}})
    with pytest.raises(ValueError, match="isn't an exception that this process has imported"):
        _ = refreshed(result).errors[0].exception_class
    assert "tabnanny" not in sys.modules


def test_retries_are_attempts_at_one_result(scheduler, use_backend, heard):
    use_backend(retries=2, retry_delay=10)
    result = tasks.succeed_on.enqueue(attempt=3)

    scheduler.run_due()
    assert (refreshed(result).status, result.attempts, result.finished_at) == ("READY", 1, None)
    scheduler.advance(minutes=1)
    assert refreshed(result).return_value == {"id": result.id, "status": "RUNNING", "errors": 2}
    assert [error.exception_class for error in result.errors] == [KeyError, KeyError]
    assert (result.attempts, result.started_at, result.last_attempted_at) == (3, START, at(seconds=30))
    assert heard == [
        ("enqueued", "READY", "READY"),
        *[("started", "RUNNING", "RUNNING")] * 3,
        ("finished", "SUCCESSFUL", "SUCCESSFUL"),
    ]


def test_a_task_fails_when_its_retries_run_out(scheduler, use_backend, heard):
    use_backend(retries=1)
    result = tasks.refuse.enqueue()
    scheduler.advance(hours=1)
    assert (refreshed(result).status, len(result.errors)) == ("FAILED", 2)
    assert [event for event in heard if event[0] == "finished"] == [("finished", "FAILED", "FAILED")]


def test_run_now_tries_a_failed_task_again(scheduler):
    result = tasks.succeed_on.enqueue(2)
    scheduler.run_due()
    assert refreshed(result).status == "FAILED"
    JobDetail.objects.get().run_now()
    assert refreshed(result).status == "READY"
    scheduler.run_due()
    assert (refreshed(result).status, result.attempts) == ("SUCCESSFUL", 2)


def test_a_receiver_that_raises_does_not_fail_the_task(scheduler):
    def broken(**_):
        raise RuntimeError

    signals.task_started.connect(broken)
    try:
        result = tasks.echo.enqueue()
        scheduler.run_due()
    finally:
        signals.task_started.disconnect(broken)
    assert refreshed(result).status == "SUCCESSFUL"


def assert_not_completed(result, why, attempts):
    [error] = refreshed(result).errors
    assert (result.status, result.attempts, error.exception_class) == ("FAILED", attempts, TaskNotCompleted)
    assert why in error.traceback
    assert result.finished_at is not None


def test_an_abandoned_task_has_failed_whatever_it_returns(scheduler):
    result = tasks.abandon_itself.enqueue()
    scheduler.run_due()
    assert_not_completed(result, "abandoned", attempts=1)


def test_a_task_that_is_stopped_before_its_code_starts_has_failed(scheduler):
    class Stopper(TriggerListener):
        def trigger_fired(self, context):
            Execution.objects.stop()
            context.is_stopped()

    scheduler.add_listener(Stopper())
    result = tasks.echo.enqueue()
    scheduler.run_due()
    assert_not_completed(result, "stopped", attempts=1)


def test_a_vetoed_task_has_failed(scheduler):
    class Veto(TriggerListener):
        def veto_job_execution(self, context):
            return True

    scheduler.add_listener(Veto())
    result = tasks.echo.enqueue()
    scheduler.run_due()
    assert_not_completed(result, "vetoed", attempts=0)


def test_a_missed_task_has_failed(scheduler, heard):
    result = tasks.echo.enqueue()
    scheduler.jump(days=31)
    scheduler.run_due()
    assert_not_completed(result, "missed", attempts=0)
    assert heard[1:] == [("finished", "FAILED", "FAILED")]


def test_a_paused_task_is_ready_and_an_unscheduled_one_has_failed(scheduler):
    result = tasks.echo.enqueue()
    JobDetail.objects.pause()
    assert (scheduler.run_due(), refreshed(result).status) == ([], "READY")
    JobDetail.objects.unschedule()
    assert_not_completed(result, "Unscheduled", attempts=0)


def test_results_go_with_the_history(scheduler):
    result = tasks.echo.enqueue()
    scheduler.run_due()
    for _ in prune(at(seconds=1)):  # At no step does it look like a failure.
        with pytest.raises(TaskResultDoesNotExist):
            result.refresh()
    assert not JobDetail.objects.exists()


def test_only_the_whole_id_finds_a_result(scheduler):
    result = tasks.echo.enqueue()
    key, other = result.id.partition("-")[0], schedule(nothing, START).job
    wrong = ["", key, f"{key}-", f"{key}-{'0' * 32}", f"{'9' * 40}-a", "\0", None, int(key)]
    for result_id in [*wrong, f"{other.pk}-{other.name[-32:]}"]:
        with pytest.raises(TaskResultDoesNotExist):
            default_task_backend.get_result(result_id)
    with pytest.raises(TaskResultMismatch):
        tasks.identity.get_result(result.id)


def test_a_process_without_the_code_leaves_the_task_alone(scheduler):
    result = tasks.echo.enqueue()
    registry.discard(f"task:{tasks.echo.module_path}")
    assert scheduler.run_due() == []
    assert Trigger.objects.get().state == "waiting"
    with pytest.raises(TaskResultDoesNotExist, match="which this process hasn't loaded"):
        result.refresh()


def test_a_scheduled_task_on_this_backend_is_enqueued_and_run_once_for_each_fire(scheduler):
    schedule(tasks.render, Every(hours=1, repeat=1), data={"template": "t"})
    runs = scheduler.advance(days=1)
    assert [run.job.target.startswith("task:") for run in runs] == [False, True, False, True]
    assert tasks.render.get_result(runs[0].result["task_id"]).return_value == ["t", None]


def test_tasks_that_no_node_could_run_are_refused(use_backend):
    use_backend(queues=[])
    with pytest.raises(InvalidTask, match="can't contain a dot"):
        tasks.echo.using(queue_name="mail.bulk")
    with pytest.raises(InvalidTask, match="lambda"):
        task(nameless)


@pytest.mark.parametrize(
    ("arguments", "why"),
    [
        ({"retires": 3}, "Did you mean 'retries'?"),
        ({"retries": "3"}, "retries: Must be a whole number"),
        ({"queues": ["a.b"]}, "can't contain a dot"),
    ],
)
def test_the_system_check_names_bad_settings(use_backend, arguments, why):
    assert default_task_backend.check() == []
    use_backend(**arguments)
    [error] = default_task_backend.check()
    assert error.msg.startswith("TASKS['default']: ")
    assert why in error.msg


def test_failing_tasks_are_one_alert_and_one_mail(scheduler, settings, mailoutbox):
    settings.ADMINS = ["ops@example.com"]
    for _ in range(3):
        tasks.refuse.enqueue()
    scheduler.run_due()
    assert Alert.objects.get().subject == "task:tests.integrations.with_tasks.tasks.refuse"
    assert len(mailoutbox) == 1
