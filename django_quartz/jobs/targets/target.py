"""A target: code that a stored job may name, with what the scheduler needs to know about it."""

import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from django_quartz.jobs.context import JobContext
from django_quartz.jobs.options import JobOptions
from django_quartz.jobs.targets.annotations import Annotations
from django_quartz.jobs.targets.origin import Origin
from django_quartz.jobs.values import as_map, clean_data
from django_quartz.validation import invalid, suggestion


class Instance(NamedTuple):
    """A target made ready for one fire. Either callable may return an awaitable."""

    execute: Callable[[JobContext], Any]
    stop: Callable[[], Any] | None = None


class Decoration(NamedTuple):
    """One use of `@job`."""

    arguments: Mapping[str, Any]
    origin: Origin


@dataclass(frozen=True, kw_only=True)
class Target:
    path: str
    #: The function, class or task that users pass to schedule() in place of the path.
    source: object
    instantiate: Callable[[], Instance]
    description: str = ""
    #: The module or package of its code, where the path doesn't begin with that.
    module: str = ""
    #: The parameters that are filled from the data.
    parameters: Sequence[inspect.Parameter] = ()
    annotations: Annotations = field(default_factory=Annotations)
    #: Whether the data may have keys besides the parameters.
    takes_any_key: bool = True
    options: JobOptions = field(default_factory=JobOptions)
    aliases: Sequence[str] = ()
    listeners: Sequence[Any] = ()
    #: The arguments of `@job(when=…)`, if it declares a job.
    declaration: Mapping[str, Any] | None = None
    decorations: Sequence[Decoration] = ()
    origin: Origin = field(default_factory=Origin.of_caller)

    @property
    def takes_any_data(self) -> bool:
        return self.takes_any_key and not self.parameters

    def check_keys_known(self, keys: Collection[str]) -> None:
        if self.takes_any_key:
            return
        names = [parameter.name for parameter in self.parameters]
        for key in keys:
            if key not in names:
                hint = suggestion(key, names) or f" It takes {', '.join(names) or 'no data'}."
                raise invalid("data", f"{self.path} has no parameter {key!r}.{hint}")

    def check_keys(self, keys: Collection[str]) -> None:
        """Refuse data that the target couldn't be called with."""
        self.check_keys_known(keys)
        missing = [p.name for p in self.parameters if p.default is p.empty and p.name not in keys]
        if missing:
            raise invalid("data", f"{self.path} needs {', '.join(map(repr, missing))}. Add it to the data.")


class _Copied(dict[str, Any]):
    pass


def copied(stored: Any) -> Any:
    """One row's data for another. What it holds was stored before, so it needn't fit."""
    return _Copied(stored) if isinstance(stored, dict) else stored


def clean_data_for(code: Target | None, data: object, stored: object = None) -> dict[str, Any]:
    """Data as users give it, as JSON. Each value must fit its parameter, unless `stored` has it already."""
    if code and code.annotations.types and isinstance(data, Mapping) and not isinstance(data, _Copied):
        data = code.annotations.write(code.path, data, as_map(stored))
    return clean_data(data)


def path_of(code: Any) -> str:
    return f"{code.__module__}.{code.__qualname__}"
