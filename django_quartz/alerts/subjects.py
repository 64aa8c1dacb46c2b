"""Whose alert a job's is, and the options that apply to it, on a node that may lack its code."""

from typing import Any, NamedTuple

from django_quartz.jobs.options import JobOptions
from django_quartz.jobs.targets.registry import registry

#: What a query must read of a job for `Code.subject()`.
JOB_COLUMNS = ("id", "durable", "group", "name", "target")


class Subject(NamedTuple):
    name: str
    #: Only a durable job is a subject of its own.
    job_id: int | None = None


class _Entry(NamedTuple):
    #: Another than its key, if that is an alias.
    path: str
    alert_after: int = JobOptions().alert_after
    expect_every: float | None = None


class Code:
    """What the targets' code says, as the node that last started with each has told the others."""

    def __init__(self, stored: dict[str, Any]) -> None:
        self._entries = {path: _Entry(*values) for path, values in stored.items()}

    def path(self, target: str) -> str:
        return self._entry(target).path

    def aliases(self, path: str) -> list[str]:
        """With the path itself."""
        return list({path, *(alias for alias, entry in self._entries.items() if entry.path == path)})

    def subject(self, job_id: int, durable: bool, group: str, name: str, target: str) -> Subject:
        return Subject(f"{group}.{name}", job_id) if durable else Subject(self.path(target))

    def alert_after(self, target: str) -> int:
        return self._entry(target).alert_after

    def expectations(self) -> dict[str, float]:
        """By target, its `expect_every`."""
        return {path: entry.expect_every for path, entry in self._entries.items() if entry.expect_every}

    def _entry(self, target: str) -> _Entry:
        return self._entries.get(target) or _Entry(target)


def with_own_code(stored: dict[str, Any]) -> dict[str, Any]:
    """Most targets say nothing, and are left out."""
    merged = dict(stored)
    for path in registry.paths():
        merged.pop(path, None)
        if target := registry.get(path):
            entry = _Entry(target.path, target.options.alert_after, target.options.expect_every)
            if entry != _Entry(path):
                merged[path] = list(entry)
    return merged
