"""SQLite says what each statement will do as it compiles it. A session that was changed is replaced."""

import sqlite3
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper

from django_quartz.db import drivers
from django_quartz.db.clean.session import Session

_WRITES = (sqlite3.SQLITE_INSERT, sqlite3.SQLITE_UPDATE, sqlite3.SQLITE_DELETE)
_ATTACHING = (sqlite3.SQLITE_ATTACH, sqlite3.SQLITE_DETACH)


class SqliteSession(Session):
    def __init__(self, connection: BaseDatabaseWrapper, driver: Any) -> None:
        super().__init__(connection, driver)
        self._was_changed = False
        driver.set_authorizer(self._note)

    def settle(self) -> None:
        self._busy_timeout = self._read_busy_timeout()
        self._was_changed = False
        super().settle()

    def reset(self) -> bool:
        return not self._was_changed and self._read_busy_timeout() == self._busy_timeout

    def _note(self, action: int, name: str | None, value: str | None, database: str | None, _: object) -> int:
        if action == sqlite3.SQLITE_PRAGMA and value is not None:
            self.was_used = True
            # We change this one ourselves, at each write, and put it back.
            self._was_changed |= name != "busy_timeout"
        # To make or drop something temporary is to write to that database's schema.
        elif action in _ATTACHING or (action in _WRITES and database == "temp"):
            self.was_used = self._was_changed = True
        return sqlite3.SQLITE_OK

    def _read_busy_timeout(self) -> int:
        return int(drivers.ask(self.connection, "PRAGMA busy_timeout")[0][0])
