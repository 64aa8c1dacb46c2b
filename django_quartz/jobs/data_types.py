"""What an annotation lets a parameter be given, and what the parameter gets for the JSON that is stored."""

import math
import re
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from enum import Enum
from functools import partial
from types import NoneType, UnionType
from typing import Any, Literal, Union, get_args, get_origin
from uuid import UUID

import msgspec
from django.utils.dateparse import parse_date, parse_datetime

from django_quartz.jobs.data import to_bool
from django_quartz.jobs.values import TYPED, as_json, plain

#: What reading or writing raises for a value that doesn't fit.
MISFIT = (ValueError, TypeError, LookupError, ArithmeticError, msgspec.ValidationError)

_TAKES = {
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    str: "text",
    UUID: "a UUID",
    Decimal: "a Decimal such as '19.90'",
    date: "a date such as '2027-01-31'",
    datetime: "a datetime such as '2027-01-31 09:00+01:00'",
    time: "a time such as '09:00'",
    timedelta: "a timedelta such as 'P1DT2H30M'",
}
#: Python's own parser takes "10.30" for 0.3 seconds past ten, and an offset after a date for its time.
_DATE_AND_CLOCK = re.compile(r"\d{4}-\d\d?-\d\d?($|[ Tt]\d\d?:\d\d(?![.,]))")
_CHOICES_SHOWN = 10


def _to_datetime(text: str) -> datetime:
    if not (_DATE_AND_CLOCK.match(text) and (parsed := parse_datetime(text))):
        raise ValueError
    return parsed


#: msgspec reads only what programs write. People also type "007", "yes" and "9:00".
_FROM_TEXT: dict[type, Callable[[str], Any]] = {
    int: int,
    float: float,
    bool: to_bool,
    date: parse_date,
    datetime: _to_datetime,
    time: lambda text: _to_datetime(f"2000-01-01 {text}").timetz(),
}


class WrittenNumber(float):
    """A float that someone has typed. A Decimal gets its digits, which the float may have lost."""

    def __init__(self, text: str) -> None:
        self.text = text


class CannotTravel(Exception):
    """A value fits, but would reach the code as something else."""


@dataclass(frozen=True)
class DataType:
    #: In words, for an error.
    takes: str
    #: From JSON to the argument.
    read: Callable[[Any], Any]
    #: From what was given to JSON.
    write: Callable[[Any], Any]


def data_type(annotation: Any, carried: Collection[type] = TYPED) -> DataType | None:
    """None for an annotation that says nothing to us. Of the types that JSON lacks, `carried` can arrive."""
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType) and len(arguments) == 2 and NoneType in arguments:
        inner = data_type(arguments[arguments[0] is NoneType], carried)
        return inner and optional(inner)
    if origin is list and arguments:
        inner = data_type(arguments[0], carried)
        return inner and _list_of(inner)
    if origin is Literal:
        return _choice(arguments, None, carried)
    if not isinstance(annotation, type):  # It may be a NewType, or made by a `type` statement.
        meant = getattr(annotation, "__supertype__", None) or getattr(annotation, "__value__", None)
        return data_type(meant, carried) if meant else None
    if issubclass(annotation, Enum):
        return _choice(list(annotation), annotation, carried) if len(annotation) else None
    if annotation in _TAKES:
        return _single(_TAKES[annotation], partial(_read, annotation), [annotation], carried)
    return None


def optional(inner: DataType) -> DataType:
    return DataType(
        inner.takes,
        lambda value: None if value is None else inner.read(value),
        lambda value: None if value is None else inner.write(value),
    )


def _list_of(inner: DataType) -> DataType:
    def each(convert: Callable[[Any], Any], values: Any) -> list[Any]:
        if not isinstance(values, list | tuple):
            raise TypeError
        return [convert(value) for value in values]

    return DataType(f"a list, each item {inner.takes}", partial(each, inner.read), partial(each, inner.write))


def _choice(choices: Collection[Any], enum: type[Enum] | None, carried: Collection[type]) -> DataType:
    stored = [(as_json(choice, typed=True), choice) for choice in choices]
    as_typed = {repr(str(value)): choice for value, choice in stored}  # "1" for 1.
    known = as_typed | {repr(value): choice for value, choice in stored}

    def read(value: Any) -> Any:
        if repr(value) in known or enum is None:
            return known[repr(value)]
        return msgspec.convert(value, enum)  # Flags combine, and an enum may know other spellings.

    shown = ", ".join(repr(value) for value, _ in stored[:_CHOICES_SHOWN])
    takes = f"one of {shown}{', …' if len(stored) > _CHOICES_SHOWN else ''}"
    return _single(takes, read, {type(choice) for choice in choices}, carried)


def _single(
    takes: str, read: Callable[[Any], Any], classes: Iterable[type], carried: Collection[type]
) -> DataType:
    """A type of one value. What a task's queue doesn't carry is checked all the same, and arrives as JSON."""
    own = tuple(classes)
    travels = all(issubclass(kind, tuple(carried)) for kind in own if issubclass(kind, TYPED))

    def write(value: Any) -> Any:
        if isinstance(value, WrittenNumber) and Decimal in own and travels:
            value = value.text.strip()
        # The members of TextChoices and IntegerChoices are JSON already, and work wherever that does.
        is_json = isinstance(value, str | int | float) or not isinstance(value, TYPED)
        if not (is_json or isinstance(value, own)):
            raise TypeError
        stored = as_json(value, typed=True) if isinstance(value, Enum) else plain(value)
        read(stored)
        if not (is_json or travels):
            raise CannotTravel
        return stored

    def read_as_json(value: Any) -> Any:
        argument = read(value)
        return plain(argument) if isinstance(argument, Enum) else value  # 1 for "1".

    return DataType(takes, read if travels else read_as_json, write)


def _read(kind: type, value: Any) -> Any:
    if kind is str:
        value = str(value) if type(value) is int else value
    elif isinstance(value, str):
        value = _FROM_TEXT.get(kind, str)(value.strip())
    elif isinstance(value, float) or (kind is float and type(value) is int):
        value = float(value)  # msgspec refuses a subclass, and 0.19 mishandles an overflow.
    # Only numbers are lax, as in 7.0 for an int. A number for a time would leave its unit to a guess.
    result: Any = msgspec.convert(value, kind, strict=kind not in (int, bool))
    if (kind is float and not math.isfinite(result)) or (kind is Decimal and not result.is_finite()):
        raise ValueError
    return result
