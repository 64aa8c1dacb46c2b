import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import datetime
from typing import Any, TypeVar, Unpack, overload

from django_quartz.jobs.adapters import function_target
from django_quartz.jobs.base import Job, class_target, configured
from django_quartz.jobs.options import OPTION_NAMES, OptionArguments
from django_quartz.jobs.registry import registry
from django_quartz.jobs.target import Target, path_of
from django_quartz.schedules import Schedule
from django_quartz.validation import suggestion

Code = TypeVar("Code")
When = Schedule | str | datetime


class JobArguments(OptionArguments, total=False):
    aliases: Sequence[str]
    listeners: Sequence[Any]
    # The rest declare a job.
    when: When | Sequence[When]
    name: str
    group: str
    description: str
    data: Mapping[str, Any]
    start_at: datetime
    end_at: datetime
    calendar: str
    on_excluded: str
    misfire: str
    priority: int
    jitter: float


@overload
def job(code: Code, /, **arguments: Unpack[JobArguments]) -> Code: ...
@overload
def job(**arguments: Unpack[JobArguments]) -> Callable[[Code], Code]: ...
def job(code: Any = None, /, **arguments: Unpack[JobArguments]) -> Any:
    """Register a function as a target, and with `when` declare a job for it. It stays callable as before."""
    if code is None:
        return lambda code: job(code, **arguments)
    for name in arguments:
        if name not in JobArguments.__annotations__:
            raise TypeError(f"@job has no argument {name!r}.{suggestion(name, JobArguments.__annotations__)}")
    target = configured(target_for(code), arguments)
    declaration = {k: v for k, v in arguments.items() if k not in (*OPTION_NAMES, "aliases", "listeners")}
    if declaration:
        if "when" not in declaration:
            raise TypeError(f"{target.path}: {', '.join(declaration)} only applies together with when=….")
        target = replace(target, declaration=declaration)
    registry.add(target)
    return code


def target_for(code: Any, path: str | None = None) -> Target:
    if inspect.isclass(code):
        if issubclass(code, Job):
            return class_target(code)
        raise TypeError(f"{path_of(code)} is a class. Subclass Job, or name one of its methods.")
    if not callable(code):
        raise TypeError(f"A target must be a function or a Job, not {code!r}. For a schedule, write when=….")
    return function_target(code, path or path_of(code))
