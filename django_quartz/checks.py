from collections.abc import Callable, Iterator, Sequence
from typing import Any

from django.core import checks

from django_quartz import db
from django_quartz.conf import Config, load_config, setting_problems
from django_quartz.db.schema import version_problem
from django_quartz.declared.collect import collect
from django_quartz.jobs.secrets import masked
from django_quartz.jobs.targets.registry import registry
from django_quartz.runtime.hooks import listener_maker, plugin_maker


def check_configuration(**_: Any) -> list[checks.CheckMessage]:
    if problems := list(setting_problems()):
        return [checks.Error(problem, id="django_quartz.E001") for problem in problems]
    config = load_config()
    declared = collect(config)
    return [
        *(checks.Error(problem, id="django_quartz.E002") for problem in declared.errors),
        *(checks.Error(problem, id="django_quartz.E003") for problem in _hook_problems(config)),
        *(checks.Warning(problem, id="django_quartz.W001") for problem in declared.warnings),
    ]


def check_server_version(databases: Sequence[str] | None = None, **_: Any) -> list[checks.CheckMessage]:
    """Django names the databases that a check may query: for `migrate`, and for `check --database`."""
    if db.alias() not in (databases or ()):
        return []
    problem = version_problem(db.connection())
    return [checks.Error(problem, id="django_quartz.E005")] if problem else []


def _hook_problems(config: Config) -> Iterator[str]:
    hooks: list[tuple[str, Callable[[Any], object], Any]] = [
        *((f'QUARTZ["LISTENERS"][{masked(entry)!r}]', listener_maker, entry) for entry in config.listeners),
        *((f'QUARTZ["PLUGINS"][{name!r}]', plugin_maker, entry) for name, entry in config.plugins.items()),
        *((f"A listener of {t.path}", listener_maker, entry) for t in registry for entry in t.listeners),
    ]
    for place, load, entry in hooks:
        try:
            load(entry)
        except Exception as error:
            yield f"{place}: {error}"
