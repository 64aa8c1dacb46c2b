"""Many rows in one statement, from plain values. The ORM takes ten times as long over each."""

import json
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper

from django_quartz.db import routing
from django_quartz.schedules import Schedule, schedule_to_text

#: Python values by column name. The rows of one call have the same columns.
Row = Mapping[str, Any]
_LOGGED = 2_000
_IF_TAKEN = {"mysql": "ON DUPLICATE KEY UPDATE id = id"}


def insert_rows(model: type[models.Model], rows: Sequence[Row], *, unless_taken: bool = False) -> None:
    """With `unless_taken`, it passes over a row whose unique key is in use."""
    if not rows:
        return
    connection, table, columns = routing.connection(), model._meta.db_table, tuple(rows[0])
    names = ", ".join(map(connection.ops.quote_name, columns))
    if_taken = _IF_TAKEN.get(connection.vendor, "ON CONFLICT DO NOTHING") if unless_taken else ""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            source = f"SELECT {names} FROM jsonb_populate_recordset(NULL::{table}, %s)"
            cursor.execute(f"INSERT INTO {table} ({names}) {source} {if_taken}", [to_json_text(rows)])
        else:
            values = [adapt(connection, model, columns, [row[name] for name in columns]) for row in rows]
            cursor.executemany(f"INSERT INTO {table} ({names}) VALUES ({marks(columns)}) {if_taken}", values)


def update_rows(model: type[models.Model], rows: Sequence[Row]) -> None:
    """Each row's "id" says where its other values go."""
    if not rows:
        return
    connection, table = routing.connection(), model._meta.db_table
    columns = tuple(name for name in rows[0] if name != "id")
    names = [connection.ops.quote_name(name) for name in columns]
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            assignments = ", ".join(f"{name} = given.{name}" for name in names)
            cursor.execute(
                f"UPDATE {table} SET {assignments} FROM jsonb_populate_recordset(NULL::{table}, %s) AS given "
                f"WHERE {table}.id = given.id AND {table}.id = ANY(%s)",
                [to_json_text(rows), [row["id"] for row in rows]],
            )
        else:
            assignments = ", ".join(f"{name} = %s" for name in names)
            values = [
                [*adapt(connection, model, columns, [row[name] for name in columns]), row["id"]]
                for row in rows
            ]
            cursor.executemany(f"UPDATE {table} SET {assignments} WHERE id = %s", values)


def shorten_query_log() -> None:
    """With DEBUG on, Django keeps 9,000 statements whole, and ours may have megabytes of data each."""
    for query in routing.connection().queries:
        sql = query["sql"] or ""
        if len(sql) > _LOGGED and "django_quartz_" in sql[:_LOGGED]:
            query["sql"] = f"{sql[:_LOGGED]} …"


def from_json(model: type[models.Model], row: Row) -> dict[str, Any]:
    """The values that to_json_text() was given, such as datetimes."""
    fields: Any = model._meta
    return {name: fields.get_field(name).to_python(value) for name, value in row.items()}


def marks(values: Collection[object]) -> str:
    """Placeholders for a list in SQL. An empty one matches nothing."""
    return ", ".join(["%s"] * len(values)) or "NULL"


def adapt(
    connection: BaseDatabaseWrapper, model: type[models.Model], columns: tuple[str, ...], row: Sequence[Any]
) -> list[Any]:
    values = list(row)
    for index, convert in _conversions(model, columns, connection.timezone, connection.vendor):
        if values[index] is not None:
            values[index] = convert(values[index])
    return values


@cache
def _conversions(
    model: type[models.Model], columns: tuple[str, ...], zone: Any, vendor: str
) -> list[tuple[int, Callable[[Any], Any]]]:
    conversions: list[tuple[int, Callable[[Any], Any]]] = []
    for index, column in enumerate(columns):
        field: Any = model._meta.get_field(column)
        if isinstance(field, models.JSONField):
            conversions.append((index, to_json_text))
        elif isinstance(field, models.DateTimeField) and vendor != "postgresql":
            conversions.append((index, lambda instant: _naive_text(instant.astimezone(UTC), zone)))
        elif hasattr(field, "from_db_value"):
            conversions.append((index, field.get_prep_value))
    return conversions


# Most instants of a batch are the same few. They are in UTC, where equal means identical.
@lru_cache(maxsize=256)
def _naive_text(instant: datetime, zone: Any) -> str:
    return str(instant.astimezone(zone).replace(tzinfo=None))


_iso_text = lru_cache(maxsize=256)(datetime.isoformat)


def _as_text(value: datetime | Schedule) -> str:
    return _iso_text(value.astimezone(UTC)) if isinstance(value, datetime) else schedule_to_text(value)


to_json_text = json.JSONEncoder(default=_as_text, separators=(",", ":"), check_circular=False).encode
