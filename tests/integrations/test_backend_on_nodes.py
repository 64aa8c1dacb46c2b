import pytest

pytest.importorskip("django.tasks", reason="django.tasks needs Django 6")

from collections import Counter

from django.contrib.auth.models import Group
from django.utils import timezone

from django_quartz import Every, schedule
from django_quartz.contrib.tasks import TaskNotCompleted
from django_quartz.models import Execution
from tests.integrations.conftest import BACKEND
from tests.integrations.with_tasks import tasks
from tests.processes import manage
from tests.support import wait_until

pytestmark = pytest.mark.slow
APPS = ["tests.integrations.with_tasks"]


def reaches(result, status):
    wait_until(lambda: result.refresh() or result.status == status, status)
    return result


def test_two_nodes_run_each_task_once(start_node, use_backend):
    for name in "ab":
        start_node("--name", name, apps=APPS, TASKS=use_backend())
    results = [tasks.identity.enqueue(number) for number in range(40)]
    counted, refused = tasks.count_groups.enqueue(5), tasks.refuse.enqueue()

    assert [reaches(result, "SUCCESSFUL").return_value for result in results] == list(range(40))
    assert all(result.worker_ids in (["a"], ["b"]) for result in results)
    assert reaches(counted, "SUCCESSFUL").return_value == 5
    assert reaches(refused, "FAILED").errors[0].exception_class is tasks.Outer.Refused


def test_two_nodes_enqueue_a_scheduled_task_once_for_each_fire(start_node, use_backend):
    for _ in range(2):
        start_node(apps=APPS, TASKS=use_backend())
    tasks.render.get_backend().validate_task(tasks.render)  # Here it was defined under other settings.
    trigger = schedule(tasks.render, Every(seconds=1, repeat=2), data={"template": "t"}, overlap="allow")
    runs = Execution.objects.filter(job__target__endswith=tasks.render.module_path)
    wait_until(lambda: runs.filter(status="succeeded").count() == 6)
    for fire in trigger.executions.all():
        assert tasks.render.get_result(fire.result["task_id"]).return_value == ["t", None]
    assert Counter(runs.values_list("job__target", flat=True)) == {
        tasks.render.module_path: 3,
        f"task:{tasks.render.module_path}": 3,
    }


def test_a_node_takes_only_its_queues_and_the_tasks_it_has(transactional_db, use_backend):
    configured = use_backend()
    mail, other = tasks.echo.using(queue_name="mail").enqueue(), tasks.echo.enqueue()

    def statuses_after(*arguments, apps):
        process = manage("runscheduler", "--once", *arguments, apps=apps, TASKS=configured)
        assert process.returncode == 0, process.stderr
        return [tasks.echo.get_result(result.id).status for result in (mail, other)]

    assert statuses_after(apps=[]) == ["READY", "READY"]
    assert statuses_after("--group", "mail", apps=APPS) == ["SUCCESSFUL", "READY"]


def test_a_node_runs_a_task_that_was_moved_to_this_backend(start_node, use_backend, settings):
    immediate = {"BACKEND": "django.tasks.backends.immediate.ImmediateBackend"}
    settings.TASKS = {"default": immediate, "later": {"BACKEND": BACKEND}}
    start_node(apps=APPS, TASKS=settings.TASKS)
    result = tasks.identity.using(backend="later", run_after=timezone.now()).enqueue("moved")
    assert (reaches(result, "SUCCESSFUL").return_value, result.backend) == ("moved", "later")


@pytest.mark.parametrize(
    ("recover", "status", "workers"), [(False, "FAILED", "a"), (True, "SUCCESSFUL", "ab")]
)
def test_a_task_that_is_lost_with_its_node(start_node, use_backend, tmp_path, recover, status, workers):
    arguments = {"apps": APPS, "TASKS": use_backend(recover=recover)}
    node = start_node("--name", "a", QUARTZ={"NODE_TIMEOUT": 2}, **arguments)
    result = reaches(tasks.wait_for_file.enqueue(str(tmp_path / "go")), "RUNNING")
    node.kill()
    (tmp_path / "go").touch()
    start_node("--name", "b", QUARTZ={"NODE_TIMEOUT": 6}, **arguments)

    [error] = reaches(result, status).errors
    assert (result.worker_ids, error.exception_class) == (list(workers), TaskNotCompleted)
    assert error.traceback.startswith("lost: The process of its node, a, ended.")


def test_an_async_task_that_ignores_a_stop_is_cancelled(start_node, use_backend):
    start_node(apps=APPS, TASKS=use_backend(), QUARTZ={"KILL_AFTER": 0})
    result = tasks.await_for_ever.enqueue()
    wait_until(Group.objects.exists)
    Execution.objects.stop()
    reaches(result, "FAILED")
    assert Execution.objects.get(job__target__endswith="await_for_ever").status == "stopped"
