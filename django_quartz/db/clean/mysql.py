"""MySQL's drivers can't reset a session, so one is replaced if a run's statements may have changed it."""

import re
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper

from django_quartz.db import drivers
from django_quartz.db.clean import statements
from django_quartz.db.clean.session import Session
from django_quartz.db.clean.stored_code import Lookups, Names, with_their_users

#: A run that sends more takes so long that a new session costs it little.
_MOST_STATEMENTS, _MOST_BYTES = 500, 2**20
_TEMPORARY_TABLE = re.compile(r"temporary\s+table\s+(?:if\s+not\s+exists\s+)?`?([\w$]+)")
_STORED_CODE = """
    SELECT 'function', routine_name, '' FROM information_schema.routines
    WHERE routine_type = 'FUNCTION' AND routine_schema <> 'sys'
    UNION ALL SELECT 'trigger', event_object_table, '' FROM information_schema.triggers
    WHERE event_object_schema = DATABASE()
    UNION ALL SELECT 'view', table_name, view_definition FROM information_schema.views
    WHERE table_schema = DATABASE()
"""
#: The names to look for in any statement, and in those that write.
stored_code: Lookups[tuple[Names, Names]] = Lookups()


class MysqlSession(Session):
    def __init__(self, connection: BaseDatabaseWrapper, driver: Any) -> None:
        super().__init__(connection, driver)
        self._sent: list[object] = []
        self._bytes = 0
        self._was_changed = False
        drivers.before_each_query(connection.vendor, driver, self._note_statement)
        for name in ("select_db", "set_character_set", "change_user"):
            drivers.before_each_call(driver, name, self._note_change)

    def settle(self) -> None:
        first = [self.connection.settings_dict["OPTIONS"].get("init_command", ""), *self._sent]
        self._temporary_tables = Names(_TEMPORARY_TABLE.findall(" ".join(map(statements.lower, first))))
        super().settle()

    def reset(self) -> bool:
        is_as_new = not self._was_changed and not self._may_have_changed()
        if not is_as_new:
            # Hanging up frees them too, but the job's next run may come sooner.
            drivers.ask(self.connection, "DO RELEASE_ALL_LOCKS()")
        return is_as_new

    def _note_statement(self, statement: Any = b"", *_: object) -> None:
        self.was_used = True
        self._bytes += len(statement)
        if len(self._sent) < _MOST_STATEMENTS and self._bytes < _MOST_BYTES:
            self._sent.append(statement)
        else:
            self._was_changed = True

    def _note_change(self, *_: object) -> None:
        self.was_used = self._was_changed = True

    def forget_use(self) -> None:
        self._sent.clear()
        self._bytes, self.was_used, self._was_changed = 0, False, False

    def _may_have_changed(self) -> bool:
        sent = [statements.lower(statement) for statement in self._sent]
        if any(map(self._may_change_session, sent)):
            if any("create" in statement for statement in sent):
                stored_code.forget(self.connection.alias)
            return True
        in_any, in_writes = stored_code.get(self.connection.alias, self._read_stored_code)
        writes = [statement for statement in sent if not statements.is_read(statement)]
        return in_any.occur_in(sent) or in_writes.occur_in(writes) or self._temporary_tables.occur_in(writes)

    def _may_change_session(self, lowered: str) -> bool:
        if not statements.may_change_session(lowered):
            return False
        # The driver has filled in the values, and one may hold a semicolon.
        has_escapes = len(self.driver.escape_string("\\")) == 2  # Not with NO_BACKSLASH_ESCAPES.
        return not has_escapes or statements.may_change_session(statements.without_mysql_strings(lowered))

    def _read_stored_code(self) -> tuple[Names, Names]:
        rows = [
            [statements.lower(value or "") for value in row]
            for row in drivers.ask(self.connection, _STORED_CODE)
        ]
        functions = {name for kind, name, _ in rows if kind == "function"}
        tables = {name for kind, name, _ in rows if kind == "trigger"}
        views = [(name, text) for kind, name, text in rows if kind == "view"]
        in_any = with_their_users(functions | {"get_lock"}, views) - {"get_lock"}
        return Names(in_any), Names(with_their_users(tables, views))
