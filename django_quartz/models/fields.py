import json
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper

from django_quartz.models.unreadable import UnreadableSchedule, read_schedule
from django_quartz.schedules import (
    InvalidSchedule,
    Schedule,
    as_schedule,
    schedule_from_json,
    schedule_to_text,
)
from django_quartz.validation import invalid

_Set = TypeVar("_Set", contravariant=True)
_Get = TypeVar("_Get", covariant=True)

if TYPE_CHECKING:
    _CharField = models.CharField[str, str]
    _Field = models.Field[Any, Schedule]

    class _DateTimeField(models.DateTimeField[_Set, _Get]): ...

else:
    _CharField, _Field = models.CharField, models.Field

    class _DateTimeField(models.DateTimeField, Generic[_Set, _Get]): ...


class ExactCharField(_CharField):
    """Text that is equal only to itself. MySQL by default ignores case, accents and trailing spaces."""

    def db_parameters(self, connection: BaseDatabaseWrapper) -> dict[str, Any]:
        parameters: dict[str, Any] = super().db_parameters(connection)
        if connection.vendor == "mysql":
            is_mariadb = connection.mysql_is_mariadb  # type: ignore[attr-defined]
            parameters["collation"] = "utf8mb4_nopad_bin" if is_mariadb else "utf8mb4_0900_bin"
        return parameters


class DerivedField(models.GeneratedField):
    """Django 6.1 would connect to check that the server has such columns, for every command. All ours do."""

    def check(self, **kwargs: Any) -> list[Any]:
        return super().check(**{**kwargs, "databases": []})


class ScheduleField(_Field):
    """A Schedule, stored as JSON text."""

    def get_internal_type(self) -> str:
        return "TextField"

    def from_db_value(self, value: str | None, *_: object) -> Schedule | None:
        return None if value is None else read_schedule(value)

    def to_python(self, value: Any) -> Schedule | None:
        if value is None:
            return None
        if isinstance(value, str) and value.startswith("{"):
            return _from_dump(value)
        with as_validation_error("schedule"):
            return schedule_from_json(value) if isinstance(value, dict) else as_schedule(value)

    def get_prep_value(self, value: Any) -> str | None:
        schedule = self.to_python(value)
        if isinstance(schedule, UnreadableSchedule):
            return schedule.text
        return None if schedule is None else schedule_to_text(schedule)

    def value_to_string(self, obj: models.Model) -> str:
        return schedule_to_text(self.value_from_object(obj))


def _from_dump(text: str) -> Schedule:
    """What the dumping process couldn't read comes wrapped. This process may be able to."""
    with suppress(ValueError, KeyError):
        text = str(json.loads(text)["unreadable"])
    return read_schedule(text)


class InstantField(_DateTimeField[_Set, _Get]):
    """A datetime that keeps its microseconds in a dump. Without them, a fire would be lost or doubled."""

    def value_from_object(self, obj: models.Model) -> Any:
        # Django's JSON cuts a datetime to milliseconds, and leaves text alone.
        instant = super().value_from_object(obj)
        return _InstantText(instant.isoformat()) if isinstance(instant, datetime) else instant

    def value_to_string(self, obj: models.Model) -> str:
        return str(self.value_from_object(obj) or "")

    def deconstruct(self) -> Any:
        name, _path, args, kwargs = super().deconstruct()
        return name, "django.db.models.DateTimeField", args, kwargs  # The column is the same.


class _InstantText(str):
    def __call__(self) -> datetime:
        """A ModelForm calls an initial value that can be called, and so still gets a datetime."""
        return datetime.fromisoformat(self)


@contextmanager
def as_validation_error(field: str, *others: str) -> Iterator[None]:
    """Reports an InvalidSchedule at `field`, or at one of the `others` if it blames that."""
    try:
        yield
    except InvalidSchedule as error:
        blamed = error.field if error.field in others else field
        raise invalid(blamed, str(error).removeprefix(f"{blamed}: ")) from error
