"""ManualScheduler's runs use the test's connections, often inside its transaction.

Those can't be reset or replaced. So a run's changes are looked up, and taken back one by one. The queries
for that bypass Django, where a test may be counting them.
"""

import re
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.db import Error
from django.db.backends.base.base import BaseDatabaseWrapper

from django_quartz.db import drivers, private
from django_quartz.db.clean import statements
from django_quartz.db.clean.snapshot import Snapshot

_POSTGRESQL_SETTINGS = """
    SELECT name, setting FROM pg_settings
    WHERE context IN ('user', 'superuser') AND NOT starts_with(name, 'transaction_')
    UNION ALL SELECT 'role', current_setting('role')
"""
_POSTGRESQL_REMOVALS = """
    SELECT format('DROP TABLE IF EXISTS pg_temp.%I CASCADE', relname) FROM pg_class
    WHERE relnamespace = pg_my_temp_schema() AND relkind = 'r'
    UNION ALL SELECT format('DEALLOCATE %I', name) FROM pg_prepared_statements WHERE from_sql
    UNION ALL SELECT format('CLOSE %I', name) FROM pg_cursors WHERE name <> '' AND name !~ '^_django_curs'
    UNION ALL SELECT format('UNLISTEN %I', channel) FROM pg_listening_channels() AS channel
    UNION ALL SELECT 'SELECT pg_advisory_unlock_all()' FROM pg_locks
    WHERE locktype = 'advisory' AND pid = pg_backend_pid()
"""
_SQLITE_REMOVALS = """
    SELECT printf('DROP %s IF EXISTS temp."%w"', type, name) FROM sqlite_temp_master WHERE sql IS NOT NULL
    UNION ALL SELECT printf('DETACH "%w"', name) FROM pragma_database_list WHERE seq > 1
"""
_SQLITE_SETTINGS = (
    *("automatic_index", "busy_timeout", "cache_size", "foreign_keys", "ignore_check_constraints"),
    *("query_only", "recursive_triggers", "reverse_unordered_selects"),
)
#: What the database doesn't list, so that its name is taken from the statement.
_CUSTOM_SETTING = re.compile(r"(?:set\s+(?:session\s+|local\s+)?|set_config\W+|[\[(]')(\w+\.[\w.]+)")
_MYSQL_VARIABLE = re.compile(
    r"(?:set\s|,|into\s)\s*(?:session\s+|local\s+|@@session\.|@@)?(@?\w+)|(@\w+)\s*:="
)
_MYSQL_TEMPORARY_TABLE = re.compile(
    r"create\s+(?:or\s+replace\s+)?temporary\s+table\s+(?!if\s)(`[^`]+`|\w+)", re.I
)


class Borrowed:
    def __init__(self, connection: BaseDatabaseWrapper) -> None:
        self._connection, self._driver = connection, connection.connection
        self._snapshot = Snapshot(connection)
        self._changes: _Changes | None = None
        private.wrap_statements(connection, self._execute)

    def give_back(self) -> None:
        connection = self._connection
        if connection.connection is not self._driver:
            if not private.atomic_depth(connection):
                with suppress(Error):
                    connection.close()  # Its receivers' work is about to be taken from Django's object.
        elif self._changes and not drivers.is_in_failed_transaction(connection):
            with suppress(Error):
                self._changes.take_back()
        self._snapshot.restore()

    def _execute(self, execute: Callable[..., Any], sql: str, params: Any, *arguments: Any) -> Any:
        connection, lowered = self._connection, statements.lower(sql)
        kind = _KINDS.get(connection.vendor)
        if (
            kind
            and statements.may_change_session(lowered)
            and not drivers.is_in_failed_transaction(connection)
        ):
            self._changes = self._changes or kind(connection)
            self._changes.expect(sql, params)
        return execute(sql, params, *arguments)


class _Changes:
    """Made before the first statement that may change a session."""

    def __init__(self, connection: BaseDatabaseWrapper) -> None:
        self._connection = connection
        self._settings, self._removals = self.settings(), self.removals()

    def settings(self) -> dict[str, Any]:
        raise NotImplementedError

    def set(self, name: str, value: Any) -> None:
        raise NotImplementedError

    def removals(self) -> list[str]:
        """The statements that would remove whatever the session has now."""
        raise NotImplementedError

    def expect(self, sql: str, params: Any) -> None:
        pass

    def take_back(self) -> None:
        now = self.settings()
        # The role first, since another may not be allowed the rest.
        for name, value in sorted(self._settings.items(), key=lambda setting: setting[0] != "role"):
            if now.get(name) != value:
                self._attempt(self.set, name, value)
        for statement in self.removals():
            if statement not in self._removals:
                self._attempt(self._ask, statement)

    def _attempt(self, change: Callable[..., object], *arguments: Any) -> None:
        """A transaction rules some changes out. On PostgreSQL, trying mustn't spoil it."""
        is_fragile = self._connection.vendor == "postgresql" and not private.in_autocommit(self._connection)
        if is_fragile:
            self._ask("SAVEPOINT quartz_taking_back")
        try:
            change(*arguments)
        except Error:
            if is_fragile:
                self._ask("ROLLBACK TO quartz_taking_back")
        if is_fragile:
            self._ask("RELEASE quartz_taking_back")

    def _ask(self, *statement_and_parameters: Any) -> list[Any]:
        return drivers.ask(self._connection, *statement_and_parameters)


class _PostgresChanges(_Changes):
    _custom: frozenset[str] = frozenset()

    def settings(self) -> dict[str, Any]:
        return dict(self._ask(_POSTGRESQL_SETTINGS)) | {name: self._read(name) for name in self._custom}

    def set(self, name: str, value: Any) -> None:
        self._ask("SELECT set_config(%s, %s, false)", [name, value])

    def removals(self) -> list[str]:
        return [statement for (statement,) in self._ask(_POSTGRESQL_REMOVALS)]

    def expect(self, sql: str, params: Any) -> None:
        for name in _CUSTOM_SETTING.findall(statements.lower(f"{sql} {params}")):
            self._custom |= {name}
            self._settings.setdefault(name, self._read(name))

    def _read(self, name: str) -> Any:
        return self._ask("SELECT current_setting(%s, true)", [name])[0][0]


class _MysqlChanges(_Changes):
    _variables: frozenset[str] = frozenset()
    _made: tuple[str, ...] = ()

    def settings(self) -> dict[str, Any]:
        return {name: self._read(name) for name in self._variables}

    def set(self, name: str, value: Any) -> None:
        self._ask(f"SET {name} = %s", [value])

    def removals(self) -> list[str]:
        return list(self._made)

    def expect(self, sql: str, params: Any) -> None:
        for found in _MYSQL_VARIABLE.findall(statements.lower(sql)):
            name = "".join(found)
            name = name if name.startswith("@") else f"@@session.{name}"
            with suppress(Error):  # The word was no variable.
                self._settings.setdefault(name, self._read(name))
                self._variables |= {name}
        for table in _MYSQL_TEMPORARY_TABLE.findall(str(sql)):
            self._made += (f"DROP TEMPORARY TABLE IF EXISTS {table}",)
        if "get_lock" in statements.lower(sql):
            self._made += ("DO RELEASE_ALL_LOCKS()",)

    def _read(self, name: str) -> Any:
        return self._ask(f"SELECT {name}")[0][0]


class _SqliteChanges(_Changes):
    def settings(self) -> dict[str, Any]:
        return {name: self._ask(f"PRAGMA {name}")[0][0] for name in _SQLITE_SETTINGS}

    def set(self, name: str, value: Any) -> None:
        self._ask(f"PRAGMA {name} = {value:d}")

    def removals(self) -> list[str]:
        return [statement for (statement,) in self._ask(_SQLITE_REMOVALS)]


_KINDS: dict[str, type[_Changes]] = {
    "postgresql": _PostgresChanges,
    "mysql": _MysqlChanges,
    "sqlite": _SqliteChanges,
}
