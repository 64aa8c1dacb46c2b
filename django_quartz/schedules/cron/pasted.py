"""Finds the expression in what was pasted from a crontab, a YAML file or AWS."""

import re
from typing import NamedTuple

from ..inputs import tidy
from ..invalid import InvalidSchedule
from ..wording import WEEKDAY_CODES
from ..zones import is_zone, read_zone_name
from .other_dialects import from_aws, is_like_aws

# Not before a number, which may be a stray part of FRI#3.
_COMMENT = re.compile(r"^\s*#.*|\s#+ ?[^\W\d].*", re.MULTILINE)
_KEY = re.compile(r"""^(?:- )?["']?(?:cron|schedule)[-_]?(?:expression)?["']? ?[:=] ?""", re.IGNORECASE)
_VARIABLE = re.compile(r"""([A-Z_]+|(?i:cron_tz|tz)) ?= ?("[^"]*"|'[^']*'|\S*)(?: |$)""")
_CALL = re.compile(r"cron ?\((.*)\)", re.IGNORECASE)
_LAST_ZONE = re.compile(r" (?:(?:CRON_)?TZ=)?(UTC|GMT|[A-Za-z]{2,}/\S+)$")
_FIELD = re.compile(rf"[*?0-9]|/[0-9]|L$|(?:{'|'.join(WEEKDAY_CODES)})(?:[A-Z]*DAY)?[LC]?\b", re.IGNORECASE)
#: What a shell command has, and a mistyped weekday doesn't.
_SHELL = re.compile(
    r"(?:^| )(?:[.~]/|/[\w.-]+/|\$\{?\w+\}?/|--[a-z])|\w\.(?:sh|py|php|pl|rb|js)\b|://|&&| [12&]?>| \| "
)
_ANOTHER_LINE = re.compile(r"(?:^| )(?:(?:[*0-9][-*/,0-9]* ){3}\S+ \S+|@(?:[a-z]+ly|midnight|reboot))(?: |$)")


class Pasted(NamedTuple):
    expression: str
    #: The zone that the text names.
    zone: str | None = None
    #: The zone that its dialect assumes.
    usual_zone: str | None = None


def unwrap(typed: str) -> Pasted:
    text = " ".join(_COMMENT.sub("", tidy(typed)).replace("\\*", "*").split())
    if typed.lstrip().startswith("#") and not text:
        raise InvalidSchedule("This is a comment. Remove the # in front of the expression.", "expression")
    text, zone = _without_variables(tidy(_KEY.sub("", text).rstrip(",;")))
    if not text:
        return Pasted(" ".join(typed.split()))
    if call := _CALL.fullmatch(text):
        return _from_call(tidy(call[1]), zone)
    text = _without_command(text)
    if (last := _LAST_ZONE.search(text)) and is_zone(last[1]) and zone in (None, last[1]):
        text, zone = text[: last.start()], last[1]
    return Pasted(text.replace(" - ", "-"), zone)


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
        raise InvalidSchedule("These are several schedules. Give each a trigger of its own.", "expression")
    if _SHELL.search(rest) and not _FIELD.match(rest):
        return " ".join(words[:count])
    return text


def split_off_words(text: str) -> tuple[str, str]:
    """The leading fields, and whatever follows them that may be a command."""
    words = text.split()
    count = 1 if text.startswith("@") else 5
    while count < len(words) and _FIELD.match(words[count]):
        count += 1
    rest = " ".join(words[count:])
    return (" ".join(words[:count]), rest) if count <= 5 or _SHELL.search(rest) else (text, "")
