import inspect
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

from django.core.exceptions import ValidationError

from django_quartz.jobs.context import JobContext
from django_quartz.jobs.options import OPTION_NAMES, JobOptions, OptionAttributes, check_options
from django_quartz.jobs.targets.identity import is_rebuilt
from django_quartz.jobs.targets.registry import registry
from django_quartz.jobs.targets.target import Instance, Target, path_of
from django_quartz.validation import explain, invalid


class Job(OptionAttributes):
    """A job as a class. Subclassing registers it, and each fire gets a new instance."""

    listeners: ClassVar[Sequence[Any]] = ()
    #: Paths that this class used to have. Subclasses don't inherit them, nor `when`.
    aliases: ClassVar[Sequence[str]] = ()
    when: ClassVar[Any] = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if cls.execute is not Job.execute and not getattr(cls.execute, "__isabstractmethod__", False):
            _register(class_target(cls))

    def execute(self, context: JobContext) -> Any:
        raise NotImplementedError

    def stop(self) -> Any:
        """Override this to interrupt `execute`. It is called from another thread on a stop request."""


for _name, _default in JobOptions()._asdict().items():
    if _name != "process":  # That would hide a mixin's method.
        setattr(Job, _name, _default)


def _register(target: Target) -> None:
    holder = registry.get(target.path)
    if holder and is_rebuilt(holder.source, target.source):
        # It keeps what a `@job` under the rebuilding decorator has said.
        registry.put(replace(holder, source=target.source, instantiate=target.instantiate))
    else:
        registry.add(target)


def class_target(job_class: type[Job]) -> Target:
    def instantiate() -> Instance:
        instance = job_class()
        return Instance(instance.execute, None if job_class.stop is Job.stop else instance.stop)

    own = vars(job_class)
    target = Target(
        path=path_of(job_class),
        source=job_class,
        instantiate=instantiate,
        description=inspect.cleandoc(job_class.__doc__ or ""),
        declaration=None if own.get("when") is None else {"when": own["when"]},
    )
    inherited = {name: getattr(job_class, name, None) for name in (*OPTION_NAMES, "listeners")}
    if not isinstance(inherited["process"], bool):  # A common name for a method.
        del inherited["process"]
    return configured(target, {**inherited, "aliases": own.get("aliases", ())})


def configured(target: Target, arguments: Mapping[str, Any]) -> Target:
    """`target` with the options, aliases and listeners among `arguments`."""
    lists = {name: arguments.get(name, getattr(target, name)) for name in ("aliases", "listeners")}
    try:
        check_options(arguments)
        for name, value in lists.items():
            if not isinstance(value, list | tuple):
                raise invalid(name, f"Must be a list, not {value!r}.")
    except ValidationError as error:
        raise ValueError(f"{target.path}: {explain(error)}") from None
    return replace(target, options=target.options.overridden_by(arguments), **lists)
