"""A rule as people type it, or paste it from a calendar.

dateutil's reader takes what it can't step, such as INTERVAL=0, and keeps what it has read to itself.
"""

import re
from dataclasses import replace
from datetime import UTC, date, datetime, time
from functools import lru_cache
from math import gcd
from textwrap import dedent
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from ..inputs import tidy
from ..invalid import InvalidSchedule, shown
from ..search.instants import SECONDS_A_DAY
from ..wording import listed
from ..zones import read_zone_name
from .rule import DAY_CODES, NUMBER_PARTS, SECONDS_IN, UNITS, Rule, Weekday

MAX_LENGTH = 10_000
MAX_COUNT = 10_000
MAX_VALUES = 31
MAX_CYCLE_DAYS = 366
_MAX_INTERVAL = {"day": 36_500, "week": 5_200, "month": 1_200, "year": 100}
_EXAMPLE = "FREQ=WEEKLY;BYDAY=TU"

_NAMES = "DTSTART|RRULE|EXDATE|RDATE|EXRULE"
_FOLD = re.compile(r"\n[ \t]")
_EVENT = re.compile(r"^BEGIN:VEVENT\b(.*?)(?:^END:VEVENT|\Z)", re.IGNORECASE | re.MULTILINE | re.DOTALL)
_EVENTS_LINE = re.compile(rf"^(?:{_NAMES})[:;].*", re.IGNORECASE | re.MULTILINE)
#: An input of one line joins what is pasted into it, and code shows a line's end as \n.
_LINE_END = re.compile(rf"\n|\\n|(?=(?:{_NAMES})[:;])|(?<=[0-9Z]) *(?=FREQ=)", re.IGNORECASE)
_LINE = re.compile(r'([A-Z-]+)((?:;(?:"[^"]*"|[^":;])*)*):(.*)', re.IGNORECASE)
_PARAMETER = re.compile(r'(?:"[^"]*"|[^";])+')
_WEEKDAY = re.compile(rf"([-+]?[0-9]{{1,2}})?({'|'.join(DAY_CODES)})")


class ReadRule(NamedTuple):
    rule: Rule
    #: The zone that the text names.
    zone: str | None
    #: The schedule's: the one that was given, or named, or UTC for a start in UTC.
    tz: str | None


class _Line(NamedTuple):
    zone: str | None
    value: str


def read_rule(text: object, tz: str | None = None) -> ReadRule:
    if not isinstance(text, str):
        raise _refusal(f"The rule must be text, such as {_EXAMPLE}, not {shown(text)}.")
    _check_length(text)
    return _read(text, tz)


@lru_cache(maxsize=256)
def _read(text: str, tz: str | None) -> ReadRule:
    lines = _lines(text)
    if len(lines["RRULE"]) != 1 or len(lines["DTSTART"]) > 1:
        raise _refusal(f"Give one rule, such as {_EXAMPLE}, and at most one DTSTART.")
    rule, zone = _read_parts(lines["RRULE"][0].value), None
    for zone, value in lines["DTSTART"]:
        start, tz = _read_start(value, zone, tz)
        rule = replace(rule, start=start)
    rule = _with_exceptions(rule, lines["EXDATE"], tz)
    _check(rule)
    _check_length(str(rule))  # Or it couldn't be read back.
    return ReadRule(rule, zone, tz)


def _lines(text: str) -> dict[str, list[_Line]]:
    text = _FOLD.sub("", tidy(dedent(re.sub(r"\r\n?", "\n", text))))
    if events := _EVENT.findall(text):
        text = "\n".join(_EVENTS_LINE.findall("".join(events)))
    lines: dict[str, list[_Line]] = {"DTSTART": [], "RRULE": [], "EXDATE": []}
    for line in filter(None, map(str.strip, _LINE_END.split(text))):
        match = _LINE.fullmatch(line)
        name, parameters, value = match.groups() if match else ("RRULE", "", line)
        if name.upper() not in lines:
            raise _refusal(f"Only DTSTART, RRULE and EXDATE lines can be used. Remove {shown(line)}.")
        lines[name.upper()].append(_Line(_zone_among(parameters), value.strip().upper()))
    return lines


def _zone_among(parameters: str) -> str | None:
    """A mistyped TZID mustn't pass for a parameter that doesn't matter."""
    zone = None
    for parameter in filter(str.strip, _PARAMETER.findall(parameters)):
        name, _, value = map(str.strip, parameter.partition("="))
        if name.upper() == "TZID" and value:
            zone = _read_zone(value)
        elif not name.upper().startswith(("VALUE", "X-")):
            raise _refusal(f"{shown(parameter)} can't be read. Write a time zone as in TZID=Europe/Berlin.")
    return zone


def _read_zone(name: str) -> str | None:
    try:
        return read_zone_name(name)
    except InvalidSchedule as error:
        raise _refusal(f"TZID: {error.reason}") from None


def _read_parts(text: str) -> Rule:
    parts: dict[str, str] = {}
    for part in filter(str.strip, text.split(";")):
        name, equals, value = map(str.strip, part.partition("="))
        if not equals:
            raise _refusal(f"{shown(part)} is not part of an iCalendar rule. Write one such as {_EXAMPLE}.")
        if name in parts:
            raise _refusal(f"{shown(name)} is given twice. Put its values together, with commas.")
        parts[name] = value
    frequency = parts.pop("FREQ", None)
    if frequency not in UNITS:
        given = "" if frequency is None else f", not {shown(frequency)}"
        raise _refusal(f"The rule needs FREQ= with {listed(UNITS, 'or')}{given}.")
    values = dict(_read_part(name, value, UNITS[frequency]) for name, value in parts.items())
    return Rule(frequency, **values)


def _read_part(name: str, text: str, unit: str) -> tuple[str, Any]:
    """The attribute of `Rule` that it sets, and the value."""
    if name in NUMBER_PARTS:
        attribute, least, most = NUMBER_PARTS[name]
        return attribute, tuple(sorted({_read_number(name, item, least, most) for item in text.split(",")}))
    if name == "BYDAY":
        return "weekdays", tuple(sorted({_read_weekday(item.strip()) for item in text.split(",")}))
    if name == "INTERVAL":
        return "interval", _read_number(name, text, 1, _MAX_INTERVAL.get(unit, 1_000_000))
    if name == "COUNT":
        return "count", _read_number(name, text, 1, MAX_COUNT)
    if name == "UNTIL":
        return "until", _read_until(text)
    if name == "WKST":
        if text not in DAY_CODES:
            raise _refusal(f"WKST takes {listed(DAY_CODES, 'or')}, not {shown(text)}.")
        return "week_start", DAY_CODES.index(text)
    known = listed(["FREQ", "INTERVAL", "COUNT", "UNTIL", "BYDAY", *NUMBER_PARTS, "WKST"])
    raise _refusal(f"A rule has no part {shown(name)}. Its parts are {known}.")


def _read_number(name: str, text: str, least: int, most: int) -> int:
    number = int(text) if re.fullmatch(r"[-+]?[0-9]{1,9}", text.strip()) else None
    if number is None or not least <= number <= most or (least < 0 and number == 0):
        numbers = f"1 to {most}, or -1 to {least} from the end" if least < 0 else f"{least} to {most:,}"
        raise _refusal(f"{name} takes {numbers}, not {shown(text)}.")
    return number


def _read_weekday(text: str) -> Weekday:
    match = _WEEKDAY.fullmatch(text)
    if not match:
        codes = listed(DAY_CODES, "or")
        raise _refusal(f"BYDAY takes {codes}, perhaps with a number as in 2TU or -1FR, not {shown(text)}.")
    nth = _read_number("A weekday's number", match[1], -53, 53) if match[1] else 0
    return Weekday(DAY_CODES.index(match[2]), nth)


def _read_moment(name: str, text: str, zone: str | None = None) -> date | datetime:
    """A time with a zone comes back in UTC."""
    try:
        if "T" not in text:
            return date.fromisoformat(text)
        moment = datetime.fromisoformat(text).replace(microsecond=0)
        if zone and not moment.tzinfo:
            moment = moment.replace(tzinfo=ZoneInfo(zone))
        return moment.astimezone(UTC) if moment.tzinfo else moment
    except (ValueError, OverflowError):
        raise _refusal(
            f"{name} takes a date such as 20271224 or 20271224T090000, not {shown(text)}."
        ) from None


def _read_until(text: str) -> datetime | None:
    until = _read_moment("UNTIL", text)
    if until.year == date.max.year:  # Some calendars' way to say never.
        return None
    return until if isinstance(until, datetime) else datetime.combine(until, time(23, 59, 59))


def _read_start(text: str, zone: str | None, tz: str | None) -> tuple[datetime, str | None]:
    """Its wall time, and the schedule's zone."""
    if zone and tz and zone != tz:
        message = f"tz: The rule names the time zone {zone}, but {tz} is given as well. Make them the same."
        raise InvalidSchedule(message, "tz")
    start, tz = _read_moment("DTSTART", text), tz or zone
    if not 1600 <= start.year <= 9998:
        raise _refusal(f"The year of DTSTART must be from 1600 to 9998, not {start.year}.")
    if not isinstance(start, datetime):
        return datetime.combine(start, time.min), tz
    if start.tzinfo:
        tz = tz or "UTC"
        start = start.astimezone(ZoneInfo(tz))
    return start.replace(tzinfo=None, fold=0), tz


def _with_exceptions(rule: Rule, lines: list[_Line], tz: str | None) -> Rule:
    moments = {
        _read_moment("EXDATE", item.strip(), None if zone == tz else zone)
        for zone, value in lines
        for item in value.split(",")
    }
    times = {moment for moment in moments if isinstance(moment, datetime)}
    days = sorted(moments - times)
    return replace(rule, excepted_days=tuple(days), excepted_times=tuple(sorted(times, key=str)))


def _check(rule: Rule) -> None:
    if rule.count and rule.until:
        raise _refusal("A rule ends by COUNT or by UNTIL. Remove one.")
    if rule.count and rule.start and rule.start.year < 1900:
        raise _refusal("COUNT can't be counted from before 1900. Give a later DTSTART, or use UNTIL.")
    if max(len(rule.positions), len(rule.weekdays)) > MAX_VALUES:
        raise _refusal(f"BYDAY and BYSETPOS each take at most {MAX_VALUES} values.")
    for weekday in rule.weekdays:
        if weekday.nth and not rule.is_longer_than("week"):
            raise _refusal(
                f"BYDAY={weekday} counts within a month or a year, so it needs FREQ=MONTHLY or YEARLY. "
                "To leave out weeks, use INTERVAL."
            )
        if abs(weekday.nth) > 5 and not rule.counts_weekdays_in_year:
            raise _refusal(f"BYDAY={weekday} never comes: a month has at most five of each weekday.")
    step = rule.interval * SECONDS_IN.get(rule.unit, 0)
    if step // gcd(step, SECONDS_A_DAY) > MAX_CYCLE_DAYS:
        raise _refusal(
            f"With INTERVAL={rule.interval}, the times of day would take more than a year to repeat. "
            "Choose a rounder number, or a plain interval in place of a rule."
        )


def _check_length(text: str) -> None:
    if len(text) > MAX_LENGTH:
        raise _refusal(f"The rule has more than {MAX_LENGTH:,} characters. Shorten it.")


def _refusal(message: str) -> InvalidSchedule:
    return InvalidSchedule(f"rule: {message}", "rule")
