"""PostgreSQL's LISTEN and NOTIFY. A notification only ever means "look now"."""

from typing import Any

from django_quartz.models import database


def can_notify() -> bool:
    return database.connection().vendor == "postgresql"


def notify() -> None:
    with database.connection().cursor() as cursor:
        cursor.execute("NOTIFY django_quartz")


def listen() -> Any:
    """This thread's psycopg 3 connection, now listening; or None where it would hear nothing."""
    connection = database.connection()
    with connection.cursor() as cursor:
        driver = connection.connection
        cursor.execute("SELECT pg_backend_pid()")
        # Behind a pooler the process ids differ, and LISTEN would stick to a session that others use.
        if not callable(driver.notifies) or cursor.fetchone()[0] != driver.info.backend_pid:
            return None
        cursor.execute("LISTEN django_quartz")
    return driver
