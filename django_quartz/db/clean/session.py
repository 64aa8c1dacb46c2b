"""One session of a worker, and whether a run has left anything in it."""

from collections.abc import Callable
from typing import Any, Self

from django.db.backends.base.base import BaseDatabaseWrapper

from django_quartz.db import drivers, private
from django_quartz.db.clean import statements


class Session:
    """Follows a driver's connection from the moment at which it opens."""

    def __init__(self, connection: BaseDatabaseWrapper, driver: Any) -> None:
        self.connection, self.driver = connection, driver
        #: Whether it has been used since it was last known to be as new.
        self.was_used = False
        #: Whether the last reset() also took away what the backend and the receivers had done.
        self.has_lost_set_up = False

    @classmethod
    def open(
        cls, connection: BaseDatabaseWrapper, open_driver: Callable[..., Any], parameters: dict[str, Any]
    ) -> Self:
        return cls(connection, open_driver(parameters))

    def note_beginning(self) -> None:
        """A reset must bring back what it has now. Any later set-up can be called again."""

    def settle(self) -> None:
        """Django and the project have set it up, so this is what "as new" means."""
        self.forget_use()
        self._read_options = drivers.options_of(self.driver)
        self._options = self._read_options()

    def is_driver_as_new(self) -> bool:
        return self._read_options() == self._options

    def reset(self) -> bool:
        """After it was used. Returns whether it may be kept, and if not, frees its locks as far as it can."""
        raise NotImplementedError

    def forget_use(self) -> None:
        self.was_used = False


class UnknownSession(Session):
    """Of a backend that we don't know. Only the statements that pass through Django show."""

    def __init__(self, connection: BaseDatabaseWrapper, driver: Any) -> None:
        super().__init__(connection, driver)
        private.wrap_statements(connection, self._execute)

    def _execute(self, execute: Callable[..., Any], sql: str, *arguments: Any) -> Any:
        self.was_used |= statements.may_change_session(statements.lower(sql))
        return execute(sql, *arguments)

    def reset(self) -> bool:
        return False
