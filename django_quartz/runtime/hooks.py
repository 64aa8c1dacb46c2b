"""Loads listeners and plugins, and calls them so that none can harm a run or another listener."""

import inspect
from collections.abc import Awaitable, Iterable, Mapping, Sequence
from fnmatch import fnmatchcase
from typing import Any

from asgiref.sync import async_to_sync
from django.utils.module_loading import import_string

from django_quartz.jobs.listeners import Listener, SchedulerPlugin
from django_quartz.jobs.target import Target, path_of
from django_quartz.log import logger
from django_quartz.store.sessions import TransactionGuard

Patterns = str | Sequence[str] | None


class Listeners:
    def __init__(self) -> None:
        self._entries: list[tuple[Listener, Sequence[str]]] = []
        self._attached: dict[str, list[Listener]] = {}

    def add(self, listener: Listener, jobs: Patterns) -> None:
        if not isinstance(listener, Listener):
            raise TypeError(
                f"{listener!r} isn't an instance of TriggerListener, JobListener or SchedulerListener."
            )
        patterns = ["*"] if jobs is None else [jobs] if isinstance(jobs, str) else list(jobs)
        self._entries = [*self._entries, (listener, patterns)]

    def remove(self, listener: Listener) -> None:
        self._entries = [entry for entry in self._entries if entry[0] is not listener]

    def all(self) -> list[Listener]:
        return [listener for listener, _ in self._entries]

    def for_job(self, job_key: str, target: Target | None) -> list[Listener]:
        matching = [
            listener
            for listener, patterns in self._entries
            if any(fnmatchcase(job_key, pattern) for pattern in patterns)
        ]
        if target is None or not target.listeners:
            return matching
        if target.path not in self._attached:
            self._attached[target.path] = [load_listener(entry)[0] for entry in target.listeners]
        return matching + self._attached[target.path]


def call_each(
    listeners: Iterable[object], hook: str, guard: TransactionGuard, *arguments: object
) -> list[tuple[str, Any]]:
    """Calls the hook of each listener that has it. Returns their names, with answers or exceptions."""
    answers = []
    for listener in listeners:
        if method := getattr(listener, hook, None):
            name = path_of(type(listener))
            try:
                with guard:
                    answers.append((name, completed(method(*arguments))))
            except BaseException as error:
                logger.exception("%s.%s failed.", name, hook)
                answers.append((name, error))
    return answers


def completed(result: Any) -> Any:
    """`result`, or what it gives when it is awaited."""

    async def wait_for(awaitable: Awaitable[Any]) -> Any:
        return await awaitable

    # async_to_sync runs the ORM calls of the coroutine on this thread, and so on its connection.
    return async_to_sync(wait_for)(result) if result is not None and inspect.isawaitable(result) else result


def listener_class(entry: Any) -> type:
    reference = entry.get("class") if isinstance(entry, Mapping) else entry
    return _subclass(type(entry) if isinstance(entry, Listener) else reference, Listener, "a listener class")


def plugin_class(entry: Any) -> type:
    if not isinstance(entry, Mapping) or "class" not in entry:
        raise TypeError('A plugin must be a dict with the key "class".')
    plugin = _subclass(entry["class"], SchedulerPlugin, "a SchedulerPlugin")
    inspect.signature(plugin).bind(**_arguments(entry))
    return plugin


def load_listener(entry: Any) -> tuple[Listener, Patterns]:
    """From an instance, a class, a dotted path, or a dict with "class", "jobs" and the class's arguments."""
    if isinstance(entry, Listener):
        return entry, None
    arguments = _arguments(entry) if isinstance(entry, Mapping) else {}
    jobs = arguments.pop("jobs", None)
    return listener_class(entry)(**arguments), jobs


def load_plugin(entry: Mapping[str, Any]) -> SchedulerPlugin:
    plugin: SchedulerPlugin = plugin_class(entry)(**_arguments(entry))
    return plugin


def _arguments(entry: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in entry.items() if name != "class"}


def _subclass(reference: Any, base: Any, description: str) -> type:
    found = import_string(reference) if isinstance(reference, str) else reference
    if not (inspect.isclass(found) and issubclass(found, base)):
        raise TypeError(f"{reference!r} isn't {description}.")
    return found
