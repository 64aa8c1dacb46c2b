"""Checks of single values. Each raises a ValidationError that is keyed by the field's name."""

import re
import reprlib
from collections.abc import Collection, Iterable
from datetime import datetime
from difflib import get_close_matches

from django.core.exceptions import NON_FIELD_ERRORS, ValidationError
from django.utils import timezone

MAX_GROUP = 100
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
_CONTROL = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")


def invalid(field: str, message: str) -> ValidationError:
    return ValidationError({field: message})


def explain(error: ValidationError) -> str:
    """The error on one line."""
    by_field = error.message_dict if hasattr(error, "error_dict") else {NON_FIELD_ERRORS: error.messages}
    return " ".join(
        message if field == NON_FIELD_ERRORS else f"{field}: {message}"
        for field, messages in by_field.items()
        for message in messages
    )


def suggestion(word: object, known: Iterable[str]) -> str:
    """A sentence to append to a message, or "" if nothing known is close."""
    by_folded = {name.casefold(): name for name in known}
    close = get_close_matches(str(word)[:300].casefold(), by_folded, n=1)
    return f" Did you mean {by_folded[close[0]]!r}?" if close else ""


def check_number(field: str, value: object, low: float, high: float, *, whole: bool = False) -> None:
    is_number = isinstance(value, int | float) and not isinstance(value, bool)
    if not is_number or (whole and not isinstance(value, int)) or not low <= value <= high:  # type: ignore[operator]
        kind = "a whole number" if whole else "a number"
        raise invalid(field, f"Must be {kind} from {low:,} to {high:,}, not {reprlib.repr(value)}.")


def check_choice(field: str, value: object, choices: Collection[str]) -> None:
    if not isinstance(value, str) or value not in choices:
        raise invalid(field, f"Must be one of {', '.join(map(repr, choices))}, not {reprlib.repr(value)}.")


def check_flag(field: str, value: object) -> None:
    if not isinstance(value, bool):
        raise invalid(field, f"Must be True or False, not {reprlib.repr(value)}.")


def check_text(field: str, value: object, limit: int) -> None:
    if not isinstance(value, str):
        raise invalid(field, f"Must be text, not {reprlib.repr(value)}.")
    if len(value) > limit:
        raise invalid(field, f"Has {len(value):,} characters. Shorten it to {limit:,} or fewer.")
    if found := UNSTORABLE.search(value):
        raise invalid(field, f"Contains {found.group()!a}, which databases can't store. Remove it.")


def check_name(field: str, value: object, limit: int) -> None:
    check_text(field, value, limit)
    if not str(value).strip():
        raise invalid(field, "Can't be blank.")
    if found := _CONTROL.search(str(value)):
        raise invalid(field, f"Contains the control character {found.group()!a}. Remove it.")


def check_group(field: str, value: object) -> None:
    check_name(field, value, MAX_GROUP)
    if "." in str(value):
        raise invalid(field, f'Can\'t contain a dot, since a key is "group.name": {value!r}.')


def check_instant(field: str, value: object) -> None:
    if not isinstance(value, datetime):
        raise invalid(field, f"Must be an aware datetime, not {reprlib.repr(value)}.")
    if timezone.is_naive(value):
        raise invalid(field, f"{value} has no time zone. Pass an aware datetime, such as timezone.now().")
    if not 1900 <= value.year <= 9998:
        raise invalid(field, f"The year must be from 1900 to 9998, not {value.year}.")


def check_keys(keys: Iterable[object], known: Collection[str], noun: str) -> None:
    for key in keys:
        if key not in known:
            hint = suggestion(key, known) or f" Choose from {', '.join(known)}."
            raise ValidationError(f"Unknown {noun} {key!r}.{hint}")
