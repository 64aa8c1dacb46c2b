import pytest
from django.db import connection

needs_server = pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has no server or sessions")
needs_sqlite = pytest.mark.skipif(connection.vendor != "sqlite", reason="it is about SQLite's one writer")
needs_postgresql = pytest.mark.skipif(connection.vendor != "postgresql", reason="it is about PostgreSQL")
needs_mysql = pytest.mark.skipif(connection.vendor != "mysql", reason="it is about MariaDB")
