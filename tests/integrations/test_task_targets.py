from decimal import Decimal

import pytest

pytest.importorskip("django.tasks", reason="django.tasks needs Django 6")

from django.core.exceptions import ValidationError
from django.tasks import default_task_backend, task

from django_quartz import Every, job, schedule
from django_quartz.jobs.targets.registry import registry
from django_quartz.models import JobDetail
from django_quartz.testing import ManualScheduler
from tests.integrations.with_tasks import tasks
from tests.support import START, at, nothing, statuses


@pytest.fixture
def dummy(settings):
    settings.TASKS = {"default": {"BACKEND": "django.tasks.backends.dummy.DummyBackend"}}
    return default_task_backend


def declare(settings, name, **entry):
    settings.QUARTZ = {"JOBS": {name: {"target": f"{tasks.__name__}.{name}", **entry}}}


def test_each_fire_enqueues_the_task_on_its_own_backend(scheduler, dummy):
    schedule(tasks.render, Every(hours=1), data={"template": "a"})
    runs = scheduler.advance(hours=1)
    assert [run.result for run in runs] == [{"task_id": r.id, "backend": "default"} for r in dummy.results]
    assert [(r.task, r.args, r.kwargs) for r in dummy.results] == [(tasks.render, [], {"template": "a"})] * 2
    assert runs[0].job.code.description == "Renders a template."


def test_the_merged_data_are_the_arguments_even_one_named_context(scheduler, dummy):
    detail = JobDetail.objects.create(name="j", target=tasks.render.module_path, data={"template": "job"})
    detail.add_trigger(START, data={"template": "trigger", "context": {"a": 1}})
    scheduler.run_due()
    assert dummy.results[0].kwargs == {"template": "trigger", "context": {"a": 1}}


def test_a_task_that_takes_its_context_gets_djangos(scheduler, use_backend):
    schedule(tasks.report, START, data={"day": "Monday"})
    assert scheduler.run_due()[1].result == [1, "Monday"]


@pytest.mark.parametrize(
    ("target", "data", "why"),
    [
        (tasks.render, {}, "needs 'template'"),
        (tasks.render, {"template": "a", "tempalte": "b"}, "Did you mean 'template'?"),
        (tasks.report, {"day": 1, "context": 2}, "no parameter 'context'"),
        (tasks.echo, {}, "Put @job on top of it"),
        (tasks.render.using(priority=1), {"template": "a"}, "can't store those of using()"),
        (tasks.render.enqueue, {"template": "a"}, "itself, without .enqueue"),
    ],
)
def test_scheduling_refuses_what_would_not_work(scheduler, target, data, why):
    with pytest.raises(ValidationError) as refusal:
        schedule(target, START, data=data)
    assert why in refusal.value.messages[0]


def test_being_enqueued_here_does_not_make_a_task_a_target(scheduler, use_backend):
    tasks.echo.enqueue()
    for reference in (tasks.echo, tasks.echo.module_path):
        with pytest.raises(ValidationError, match="Put @job on top of it"):
            schedule(reference, START)


def test_the_settings_declare_a_job_for_a_task(db, settings, dummy):
    declare(settings, "echo", when="@daily", data={"any": "key"})
    with ManualScheduler(now=START, declared=["echo"]) as scheduler:
        schedule(tasks.echo, START)
        scheduler.advance(days=1)
    assert [result.kwargs for result in dummy.results] == [{}, {"any": "key"}]


def test_a_variant_with_a_name_of_its_own_is_a_target_of_its_own(scheduler, settings, dummy):
    declare(settings, "urgent_render")
    schedule(tasks.render.using(priority=90), START, data={"template": "a"})
    schedule(tasks.render, at(seconds=1), data={"template": "a"})
    scheduler.advance(seconds=1)
    assert [result.task.priority for result in dummy.results] == [90, 7]


def test_a_variant_does_not_silently_replace_its_task():
    with pytest.raises(TypeError, match="registered with other settings"):
        job(tasks.urgent_render)
    assert registry.resolve(tasks.render).source is tasks.render


def test_a_target_cannot_have_a_run_after(dummy):
    with pytest.raises(TypeError, match="has a run_after"):
        job(tasks.echo.using(run_after=START))


def test_decorators_in_the_wrong_order_are_named(scheduler):
    with pytest.raises(ValidationError, match="Put it on top"):
        schedule(task(nothing), START)


def test_a_task_that_fails_on_the_immediate_backend_fails_the_run(scheduler, settings):
    declare(settings, "refuse")
    schedule(tasks.refuse, START)
    schedule(tasks.render, START, data={"template": "a"})
    runs = scheduler.run_due()
    assert statuses(runs) == ["failed", "succeeded"]
    assert "Refused: Not today." in runs[0].error


def test_a_task_is_checked_and_gets_only_json(scheduler, dummy):
    with pytest.raises(ValidationError, match="can't carry"):
        schedule(tasks.charge, START, data={"total": Decimal("1.10"), "count": 7})
    with pytest.raises(ValidationError, match="takes a Decimal"):
        schedule(tasks.charge, START, data={"total": "much", "count": 7})
    schedule(tasks.charge, START, data={"total": "1.10", "count": "7"})
    scheduler.run_due()
    assert dummy.results[0].kwargs == {"total": "1.10", "count": 7}
