import asyncio
import functools
import sys

import pytest
from asgiref.sync import sync_to_async
from django.core.exceptions import ValidationError

from django_quartz import Every, Job, job, schedule
from django_quartz.models import Execution, JobDetail
from django_quartz.testing import ManualScheduler
from testproject.shop.models import Member
from tests.support import START, at, make_job, statuses


def test_a_decorated_function_stays_callable_and_gets_matching_keys(scheduler):
    @job
    def greet(name, greeting="Hello"):
        return f"{greeting}, {name}"

    assert greet("A") == "Hello, A"
    detail = make_job(greet, data={"name": "B", "greeting": "Hi"})
    detail.run_now({"name": "C"})
    [run] = scheduler.run_due()
    assert (run.result, run.data) == ("Hi, C", {"name": "C", "greeting": "Hi"})


def test_missing_and_unknown_keys_are_refused_when_scheduling(scheduler):
    @job
    def strict(customer_id): ...

    @job
    def lenient(customer_id, **rest):
        return rest

    with pytest.raises(ValidationError, match="needs 'customer_id'"):
        schedule(strict, START)
    with pytest.raises(ValidationError, match="Did you mean 'customer_id'"):
        schedule(strict, START, data={"customer": 1})
    schedule(lenient, START, data={"customer_id": 1, "other": 2})
    assert [run.result for run in scheduler.run_due()] == [{"other": 2}]
    assert JobDetail.objects.count() == 1


def test_changing_an_argument_leaves_the_stored_data_alone(scheduler):
    @job
    def consume(items):
        items.clear()

    detail = make_job(consume, data={"items": [1]})
    detail.run_now()
    scheduler.run_due()
    detail.refresh_from_db()
    assert detail.data == {"items": [1]}


@pytest.mark.parametrize("allow_unsafe", ["", "1"])
def test_an_async_job_is_awaited_and_may_use_the_orm(scheduler, monkeypatch, allow_unsafe):
    monkeypatch.setenv("DJANGO_ALLOW_ASYNC_UNSAFE", allow_unsafe)

    @job
    async def enrol(context, name):
        await asyncio.sleep(0)
        await Member.objects.acreate(name=name)
        await sync_to_async(context.checkpoint)(done=True)
        return context.is_stopped()

    trigger = schedule(enrol, START, data={"name": "a"})
    [run] = scheduler.run_due()
    assert (run.status, run.result, Member.objects.get().name) == ("succeeded", False, "a")
    assert JobDetail.objects.get(pk=trigger.job_id).data["done"] is True


def test_a_class_gets_a_new_instance_for_each_fire_and_inherits_options(scheduler):
    class Base(Job):
        retries = 2

    class Counter(Base):
        calls = 0

        def execute(self, context):
            self.calls += 1
            return self.calls

    detail = schedule(Counter, Every(seconds=1)).job
    assert [run.result for run in scheduler.advance(seconds=1)] == [1, 1]
    assert detail.options.retries == 2
    detail.retries = 0
    assert detail.options.retries == 0
    with pytest.raises(ValidationError, match="a registered target"):
        schedule(Base, START)


def test_stored_text_is_never_imported(db):
    for target in ("os.system", "this.s", "command:flush"):
        with pytest.raises(ValidationError, match="a registered target"):
            JobDetail.objects.create(name="x", target=target)
    assert "this" not in sys.modules


def test_a_mistyped_target_gets_a_suggestion(db):
    with pytest.raises(ValidationError, match=r"Did you mean 'tests\.support\.nothing'"):
        schedule("tests.support.nothin", START)


def test_an_alias_keeps_stored_jobs_working(scheduler):
    detail = make_job()
    detail.add_trigger(at(seconds=1))
    JobDetail.objects.update(target="old.place")
    assert scheduler.advance(seconds=2) == []

    @job(aliases=["old.place"])
    def moved():
        return "here"

    assert [run.result for run in scheduler.run_due()] == ["here"]


def test_mistakes_in_a_definition_are_raised_there():
    with pytest.raises(ValueError, match="overlap"):
        job(overlap="never")(lambda: None)
    with pytest.raises(TypeError, match="Did you mean 'retries'"):
        job(retry=3)(lambda: None)
    with pytest.raises(TypeError, match="when="):
        job("@daily")
    with pytest.raises(TypeError, match="only applies together with when"):
        job(priority=3)(lambda: None)
    with pytest.raises(TypeError, match="generator"):
        job(lambda: (yield))
    with pytest.raises(ValueError, match="timeout"):

        class Hasty(Job):
            timeout = -1

            def execute(self, context): ...


class TaskA:
    def task_a1(self): ...

    def task_a2(self): ...


class TaskB:
    def task_b1(self): ...

    def task_b2(self): ...

    @staticmethod
    def static(word):
        return word


def plain(word):
    return word


def test_methods_of_plain_classes_run_from_the_settings(db, settings):
    every = {"1": "0 0/1 * * * ?", "2": "0 0/2 * * * ?"}
    methods = ["TaskA.task_a1", "TaskA.task_a2", "TaskB.task_b1", "TaskB.task_b2"]
    settings.QUARTZ = {"JOBS": {m: {"target": f"{__name__}.{m}", "when": every[m[-1]]} for m in methods}}
    with ManualScheduler(at(seconds=30), declared=methods) as scheduler:
        assert set(statuses(scheduler.advance(minutes=10))) == {"succeeded"}
    assert [Execution.objects.filter(job__name=name).count() for name in methods] == [10, 5, 10, 5]


@pytest.mark.parametrize("target", [f"{__name__}.plain", f"{__name__}.TaskB.static", plain])
def test_naming_a_function_in_the_settings_registers_it(scheduler, settings, target):
    settings.QUARTZ = {"JOBS": {"plain": {"target": target}}}
    schedule(target, START, data={"word": "w"})
    assert [run.result for run in scheduler.run_due()] == ["w"]


def test_a_command_gets_its_arguments_and_its_output_is_the_log(db, settings):
    data = {"args": ["next", "0 30 7 ? * 4", "--count", 1], "verbosity": 1}
    settings.QUARTZ = {"JOBS": {"next": {"target": "command:quartz", "when": "@hourly", "data": data}}}
    with ManualScheduler(START, declared=["next"]) as scheduler:
        [run] = scheduler.run_due()
    assert run.status == "succeeded"
    assert "Wednesday" in run.log
    assert len(run.log.splitlines()) == 2


def doubled(function):
    return functools.wraps(function)(lambda **arguments: 2 * function(**arguments))


@doubled
@job
def decorated_twice(number):
    return number


def test_a_decorator_above_job_applies_too(scheduler):
    schedule(decorated_twice, START, data={"number": 4})
    assert [run.result for run in scheduler.run_due()] == [8]
