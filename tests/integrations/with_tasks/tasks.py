import asyncio
import logging
import sys
from decimal import Decimal
from pathlib import Path

from django.contrib.auth.models import Group
from django.tasks import task

from django_quartz import job
from django_quartz.models import Execution
from tests.support import wait_until


class Outer:
    class Refused(Exception):
        pass


@task
def echo(*args, **kwargs):
    logging.getLogger(__name__).info("Echoing.")
    return {"args": args, "kwargs": kwargs}


@task
def identity(value=None):
    return value


@task
def returning(kind):
    return {"object": object(), "nan": float("nan"), "huge": "x" * 1_000_001, "numbered": {1: "one"}}[kind]


@task
async def count_groups(plus):
    await asyncio.sleep(0)
    return await Group.objects.acount() + plus


@job
@task
def charge(total: Decimal, count: int): ...


@task
def refuse():
    raise Outer.Refused("Not today.")


@task
def leave():
    sys.exit(3)


@task(takes_context=True)
def succeed_on(context, attempt):
    if context.attempt < attempt:
        raise KeyError(context.attempt)
    result = context.task_result
    return {"id": result.id, "status": result.status, "errors": len(result.errors)}


@task
def abandon_itself():
    Execution.objects.running().abandon()
    return "too late"


@task
def wait_for_file(path):
    wait_until(Path(path).exists, path)
    return "released"


@job
@task(priority=7)
def render(template, context=None):
    """Renders a template."""
    return [template, context]


@job
@task(takes_context=True)
def report(context, day):
    return [context.attempt, day]


urgent_render = render.using(priority=90)


@task
async def await_for_ever():
    await Group.objects.acreate(name="waiting")
    await asyncio.Event().wait()
