"""Values as people type and paste them."""

import re
import unicodedata
from collections.abc import Iterable, Mapping
from datetime import time

from .invalid import InvalidSchedule, shown
from .wording import WEEKDAYS

QUOTES = "\"'`\u2018\u2019\u201a\u201c\u201d\u201e\u00ab\u00bb"
_DASHES = dict.fromkeys([*range(0x2010, 0x2016), 0x2212], "-")
_INVISIBLE = dict.fromkeys([0xAD, *range(0x200B, 0x2010), 0x2060, 0xFEFF])
_TIME = re.compile(r"([0-9]{1,2})(?::([0-9]{2})(?::([0-9]{2}))?|(?= ?[AP]M)) ?([AP]M)?", re.IGNORECASE)


def tidy(text: str) -> str:
    """Undo what word processors and web pages do to text, and drop quotes around the whole."""
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_DASHES | _INVISIBLE)
    text = text.strip()
    if len(text) > 1 and text[0] in QUOTES and text[-1] in QUOTES:
        return text[1:-1].strip()
    return text


def read_items(value: object, field: str, separators: str = r"[,;\s]") -> list[object]:
    """The members of a list, of one pasted text, or a lone value. Texts come back tidied."""
    if value is None:
        return []
    if isinstance(value, Mapping | bytes):
        raise InvalidSchedule(f"{field} must be a list or a text, not {shown(value)}.", field)
    items: list[object] = []
    for item in value if isinstance(value, Iterable) and not isinstance(value, str) else [value]:
        if isinstance(item, str):
            pieces = (piece.strip(f"{QUOTES}[] \t") for piece in re.split(separators, tidy(item)))
            items += filter(None, pieces)
        else:
            items.append(item)
    return items


def find_name(text: str, names: tuple[str, ...]) -> int | None:
    """The position of the name that `text` spells out or shortens to three letters or more."""
    text = text.lower().removesuffix(".")
    matches = (index for index, name in enumerate(names) if name.lower().startswith(text))
    return next(matches, None) if len(text) >= 3 else None


def read_weekdays(value: object, field: str) -> list[int]:
    """Weekdays in order, 0 being Monday, from names and ranges of names."""
    weekdays: set[int] = set()
    for item in read_items(value, field):
        ends = [find_name(name, WEEKDAYS) for name in item.split("-", 1)] if isinstance(item, str) else [None]
        first, last = ends[0], ends[-1]
        if first is None or last is None:
            raise InvalidSchedule(
                f"{field}: {shown(item)} is not a weekday. Use names, such as MON, Tuesday or MON-FRI.", field
            )
        weekdays.update((first + step) % 7 for step in range((last - first) % 7 + 1))
    return sorted(weekdays)


def read_time(value: object, field: str) -> time:
    if isinstance(value, time):
        if value.tzinfo or value.microsecond:
            raise InvalidSchedule(f"{field}: Give {value} in whole seconds, and its zone as tz.", field)
        return value.replace(fold=0)
    if isinstance(value, str) and (match := _TIME.fullmatch(tidy(value))):
        hour, minute, second = (int(part or 0) for part in match.groups()[:3])
        if match[4] and 1 <= hour <= 12:
            hour = hour % 12 + (12 if match[4].upper() == "PM" else 0)
        if hour < 24 and minute < 60 and second < 60:
            return time(hour, minute, second)
    raise InvalidSchedule(
        f"{field}: {shown(value)} is not a time of day. Write HH:MM or HH:MM:SS, from 00:00 to 23:59:59.",
        field,
    )


def second_of(value: time) -> int:
    return value.hour * 3600 + value.minute * 60 + value.second


def read_amount(value: object, field: str, most: int) -> float:
    """A number from 0 to `most`; an `int` if it is whole."""
    if isinstance(value, bool) or not isinstance(value, int | float) or not 0 <= value <= most:
        raise InvalidSchedule(f"{field} must be a number from 0 to {most:,}, not {shown(value)}.", field)
    return int(value) if value == int(value) else value


def read_whole(value: object, field: str, least: int, most: int) -> int:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if isinstance(value, bool) or not isinstance(value, int) or not least <= value <= most:
        raise InvalidSchedule(
            f"{field} must be a whole number from {least} to {most:,}, not {shown(value)}.", field
        )
    return int(value)
