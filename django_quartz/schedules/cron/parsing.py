import re
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from ..inputs import tidy
from ..invalid import InvalidSchedule, shown
from ..wording import MONTHS, WEEKDAYS, counted
from ..zone_hints import hint_for
from ..zones import is_zone
from .field_values import BadItem
from .other_dialects import refuse_other_dialects
from .pasted import split_off_words, unwrap
from .pattern import Pattern
from .quartz_dialect import read_quartz
from .unix_dialect import MACROS, read_unix

MAX_LENGTH = 1_000
_FULL_NAME = re.compile("|".join(WEEKDAYS + MONTHS).upper())
_LEADING_ZEROS = re.compile(r"(?<![0-9])0+(?=[0-9])")


class Expression(NamedTuple):
    #: Its clean form, which is what is stored.
    text: str
    pattern: Pattern
    #: The zone that came with it, as in `CRON_TZ=`.
    zone: str | None = None
    #: The zone that its dialect assumes.
    usual_zone: str | None = None


def read_expression(text: object) -> Expression:
    if not isinstance(text, str):
        raise InvalidSchedule(
            f"A cron expression is text, such as '0 30 2 * * ?', not {shown(text)}.", "expression"
        )
    if len(text) > MAX_LENGTH:
        raise InvalidSchedule(
            f"A cron expression has at most {MAX_LENGTH:,} characters. Use ranges and steps.", "expression"
        )
    return _read(text)


@lru_cache(maxsize=4096)
def _read(typed: str) -> Expression:
    with suppress(InvalidSchedule):
        return _read_bare(" ".join(tidy(typed).split()))
    text, zone, usual_zone = unwrap(typed)
    refuse_other_dialects(text)
    try:
        return _read_bare(text)._replace(zone=zone, usual_zone=usual_zone)
    except InvalidSchedule:
        _refuse_trailing_words(text)
        raise


def _read_bare(typed: str) -> Expression:
    if typed.startswith("@"):
        macro = typed.lower()
        if macro not in MACROS:
            raise InvalidSchedule(
                f"{shown(typed)} is not a schedule. Use one of {', '.join(MACROS)}.", "expression"
            )
        return Expression(macro, read_unix(MACROS[macro].split()))
    text = _clean(typed)
    fields = text.split()
    if len(text) > MAX_LENGTH or not 5 <= len(fields) <= 7:  # Tidying can spell one character as many.
        raise InvalidSchedule(
            f"The cron expression {shown(typed)} has {counted(len(fields), 'field')}. Write six, separated "
            "by spaces (second, minute, hour, day-of-month, month, day-of-week, then a year if you like), "
            "or Unix's five.",
            "expression",
        )
    try:
        return Expression(text, read_unix(fields) if len(fields) == 5 else read_quartz(fields))
    except BadItem as error:
        pieces = [*re.split("(?<!,) (?!,)", typed), *re.split("[ ,]", typed)]
        as_typed = next((piece for piece in pieces if _clean(piece) == error.item), error.item)
        raise BadItem(error.field_name, as_typed, error.fix) from None


def _clean(typed: str) -> str:
    text = re.sub(" ?, ?", ",", typed.upper())
    return _LEADING_ZEROS.sub("", _FULL_NAME.sub(lambda name: name[0][:3], text))


def _refuse_trailing_words(text: str) -> None:
    """They may be a command or a mistyped weekday, and to drop a weekday would shift every field."""
    fields, words = split_off_words(text)
    if not words:
        return
    refuse_other_dialects(fields)
    try:
        _read_bare(fields)
    except InvalidSchedule:
        return
    if is_zone(words):
        raise InvalidSchedule(f"{shown(words)} is a time zone. Give that by itself.", "expression")
    if hint := hint_for(words):
        raise InvalidSchedule(
            f"{shown(words)} looks like a time zone. Give that by itself. {hint}", "expression"
        )
    doubt = ". If it is meant as day-of-week, use SUN to SAT" if len(fields.split()) == 5 else ""
    raise InvalidSchedule(
        f"{shown(words)} is no part of a cron expression{doubt}. If it is the command of a crontab line, "
        f"leave it out, since the job says what runs: {shown(fields)}.",
        "expression",
    )
