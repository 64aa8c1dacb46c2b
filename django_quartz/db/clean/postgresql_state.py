"""Asking PostgreSQL what a session has of its own."""

import re
from collections.abc import Iterable

from django.db.backends.base.base import BaseDatabaseWrapper

from django_quartz.db import drivers

_SETTINGS = """
    SELECT name, current_setting(name, true) FROM (
        SELECT name FROM pg_settings WHERE source = 'session' AND NOT starts_with(name, 'transaction_')
        UNION SELECT unnest(%s::text[])
    ) AS names
"""
_REMOVALS = """
    SELECT format('DROP TABLE IF EXISTS pg_temp.%I CASCADE', relname) FROM pg_class
    WHERE pg_my_temp_schema() <> 0 AND relnamespace = pg_my_temp_schema() AND relkind = 'r'
    UNION ALL SELECT format('DEALLOCATE %I', name) FROM pg_prepared_statements WHERE from_sql
    UNION ALL SELECT format('CLOSE %I', name) FROM pg_cursors WHERE name <> '' AND name !~ '^_django_curs'
    UNION ALL SELECT format('UNLISTEN %I', channel) FROM pg_listening_channels() AS channel
    UNION ALL SELECT 'SELECT pg_advisory_unlock_all()' FROM pg_locks
    WHERE locktype = 'advisory' AND pid = pg_backend_pid()
"""
_DOTTED_NAME = re.compile(r"\b[a-z_]\w*+(?:\.\w+)+")


def settings(connection: BaseDatabaseWrapper, unlisted: Iterable[str]) -> dict[str, str]:
    """Those that were set in the session, and those of `unlisted` that exist."""
    rows = drivers.ask(connection, _SETTINGS, [list(unlisted)])
    return {name: value for name, value in rows if value is not None}


def custom_names(*statement_and_parameters: object) -> set[str]:
    """What may name a setting such as app.tenant. The server lists none of those, but answers for each."""
    text = " ".join(map(repr, statement_and_parameters))
    return set(_DOTTED_NAME.findall(re.sub(r"\\[nrt]", " ", text).lower().replace('"."', ".")))


def removals(connection: BaseDatabaseWrapper) -> list[str]:
    """The statements that would remove its temporary tables, locks and the like."""
    return [statement for (statement,) in drivers.ask(connection, _REMOVALS)]
