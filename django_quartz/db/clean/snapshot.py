"""What is on Django's connection object at one moment, with the contents of its lists and dictionaries."""

from collections import deque
from typing import Any

from django.apps import apps
from django.db.backends.base.base import BaseDatabaseWrapper

from django_quartz.db import private

#: Enough for a connection's settings_dict["OPTIONS"]["isolation_level"], and an end to cycles.
_DEPTH = 3


class Snapshot:
    def __init__(self, connection: BaseDatabaseWrapper) -> None:
        self._connection, self._attributes = connection, vars(connection)
        self._ignored = set(private.CONNECTIONS_BOOKKEEPING)
        self._objects = {name: value for name, value in vars(connection).items() if name not in self._ignored}
        self._contents = {name: _copy(value, _DEPTH) for name, value in self._objects.items()}

    def holds(self) -> bool:
        """One comparison, while the attributes that don't count are as they were at the last call."""
        if _equal(self._attributes, self._contents):
            return True
        for name in self._added():
            if private.is_fact_about_server(self._connection, name):  # To forget it would cost a query.
                self._ignored.add(name)
        for name in self._ignored:
            self._contents.pop(name, None)
            if name in self._attributes:
                self._contents[name] = self._attributes[name]
        return _equal(self._attributes, self._contents)

    def changes(self) -> set[str]:
        """The attributes that have been added, removed or changed since."""
        if self.holds():
            return set()
        now, then = self._attributes, self._contents
        return self._added() | {name for name in then if name not in now or not _equal(now[name], then[name])}

    def restore(self, only: set[str] | None = None) -> None:
        if self.holds():
            return
        schema = self._attributes.get("schema_name")
        for name in self._added():
            if only is None or name in only:
                del self._attributes[name]
        for name, original in self._objects.items():
            if only is None or name in only:
                self._attributes[name] = original
                if original is not self._contents[name] and not _equal(original, self._contents[name]):
                    _refill(original, _copy(self._contents[name], _DEPTH))
        if not _equal(self._attributes.get("schema_name"), schema):
            _forget_content_types()

    def _added(self) -> set[str]:
        return self._attributes.keys() - self._objects.keys() - self._ignored


def _forget_content_types() -> None:
    """As django-tenants does whenever it changes the schema, since each has ids of its own."""
    if apps.is_installed("django.contrib.contenttypes"):
        apps.get_model("contenttypes", "ContentType").objects.clear_cache()


def _copy(value: Any, depth: int) -> Any:
    kind = type(value)
    if depth and kind is dict:
        return {key: _copy(item, depth - 1) for key, item in value.copy().items()}
    if depth and kind in (list, set, deque):
        return value.copy()
    return value


def _refill(container: Any, contents: Any) -> None:
    """In place, since others may hold it. Under ManualScheduler, other threads read the same settings."""
    if isinstance(container, dict):
        for key in container.keys() - contents.keys():
            del container[key]
    else:
        container.clear()
    if isinstance(container, dict | set):
        container.update(contents)
    else:
        container.extend(contents)


def _equal(one: object, other: object) -> bool:
    try:
        return bool(one == other)
    except Exception:  # An array, say, or a lazy object.
        return False
