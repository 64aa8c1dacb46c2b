"""Keeps one of a worker's connections as new: Django's object, the driver's, and the server's session."""

from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper
from django.db.backends.signals import connection_created

from django_quartz.db import connecting, dedicated, private
from django_quartz.db.clean.mysql import MysqlSession
from django_quartz.db.clean.postgresql import PostgresSession
from django_quartz.db.clean.session import Session, UnknownSession
from django_quartz.db.clean.snapshot import Snapshot
from django_quartz.db.clean.sqlite import SqliteSession


class Slate:
    def __init__(self, connection: BaseDatabaseWrapper) -> None:
        self._connection = connection
        self._session: Session | None = None
        private.wrap_connecting(connection, self._connect, self._open, self._initialise)
        private.settle_time_zone(connection)
        self._did_django_query = self._did_receivers_query = False
        self._unconnected = self._opened = Snapshot(self._connection)
        #: Django's object as a run should find it. None if a run may have had a hand in its connecting.
        self._as_new: Snapshot | None = self._unconnected

    def wipe(self) -> None:
        connection, session = self._connection, self._session
        # Whatever goes wrong, the next run gets a new session. That run then meets a lasting fault itself.
        with suppress(BaseException):
            if session and session.driver is connection.connection and self._keep(session):
                return
        self._hang_up()

    def _keep(self, session: Session) -> bool:
        """False if it must be replaced."""
        was_used = session.was_used
        if was_used:
            with dedicated.own_work(self._connection):
                if not session.reset():
                    return False
        if not session.is_driver_as_new():
            return False
        if self._as_new is None:
            self._connect_between_runs()
        elif was_used and session.has_lost_set_up:
            self._set_up_again(session, self._as_new)
        else:
            self._as_new.restore()
        if was_used:
            session.forget_use()
        return True

    def _connect_between_runs(self) -> None:
        """Only so do we learn what is the project's doing. Or each run that sets a tenant would reconnect."""
        self._hang_up()
        self._connection.ensure_connection()
        self._as_new = Snapshot(self._connection)

    def _set_up_again(self, session: Session, as_new: Snapshot) -> None:
        """Repeats the steps that needed a query the last time."""
        connection, tells_receivers = self._connection, self._did_receivers_query
        (self._opened if tells_receivers else as_new).restore()
        if tells_receivers or self._did_django_query:
            with dedicated.own_work(connection), private.djangos_errors(connection):
                private.initialise(connection)
                if tells_receivers:
                    connection_created.send(sender=type(connection), connection=connection)
                    self._settle(session)

    def _hang_up(self) -> None:
        connection = self._connection
        if connection.connection is not None:
            with suppress(Exception):
                connection.close()
        if connection.connection is None:  # Django keeps a database that is only in memory.
            self._session, self._as_new = None, self._unconnected
        (self._as_new or self._unconnected).restore()

    # While Django connects.

    def _connect(self, connect: Callable[[], None]) -> None:
        is_as_new = self._as_new is not None and self._as_new.holds()
        if is_as_new:
            self._unconnected.restore()  # Without what receivers added for the session before.
        self._session = self._as_new = None
        connect()
        assert self._session is not None
        self._settle(self._session)
        if not is_as_new or self._did_receivers_query:  # What they set may depend on the run's context.
            self._as_new = None

    def _open(self, open_driver: Callable[..., Any], *arguments: Any) -> Any:
        driver = open_driver(*arguments)
        self._session = _kind_of(self._connection)(self._connection, driver)
        self._opened = Snapshot(self._connection)
        return driver

    def _initialise(self, initialise: Callable[[], None]) -> None:
        assert self._session is not None
        self._session.was_used = False
        initialise()
        self._did_django_query = self._session.was_used
        connecting.prepare(self._connection)  # Now, so that its queries aren't taken for the project's.
        self._session.was_used = False

    def _settle(self, session: Session) -> None:
        self._did_receivers_query = session.was_used
        session.settle()
        self._as_new = Snapshot(self._connection)


def _kind_of(connection: BaseDatabaseWrapper) -> type[Session]:
    kinds = {"postgresql": PostgresSession, "mysql": MysqlSession, "sqlite": SqliteSession}
    return kinds.get(connection.vendor, UnknownSession)
