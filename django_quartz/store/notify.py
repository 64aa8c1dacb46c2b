"""PostgreSQL's LISTEN and NOTIFY. A notification only ever means "look now"."""

from typing import Any

from django_quartz.models import database
from django_quartz.store.postgresql import is_direct_psycopg3


def can_notify() -> bool:
    return database.connection().vendor == "postgresql"


def notify() -> None:
    with database.connection().cursor() as cursor:
        cursor.execute("NOTIFY django_quartz")


def listen() -> Any:
    """This thread's psycopg 3 connection, now listening; or None where it would hear nothing."""
    connection = database.connection()
    if not is_direct_psycopg3(connection):
        return None
    with connection.cursor() as cursor:
        cursor.execute("LISTEN django_quartz")
    return connection.connection
