"""Python values as column values, for our own SQL. The ORM takes ten times as long over each."""

import json
from collections.abc import Callable, Sequence
from datetime import UTC, datetime
from functools import cache, lru_cache
from typing import Any

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper

from django_quartz.models.fields import ScheduleField, dump_schedule
from django_quartz.schedules import Schedule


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
    by_type: dict[type, Callable[[Any], Any]] = {models.JSONField: to_json_text, ScheduleField: dump_schedule}
    if vendor != "postgresql":
        by_type[models.DateTimeField] = lambda instant: _naive_text(instant.astimezone(UTC), zone)
    types = [type(model._meta.get_field(column)) for column in columns]
    return [(index, by_type[kind]) for index, kind in enumerate(types) if kind in by_type]


# Most instants of a batch are the same few. They are in UTC, where equal means identical.
@lru_cache(maxsize=256)
def _naive_text(instant: datetime, zone: Any) -> str:
    return str(instant.astimezone(zone).replace(tzinfo=None))


_iso_text = lru_cache(maxsize=256)(datetime.isoformat)


def _as_text(value: datetime | Schedule) -> str:
    return _iso_text(value.astimezone(UTC)) if isinstance(value, datetime) else dump_schedule(value)


to_json_text = json.JSONEncoder(default=_as_text, separators=(",", ":"), check_circular=False).encode
