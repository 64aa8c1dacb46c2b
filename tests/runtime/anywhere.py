"""Runs one function as a job in each place where jobs run, so that one test covers them all.

A process can't import a function that a test defines in its body. So the job's description says where in
its module that is, and has the values that it closes over, which must be JSON.
"""

import inspect
import json
from functools import cache
from importlib import import_module
from types import CellType, CodeType, FunctionType

import pytest

from django_quartz import job
from django_quartz.models import JobDetail


def _places(*places):
    marks = {place: pytest.mark.django_db(transaction=place != "test case") for place in places}
    return pytest.mark.parametrize("place", [pytest.param(place, marks=marks[place]) for place in places])


#: For tests with the `run` fixture. "test case" and "manual" are a ManualScheduler, in a transaction or not.
everywhere = _places("test case", "manual", "thread", "process")
with_real_commits = _places("manual", "thread", "process")
on_a_node = _places("thread", "process")


def describe(function):
    values = [cell.cell_contents for cell in function.__closure__ or ()]
    return json.dumps([function.__module__, function.__qualname__, function.__code__.co_firstlineno, values])


@job
def described(context):
    description = JobDetail.objects.get(executions=context.execution_id).description
    module_name, name, line, values = json.loads(description)
    module = import_module(module_name)
    code = next(code for code in _codes(module) if (code.co_qualname, code.co_firstlineno) == (name, line))
    return FunctionType(code, vars(module), closure=tuple(map(CellType, values)))(context)


@cache
def _codes(module):
    codes = [compile(inspect.getsource(module), module.__file__, "exec")]
    for code in codes:
        codes += [constant for constant in code.co_consts if isinstance(constant, CodeType)]
    return codes
