"""Runs an enqueued Task on a node, and sends Django's signals for it."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from inspect import iscoroutinefunction
from typing import Any

from django.tasks import Task, TaskContext, TaskResult
from django.tasks.signals import task_finished, task_started

from django_quartz.contrib.tasks.results import RAISED, read_history, result_of
from django_quartz.db import private
from django_quartz.jobs.context import JobContext
from django_quartz.jobs.run_log import capture_logging
from django_quartz.jobs.targets.target import path_of
from django_quartz.jobs.values import as_json
from django_quartz.log import announcing
from django_quartz.models import JobDetail


def run(task: Task, context: JobContext) -> Any:
    capture_logging(task.module_path)
    job = JobDetail.objects.get(executions=context.execution_id)
    job.data = dict(context.data)
    result = result_of(task, job, read_history(job))
    with announcing():
        task_started.send_robust(_sender(result), task_result=result)
    first = [TaskContext(task_result=result)] if task.takes_context else []

    async def call_async() -> Any:
        with _noting_errors(context):
            return _storable(await task.acall(*first, *result.args, **result.kwargs))

    if iscoroutinefunction(task.func):
        return call_async()  # For the run to await, so that it can be cancelled.
    with _noting_errors(context):
        return _storable(task.call(*first, *result.args, **result.kwargs))


@contextmanager
def _noting_errors(context: JobContext) -> Iterator[None]:
    try:
        yield
    except BaseException as error:
        # An execution keeps only the traceback. Job data is stored in the same transaction.
        raised = {**context.job_data.get(RAISED, {}), str(context.execution_id): path_of(type(error))}
        context.job_data[RAISED] = raised
        raise


def announce_if_finished(task: Task, job: JobDetail, execution_id: int) -> None:
    """Sends task_finished for the execution that settles the result, and not for one that is retried."""
    history = read_history(job)
    if history.runs and history.runs[-1].id == execution_id:
        result = result_of(task, job, history)
        if result.is_finished:
            task_finished.send_robust(_sender(result), task_result=result)


def _storable(value: object) -> Any:
    """Raises where a job would keep the value's repr, which a caller would take for the value."""
    return as_json(json.loads(json.dumps(private.normalize_json(value))), "The return value")


def _sender(result: TaskResult) -> type:
    return type(result.task.get_backend())
