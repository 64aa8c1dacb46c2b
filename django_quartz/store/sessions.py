"""The database connections of the scheduler's threads."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from django.db import DatabaseError, Error, connections
from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created
from django.dispatch import receiver

from django_quartz.log import logger
from django_quartz.models import database

#: How many of a node's threads aren't workers. They take the first slots.
SERVICE_SLOTS = 8
_TAG = "QUARTZ_SESSION"
_DEFAULT_OPTIONS: dict[str, dict[str, Any]] = {
    # Without these, a server that vanishes from the network holds a thread for a quarter of an hour.
    "postgresql": {"connect_timeout": 10, "keepalives_idle": 30, "tcp_user_timeout": 30_000},
    "mysql": {"connect_timeout": 10},
    # A job's transaction that reads and then writes would otherwise fail whenever the dispatcher writes.
    "sqlite": {"transaction_mode": "IMMEDIATE"},
}


def dedicate(token: str, slot: int) -> None:
    """Gives this new thread lasting connections of its own, outside any pool, marked as its node's."""
    for connection in connections.all():
        options = _DEFAULT_OPTIONS.get(connection.vendor, {}) | connection.settings_dict["OPTIONS"]
        options.pop("pool", None)
        if connection.vendor == "postgresql":
            options["application_name"] = f"quartz-{token} {options.get('application_name', '')}".strip()
        elif connection.vendor == "sqlite" and slot >= SERVICE_SLOTS:
            options.setdefault("timeout", 60)
        connection.settings_dict = connection.settings_dict | {
            "OPTIONS": options,
            "CONN_MAX_AGE": None,
            "CONN_HEALTH_CHECKS": True,
            _TAG: f"quartz-{token}-{slot}",
        }


def disconnect() -> None:
    """Closes this thread's connections, broken or not. The next query makes a new one."""
    for connection in connections.all(initialized_only=True):
        with suppress(Error):
            connection.close()


@receiver(connection_created)
def _tag_mysql_session(connection: BaseDatabaseWrapper, **_: object) -> None:
    # MySQL has no application name, but anyone can ask which session holds a named lock.
    if connection.vendor == "mysql" and _TAG in connection.settings_dict:
        with connection.cursor() as cursor:
            cursor.execute("SELECT GET_LOCK(%s, 0)", [connection.settings_dict[_TAG]])


def end_sessions(token: str, threads: int) -> None:
    """Rolls back the open transactions of a node that was taken for dead, so that its locks are freed."""
    connection = database.connection()
    with connection.cursor() as cursor:
        try:
            if connection.vendor == "postgresql":
                cursor.execute(
                    "SELECT pg_terminate_backend(pid) FROM pg_stat_activity "
                    "WHERE starts_with(application_name, %s) AND xact_start IS NOT NULL",
                    [f"quartz-{token}"],
                )
            elif connection.vendor == "mysql":
                for slot in range(SERVICE_SLOTS + threads):
                    cursor.execute("SELECT IS_USED_LOCK(%s)", [f"quartz-{token}-{slot}"])
                    if session := cursor.fetchone()[0]:
                        cursor.execute("KILL %s", [session])
        except DatabaseError as error:
            if not connection.is_usable():
                raise
            logger.warning("Couldn't end the database sessions of a dead node: %s", error)


class TransactionGuard:
    """Wraps user code, so that what it leaves open or broken doesn't reach whatever runs next."""

    def __init__(self, guarded: Iterable[BaseDatabaseWrapper]) -> None:
        self._guarded: list[Any] = list(guarded)  # The stubs lack Django's health-check flag.
        self._entered: list[tuple[int, str | None]] = []
        #: Whether the code left a transaction open, which was then rolled back.
        self.left_open = False

    def __enter__(self) -> None:
        self._entered = []
        for connection in self._guarded:
            # A test case's transaction must outlive a job's failed query.
            savepoint = connection.savepoint() if connection.in_atomic_block else None
            self._entered.append((len(connection.atomic_blocks), savepoint))
            connection.health_check_done = False  # Django pings before the next query, if there is one.

    def __exit__(self, *_: object) -> None:
        self.left_open = False
        for connection, (depth, savepoint) in zip(self._guarded, self._entered, strict=True):
            while len(connection.atomic_blocks) > depth:
                self.left_open = True
                with suppress(Error):
                    connection.atomic_blocks[-1].__exit__(Exception, Exception(), None)
            if savepoint:
                _release(connection, savepoint)
            elif connection.connection and (
                connection.health_check_done or _TAG not in connection.settings_dict
            ):
                self._tidy(connection)

    def _tidy(self, connection: BaseDatabaseWrapper) -> None:
        try:
            with connection.wrap_database_errors:
                self.left_open |= _in_transaction(connection)
                connection.connection.rollback()
            if connection.autocommit != connection.settings_dict["AUTOCOMMIT"]:
                connection.run_on_commit = []
                connection.set_autocommit(connection.settings_dict["AUTOCOMMIT"])
        except Error:
            with suppress(Error):
                connection.close()
        if _TAG in connection.settings_dict:
            connection.queries_log.clear()


def _release(connection: BaseDatabaseWrapper, savepoint: str) -> None:
    if not connection.needs_rollback:
        with suppress(DatabaseError):
            connection.savepoint_commit(savepoint)
            return
    connection.needs_rollback = False
    connection.savepoint_rollback(savepoint)


def _in_transaction(connection: BaseDatabaseWrapper) -> bool:
    driver = connection.connection
    if connection.vendor == "sqlite":
        return bool(driver.in_transaction)
    if connection.vendor == "postgresql":
        return driver.info.transaction_status in (2, 3)  # In a transaction, or in a failed one.
    if getattr(connection, "mysql_is_mariadb", False):
        with connection.cursor() as cursor:
            cursor.execute("SELECT @@in_transaction")
            return bool(cursor.fetchone()[0])
    return not connection.autocommit
