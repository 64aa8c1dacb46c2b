"""READ COMMITTED for a node's own statements, whatever the project's level.

They skip locked rows and check versions. At a stricter level each race would be an error, and a transaction
wouldn't see what had committed while it waited for a lock.
"""

from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper


def override_options(vendor: str, options: dict[str, Any]) -> None:
    if vendor == "mysql":
        options["isolation_level"] = "read committed"
    elif vendor == "postgresql":
        # psycopg2 resets the session's level if it has been given one. The others would refuse our prefix.
        for name in ("isolation_level", "server_side_binding", "prepare_threshold"):
            options.pop(name, None)


def override_server_default(connection: BaseDatabaseWrapper, *, is_direct: bool) -> list[str]:
    """For a new session on PostgreSQL, where the server, the database or the role may set the level.

    Behind a pooler, it returns what each transaction must begin with.
    """
    with connection.cursor() as cursor:
        cursor.execute("SHOW default_transaction_isolation")
        if cursor.fetchone()[0] == "read committed":
            return []
        if not is_direct:
            return ["SET TRANSACTION ISOLATION LEVEL READ COMMITTED"]
        cursor.execute("SET default_transaction_isolation = 'read committed'")
        return []
