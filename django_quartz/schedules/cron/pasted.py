"""Finds the expression in what was pasted from a crontab, a YAML file or AWS."""

import re
from typing import NamedTuple

from ..inputs import tidy
from ..invalid import InvalidSchedule
from ..wording import WEEKDAY_CODES
from ..zones import is_zone, read_zone_name
from .other_dialects import from_aws, is_like_aws

# Not before a number or an L, which may be a stray part of FRI#3 or FRI#L.
_COMMENT = re.compile(r"^\s*#.*|\s#+ ?(?!l\b|last\s*$)[^\W\d].*", re.MULTILINE | re.IGNORECASE)
_KEY = re.compile(r"""^(?:- )?["']?(?:cron|schedule)[-_]?(?:expression)?["']? ?[:=] ?""", re.IGNORECASE)
_VARIABLE = re.compile(r"""([A-Z_]+|(?i:cron_tz|tz)) ?= ?("[^"]*"|'[^']*'|\S*)(?: |$)""")
_CALL = re.compile(r"cron ?\((.*)\)", re.IGNORECASE)
_LAST_ZONE = re.compile(r" (?:(?:CRON_)?TZ=)?(UTC|GMT|[A-Za-z]{2,}/\S+)$")
_FIELD = re.compile(rf"[*?0-9]|/[0-9]|L$|(?:{'|'.join(WEEKDAY_CODES)})(?:[A-Z]*DAY)?[LC]?\b", re.IGNORECASE)
#: What a shell command has, and a mistyped weekday doesn't.
_SHELL = re.compile(
    r"(?:^| )(?:[.~]/|/[\w.-]+/|\$\{?\w+\}?/|--[a-z])|\w\.(?:sh|py|php|pl|rb|js)\b|://|&&| [12&]?>| \| "
)
#: How a command or its user begins: with a path, a variable or a name in lower case.
_COMMAND = re.compile(r"""[/.~$({\["']|\w+=|[a-z_][^A-Z]*$""")
_WEEKDAYS = re.compile(r"(?:(?:mo|tu|we|th|fr|sa|su|di|mi|do|so|week(?:day|end)s?)(?:\W+|$))+")
_LINE_OF_FIELDS = re.compile(r"^[ \t]*(?:[-*/,0-9]+\s|@)", re.MULTILINE)
_ANOTHER_LINE = re.compile(r"(?:^| )(?:(?:[*0-9][-*/,0-9]* ){3}\S+ \S+|@(?:[a-z]+ly|midnight|reboot))(?: |$)")


class Pasted(NamedTuple):
    expression: str
    #: The zone that the text names.
    zone: str | None = None
    #: The zone that its dialect assumes.
    usual_zone: str | None = None


def unwrap(typed: str) -> Pasted:
    text = " ".join(_without_comments(tidy(typed).replace("\\*", "*")).split())
    text, zone = _without_variables(tidy(_KEY.sub("", text).rstrip(",;")))
    if not text:
        return Pasted(" ".join(typed.split()))
    if call := _CALL.fullmatch(text):
        return _from_call(tidy(call[1]), zone)
    text = _without_command(text)
    if (last := _LAST_ZONE.search(text)) and is_zone(last[1]) and zone in (None, last[1]):
        text, zone = text[: last.start()], last[1]
    return Pasted(text.replace(" - ", "-"), zone)


def _without_comments(text: str) -> str:
    rest = _COMMENT.sub("", text)
    # A field of one line joins what is pasted into it, so that a comment runs on into the next line.
    may_hide_one = "\n" not in text and any(map(_ANOTHER_LINE.search, _COMMENT.findall(text)))
    if text and not rest.strip():
        raise InvalidSchedule(
            "This is a comment. Remove the # in front of the expression, or keep comments on lines of "
            "their own.",
            "expression",
        )
    if may_hide_one or len(_LINE_OF_FIELDS.findall(rest)) > 1:
        raise _several()
    return rest


def _several() -> InvalidSchedule:
    return InvalidSchedule("These are several schedules. Give each a trigger of its own.", "expression")


def _without_variables(text: str) -> tuple[str, str | None]:
    """A crontab's `MAILTO=` and the like. Its `CRON_TZ` comes before its `TZ`."""
    variables = {}
    while (match := _VARIABLE.match(text)) and match[1] != "FREQ":
        variables[match[1].upper()], text = tidy(match[2]), text[match.end() :]
    try:
        return tidy(text), read_zone_name(variables.get("CRON_TZ") or variables.get("TZ"))
    except InvalidSchedule as error:
        raise InvalidSchedule(error.reason, "expression") from None


def _from_call(text: str, zone: str | None) -> Pasted:
    fields = text.split()
    if is_like_aws(fields):
        return Pasted(" ".join(from_aws(fields)), zone, "UTC")
    if len(fields) == 6 and "?" not in fields:
        raise InvalidSchedule(
            "AWS's cron needs a ? for day-of-month or day-of-week, its third or fifth field. Add one, or "
            "write Unix's five fields.",
            "expression",
        )
    return Pasted(text, zone)


def _without_command(text: str) -> str:
    words = text.split()
    count = 1 if text.startswith("@") else 5
    if len(words) <= count or text.lower().startswith(("@every", "@scheduled")):
        return text
    rest = " ".join(words[count:])
    if _ANOTHER_LINE.search(rest):
        raise _several()
    if _SHELL.search(rest) and (count == 1 or not _may_be_field(words[count])):
        return " ".join(words[:count])
    return text


def _may_be_field(word: str) -> bool:
    """To drop a mistyped weekday with the command after it would shift every field."""
    if _FIELD.match(word) or _WEEKDAYS.fullmatch(word):
        return True
    return not (_COMMAND.match(word) or _SHELL.search(word))


def split_off_words(text: str) -> tuple[str, str]:
    """The leading fields, and whatever follows them that may be a command."""
    words = text.split()
    count = 1 if text.startswith("@") else 5
    while count < len(words) and _FIELD.match(words[count]):
        count += 1
    rest = " ".join(words[count:])
    return (" ".join(words[:count]), rest) if count <= 5 or _SHELL.search(rest) else (text, "")
