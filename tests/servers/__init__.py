"""Throw-away servers from Debian's packages, on loopback. Each is a context manager."""

from tests.servers.mariadb import MariaDB
from tests.servers.pgbouncer import PgBouncer
from tests.servers.postgresql import PostgreSQL

__all__ = ["MariaDB", "PgBouncer", "PostgreSQL"]
