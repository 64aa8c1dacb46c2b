"""Whose fault a failed statement is: a value's, the transaction's, or the connection's."""

from django.db import DataError, Error, IntegrityError, NotSupportedError
from django.db.backends.base.base import BaseDatabaseWrapper

from django_quartz.db import drivers, private, routing
from django_quartz.db.transactions import is_contention

#: A letter that the character set lacks, and a failed CHECK in MySQL's and in MariaDB's words.
_MYSQL_BAD_VALUES = [(1366,), (3819,), (4025,)]


def is_bad_value(error: Exception) -> bool:
    """Whether the same values would fail again, as when the database's character set lacks a letter."""
    if not isinstance(error, Error):  # They never reached the database.
        return True
    refusals = DataError | IntegrityError | NotSupportedError
    return isinstance(error, refusals) or error.args[:1] in _MYSQL_BAD_VALUES


def is_refusal(error: Exception) -> bool:
    """Whether what was written may be to blame, and not an outage or another transaction."""
    connection = routing.connection()
    # If connecting has failed, an answer on a new connection would only show that the outage is over.
    is_cut_off = isinstance(error, Error) and connection.connection is None
    if is_cut_off or is_contention(error):
        return False
    try:
        with connection.cursor() as cursor:
            cursor.execute("SELECT 1")
    except Error:
        return False
    return True


def is_spoilt(connection: BaseDatabaseWrapper) -> bool:
    """Whether its transaction takes no more queries until it is rolled back."""
    return private.is_broken(connection) or drivers.is_in_failed_transaction(connection)
