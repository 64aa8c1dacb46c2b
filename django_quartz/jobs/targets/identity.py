"""When two objects are the same code. That they have the same path doesn't say so."""

import dataclasses
import inspect
import sys
from collections.abc import Callable
from typing import Any

from django_quartz.jobs.targets import tasks
from django_quartz.jobs.targets.target import path_of


def own_path(code: object) -> str:
    """The path where it is defined, whatever path it is registered under."""
    if tasks.is_task(code):
        return tasks.task_path(code)
    if hasattr(code, "__qualname__") and hasattr(code, "__module__"):
        return path_of(code)
    return code if isinstance(code, str) else path_of(type(code))


def outermost(function: Any) -> Callable[..., Any]:
    """The function with the decorators that stand above `@job` too, such as `transaction.atomic`."""
    named: Any = sys.modules.get(getattr(function, "__module__", ""))
    for name in getattr(function, "__qualname__", "").split("."):
        named = getattr(named, name, None)
    if named is not function and not tasks.is_task(named) and wraps(named, function):
        function = named
    return function  # type: ignore[no-any-return]


def wraps(outer: Any, inner: object) -> bool:
    return callable(outer) and inspect.unwrap(outer, stop=lambda layer: layer is inner) is inner


def is_reimport(one: Any, other: Any) -> bool:
    """Whether they are one definition, from two imports of its module."""
    if "<locals>" in own_path(one):  # One definition makes many of these.
        return False
    if tasks.is_django_task(one) and tasks.is_django_task(other):
        settings = [field.name for field in dataclasses.fields(one) if field.name != "func"]
        is_alike = all(getattr(one, name) == getattr(other, name, None) for name in settings)
        return is_alike and is_reimport(one.func, other.func)
    if tasks.is_task(one) or tasks.is_task(other):
        return False
    if inspect.isclass(one) and inspect.isclass(other):
        one, other = getattr(one, "execute", None), getattr(other, "execute", None)
        return one is other or _is_compiled_again(one, other)
    return _is_compiled_again(one, other)


def is_rebuilt(earlier: Any, later: Any) -> bool:
    """Whether a class was made again to give it slots, as dataclasses and attrs do."""
    return (
        inspect.isclass(earlier)
        and "__slots__" in vars(later)
        and "__slots__" not in vars(earlier)
        and earlier.__bases__ == later.__bases__
        and getattr(earlier, "execute", None) is later.execute
    )


def _is_compiled_again(one: Any, other: Any) -> bool:
    if inspect.ismethod(one) or inspect.ismethod(other):  # Their instances may differ.
        return False
    first, second = (getattr(inspect.unwrap(function), "__code__", None) for function in (one, other))
    return first is not second and first == second
