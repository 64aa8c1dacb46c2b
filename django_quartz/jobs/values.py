"""What can be stored: JSON that every supported database accepts, and text without forbidden characters."""

import json
import math
import reprlib
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

import msgspec
from django.utils.functional import Promise

from django_quartz.jobs.secrets import masked
from django_quartz.validation import UNSTORABLE, invalid

MAX_DATA_BYTES = 1_000_000
MAX_TEXT = 64 * 1024
MAX_DEPTH = 24  # MariaDB refuses JSON nested 32 deep, and we wrap data in a few levels of our own.

#: What JSON lacks, and an annotated parameter or a result may hold all the same.
TYPED = (UUID, Decimal, date, time, timedelta, Enum)
_JSON_TYPES = frozenset([str, int, float, bool, list, dict, type(None)])

#: Stands for a key that a map doesn't have.
ABSENT: Any = object()
_encode = json.JSONEncoder(ensure_ascii=False, default=dict).encode


class UnstorableValue(ValueError):
    pass


class _NeedsAnnotation(UnstorableValue):
    pass


def as_json(value: object, where: str = "data", *, typed: bool = False) -> Any:
    """A copy of `value` as it will read back from the database, or UnstorableValue."""
    _check(value, where, 0, MAX_DATA_BYTES, typed)
    try:
        text = _encode(_without_typed(value) if typed else value)
    except ValueError as error:
        raise UnstorableValue(f"{where} can't be written as JSON: {error}") from None
    if len(text.encode()) > MAX_DATA_BYTES:
        raise _too_large()
    return json.loads(text)


def plain(value: Any) -> Any:
    """The JSON for one value of a type in TYPED, or for lazy or safe text. Any other stays as it is."""
    if type(value) in _JSON_TYPES:
        return value
    if isinstance(value, Enum):
        return plain(value.value)
    if isinstance(value, Promise):
        return plain(str(value))
    if isinstance(value, str):
        return str.__str__(value)
    if isinstance(value, time) and value.tzinfo and value.utcoffset() is None:
        raise UnstorableValue("A time of day can't be stored with a named zone. Give the zone apart.")
    if isinstance(value, date | time):
        return value.isoformat()  # msgspec refuses subclasses, and rounds an offset to minutes.
    return msgspec.to_builtins(value, enc_hook=str) if isinstance(value, TYPED) else value


def check_map(data: object) -> None:
    if not isinstance(data, Mapping):
        given = reprlib.repr(masked(data))
        raise invalid("data", f'Must be a dict such as {{"customer_id": 7}}, not {given}.')


def clean_data(data: object, *, typed: bool = False) -> dict[str, Any]:
    """A data map as users give it, checked and copied. None is an empty map."""
    if data is not None:
        check_map(data)
    try:
        return dict(as_json(data, typed=typed)) if data else {}
    except _NeedsAnnotation as error:
        fix = "Or annotate the job's parameter with that type, imported outside `if TYPE_CHECKING`."
        raise invalid("data", f"{error} {fix}") from None
    except UnstorableValue as error:
        raise invalid("data", str(error)) from None


def as_map(stored: Any) -> dict[str, Any]:
    """Stored data has no keys if raw SQL has made it something other than a dict."""
    return stored if isinstance(stored, dict) else {}


def same_json(one: Any, other: Any) -> bool:
    """Equality in which True isn't 1, and a float equals what PostgreSQL turns it into."""
    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same_json(value, other[key]) for key, value in one.items())
    if isinstance(one, list | tuple) and isinstance(other, list | tuple):
        return len(one) == len(other) and all(map(same_json, one, other))
    if {type(one), type(other)} == {int, float}:
        return float(str(one)) == float(str(other))
    if isinstance(one, bool) != isinstance(other, bool):
        return False
    return (one == other) is True


def changed_keys(before: Mapping[str, Any], after: Mapping[str, Any]) -> dict[str, Any]:
    """The keys that differ, with their new values. A removed key has the value ABSENT."""
    changed = {key: value for key, value in after.items() if not same_json(before.get(key, ABSENT), value)}
    return changed | {key: ABSENT for key in before if key not in after}


def with_changes(data: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in {**data, **changes}.items() if value is not ABSENT}


def escaped(text: str) -> str:
    """In ASCII, for a database whose character set has refused it."""
    return text.encode("ascii", "backslashreplace").decode()


def storable_text(text: str, limit: int = MAX_TEXT) -> str:
    """`text` with forbidden characters spelt out, and its middle cut if it is too long."""
    text = UNSTORABLE.sub(lambda found: ascii(found.group())[1:-1], text)
    if len(text) <= limit:
        return text
    half = (limit - 3) // 2
    return f"{text[:half]} … {text[-half:]}"


def storable_result(value: object) -> Any:
    """A job's return value as JSON, or else its repr."""
    if value is None:
        return None
    try:
        return as_json(value, typed=True)
    except Exception:
        try:
            return storable_text(repr(value))
        except Exception:
            return object.__repr__(value)


def _without_typed(value: Any) -> Any:
    value = plain(value)
    if isinstance(value, Mapping):
        items = {plain(key): _without_typed(item) for key, item in value.items()}
        if len(items) < len(value):
            raise ValueError("two of its keys are the same text.")
        return items
    return [_without_typed(item) for item in value] if isinstance(value, list | tuple) else value


def _check(value: object, where: str, depth: int, budget: int, typed: bool) -> int:
    """Returns what is left of `budget`, so that a huge value is refused without walking all of it."""
    if depth > MAX_DEPTH:
        raise UnstorableValue(f"{where} is nested more than {MAX_DEPTH} levels deep. Flatten it.")
    if typed:
        value = plain(value)
    budget -= 1 + (len(value) if isinstance(value, str) else 0)
    if budget < 0:
        raise _too_large()
    if isinstance(value, str):
        if found := UNSTORABLE.search(value):
            raise UnstorableValue(f"{where} contains {found.group()!a}, which databases can't store.")
    elif isinstance(value, float):
        if not math.isfinite(value):
            raise UnstorableValue(f"{where} is {value}, which JSON lacks. Leave it out, or write it as text.")
    elif isinstance(value, Mapping):
        for key, item in value.items():
            key = plain(key) if typed else key
            if not isinstance(key, str):
                raise UnstorableValue(f"{where} has the key {reprlib.repr(key)}. JSON keys must be text.")
            budget = _check(key, f"A key of {where}", depth, budget, typed)
            budget = _check(item, f"{where}[{key[:100]!r}]", depth + 1, budget, typed)
    elif isinstance(value, list | tuple):
        for index, item in enumerate(value):
            budget = _check(item, f"{where}[{index}]", depth + 1, budget, typed)
    elif value is not None and not isinstance(value, int):
        raise (_NeedsAnnotation if isinstance(value, TYPED) else UnstorableValue)(
            f"{where} is of type {type(value).__name__}, which isn't JSON. "
            "Use text, a number, a list or a dict: for example an id, or an ISO date."
        )
    return budget


def _too_large() -> UnstorableValue:
    return UnstorableValue(f"The data exceeds {MAX_DATA_BYTES:,} bytes. Store it elsewhere and pass its id.")
