"""Finds the dates and the ranges of dates in a line of text, however they are written."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import date
from typing import NamedTuple

from ..inputs import find_name
from ..wording import MONTHS, WEEKDAYS

_GERMAN_MONTHS = (
    *("Januar", "Februar", "März", "April", "Mai", "Juni"),
    *("Juli", "August", "September", "Oktober", "November", "Dezember"),
)
_GERMAN_WEEKDAYS = ("Montag", "Dienstag", "Mittwoch", "Donnerstag", "Freitag", "Samstag", "Sonntag")
_WEEKDAYS = {
    name[:length].lower(): number
    for names in (WEEKDAYS, _GERMAN_WEEKDAYS)
    for number, name in enumerate(names)
    for length in range(2, len(name) + 1)
}
_MONTH_NAMES = {name[:length] for name in MONTHS + _GERMAN_MONTHS for length in range(3, len(name) + 1)}

MONTH = rf"(?:{'|'.join(sorted(_MONTH_NAMES))})(?![^\W\d])\.?"
TO = r" ?(?:-{1,2}>?|\.{2,3}|~|→|to|until|till|through|thru|bis) ?"
_NUMBER = "[0-9]{1,2}"
_NTH = r"(?:st|nd|rd|th|\.)?"
_YEAR = rf"(?P<year>[0-9]{{4}}|[0-9]{{2}}(?![./:][0-9]|{_NTH}[- ]{MONTH}))"
_FORMS = (
    r"(?P<year>[0-9]{4})(?P<mark>[-/.]?)(?P<month>[0-9]{2})(?P=mark)(?P<day>[0-9]{2})",
    rf"(?P<year>[0-9]{{4}})(?P<mark>[-/.])(?P<month>{_NUMBER}|{MONTH})(?P=mark)(?P<day>{_NUMBER})",
    # Nobody puts the month first with dots.
    rf"(?:(?P<from_day>{_NUMBER})\.?(?:(?<=\.)(?P<from_month>{_NUMBER})\.?)?{TO})?"
    rf"(?P<day>{_NUMBER})\. ?(?P<month>{_NUMBER})\. ?{_YEAR}",
    rf"(?P<either>{_NUMBER})(?P<mark>[-/]) ?(?P<other>{_NUMBER})(?P=mark) ?{_YEAR}",
    rf"(?:(?P<from_day>{_NUMBER}){_NTH}(?: (?P<from_month>{MONTH}))?{TO})?"
    rf"(?P<day>{_NUMBER}){_NTH}(?: of |[-/ ]|)(?P<month>{MONTH})(?:[-/ ]|, ?(?=[0-9]{{4}})|){_YEAR}",
    rf"(?P<month>{MONTH})[- ](?P<day>{_NUMBER}){_NTH}(?:[- ]| ?, ?)"
    r"(?P<year>[0-9]{4})(?![/.][0-9]|-[0-9]+-)",
    rf"(?P<from_month>{MONTH}) (?P<from_day>{_NUMBER}){_NTH}{TO}(?:(?P<month>{MONTH}) )?"
    rf"(?P<day>{_NUMBER}){_NTH},? (?P<year>[0-9]{{4}})(?![-/.][0-9])",
)
_WEEKDAY = rf"(?:(?P<weekday>{'|'.join(_WEEKDAYS)})\.?(?:, ?| )(?:the |den )?)?"
_TIME = (
    r"(?:(?:T|,? )(?P<time>[0-9]{1,2}(?::[0-9]{2}){1,2}(?:\.[0-9]+)?(?: ?[AP]M)?|(?<=T)[0-9]{6})"
    r"(?:Z| UTC| ?[-+][0-9]{2}(?::?[0-9]{2})?(?![-./0-9]))?)?"
)
_PATTERNS = [re.compile(rf"{_WEEKDAY}{form}(?![0-9]){_TIME}(?!\w)", re.IGNORECASE) for form in _FORMS]
_WORD_START = re.compile(r"(?<!\w)(?=\D{0,30}\d)\w")
_MIDNIGHT = re.compile(r"[0:.]+|12[0:.]+ ?AM", re.IGNORECASE)
_JOINT = re.compile(f"{TO}|/", re.IGNORECASE)


class Span(NamedTuple):
    first: date
    last: date


class Mention(NamedTuple):
    """A date or a range, with its place in the line."""

    start: int
    end: int
    #: By the order of day, month and year that each assumes, which is "" where only one is possible.
    readings: dict[str, Span]
    #: Why it can't be taken in any reading: "time", "weekday" or "midnight".
    fault: str = ""
    has_time: bool = False

    @property
    def spans(self) -> list[Span]:
        """Empty if there is no such date, and several if it is ambiguous."""
        return list(dict.fromkeys(self.readings.values()))


def find_mentions(line: str) -> list[Mention]:
    mentions: list[Mention] = []
    for mention in _dates_in(line):
        if mentions and _JOINT.fullmatch(line, mentions[-1].end, mention.start):
            mentions[-1] = joined(mentions[-1], mention)
        else:
            mentions.append(mention)
    return mentions


def read_day(text: str) -> date | None:
    """The day, if the whole text is one date that can only be read in one way."""
    for mention in find_mentions(text):
        if (mention.start, mention.end, mention.fault) == (0, len(text), "") and len(mention.spans) == 1:
            first, last = mention.spans[0]
            return first if first == last else None
    return None


def joined(first: Mention, last: Mention) -> Mention:
    """The range from one to the other. Both ends are written alike, so one may show how to read the other."""
    readings = {
        order or its_order: Span(start.first, end.last)
        for order, start in first.readings.items()
        for its_order, end in last.readings.items()
        if order == its_order or not (order and its_order)
    }
    # Calendars end a range at the midnight after its last day, and spreadsheets at the one before.
    fault = first.fault or last.fault or ("midnight" if last.has_time else "")
    return Mention(first.start, last.end, readings, fault)


def month_number(name: str) -> int:
    """0 if there is no such month."""
    if name.isdecimal():
        return int(name)
    found = (find_name(name, names) for names in (MONTHS, _GERMAN_MONTHS))
    return next((index + 1 for index in found if index is not None), 0)


def _dates_in(line: str) -> Iterator[Mention]:
    position = 0
    while word := _WORD_START.search(line, position):
        match = next(filter(None, (pattern.match(line, word.start()) for pattern in _PATTERNS)), None)
        position = match.end() if match else word.end()
        if match:
            yield _mention(match)


def _mention(match: re.Match[str]) -> Mention:
    parts = {name: text for name, text in match.groupdict().items() if text}
    readings, fault = {}, ""
    for order, numbers in _orders(parts).items():
        with suppress(ValueError):
            readings[order] = _span(parts, date(*numbers))
    if readings and "weekday" in parts:
        weekday = _WEEKDAYS.get(parts["weekday"].lower())
        fitting = {order: span for order, span in readings.items() if span.first.weekday() == weekday}
        readings, fault = fitting or readings, "" if fitting else "weekday"
    if "time" in parts and not _MIDNIGHT.fullmatch(parts["time"]):
        fault = "time"
    return Mention(match.start(), match.end(), readings, fault, "time" in parts)


def _orders(parts: dict[str, str]) -> dict[str, tuple[int, int, int]]:
    """Each year, month and day that may be meant."""
    year = int(parts["year"]) + (2000 if len(parts["year"]) == 2 else 0)
    if "either" not in parts:
        return {"": (year, month_number(parts.get("month") or parts["from_month"]), int(parts["day"]))}
    either, other = int(parts["either"]), int(parts["other"])
    orders = {"dmy": (year, other, either), "mdy": (year, either, other)}
    if parts["mark"] == "-" and len(parts["year"]) == len(parts["either"]) == 2:  # Perhaps ISO's, cut short.
        orders["ymd"] = 2000 + either, other, int(parts["year"])
    return orders


def _span(parts: dict[str, str], last: date) -> Span:
    """What the start of a range leaves out, as in "24-31 Dec 2027", is the same as at its end."""
    if "from_day" not in parts:
        return Span(last, last)
    month = month_number(parts["from_month"]) if "from_month" in parts else last.month
    return Span(date(last.year - (month > last.month), month, int(parts["from_day"])), last)
