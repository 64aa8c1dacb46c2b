"""Closing days as they are pasted: a list, or rows of a spreadsheet with their headings and names.

Words beside a date are passed over. Whatever might itself mean a day is read or refused, never dropped.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from datetime import date, datetime, time

from ..inputs import QUOTES, tidy
from ..invalid import InvalidSchedule, shown
from ..wording import day_in_words, listed
from .written_dates import MONTH, TO, Mention, Span, find_mentions, joined

MAX_DATES = 10_000
_FIELD = "exclude_dates"
_MOST_NAMED = 400
_MOST_CHARACTERS = 1_000_000
_LONGEST_HEADING = 1_000
_FAULTS = {
    "unreadable": ("{} is not a date", "{} are not dates", "Write year-month-day, as in 2027-12-25."),
    "serial": (
        "{} has a spreadsheet's number in place of a date",
        "{} have a spreadsheet's numbers in place of dates",
        "Format the cells as dates, and copy them again.",
    ),
    "weekday": ("{} has the wrong weekday", "{} have the wrong weekdays", "Check the date and the year."),
    "time": (
        "{} has a time of day",
        "{} have times of day",
        "Only whole days go here, so give the date alone.",
    ),
    "midnight": (
        "{} may or may not include its last day",
        "{} may or may not include their last days",
        "End a range with its last closed day, without a time.",
    ),
    "backwards": ("{} ends before it begins", "{} end before they begin", "Put the earlier date first."),
    "columns": (
        "{} has dates in several columns",
        "{} have dates in several columns",
        "Write a range as 2027-12-24 to 2027-12-31, and single days each on a line.",
    ),
    "ambiguous": ("{} is ambiguous", "{} are ambiguous", ""),
}

_AS_STORED = re.compile("[0-9]{4}-[0-9]{2}-[0-9]{2}")
_CELLS = re.compile(r"[,;|\t]")
#: An empty row, a rule, a comment, or the line with which Excel names its separator.
_SAYS_NOTHING = re.compile(rf"[-=_,;|\s\[\]{QUOTES}]*|# .*|sep=.?")
_SERIAL = re.compile(r"\b[45][0-9]{4}\b")
_PADDING = f"{QUOTES}[]() "
_YEAR = r"\b20[0-9]{2}(?:[-/](?:20)?[0-9]{2})?\b(?![-/.][0-9])"
#: The numbers that a name may have, as in "Easter 2027" and "2nd Christmas Day".
_NUMBER_IN_NAME = re.compile(rf"{_YEAR}|\b[1-9](?:st|nd|rd|th|\.) (?!{MONTH})(?=[^\W\d]{{4}})", re.IGNORECASE)
_PART_OF_DATE = re.compile(
    rf"[0-9][-/:][0-9]|[0-9]\.[0-9]+\.|[0-9]\W?{MONTH}|\b{MONTH}\W?[0-9]", re.IGNORECASE
)
#: Words that make a date more or less than that day.
_QUALIFIERS = (
    "to|until|till|through|thru|onwards?|from|since|after|before|between|except|not|every|"
    "^start|^end|dtstart|dtend|value=date|bis|von|vom|ab|außer"
)
_QUALIFIER_BEFORE = re.compile(rf"\b(?:{_QUALIFIERS})\W*$", re.IGNORECASE)
_QUALIFIER_AFTER = re.compile(rf"\W*(?:to|until|till|through|thru|onwards?|bis)\b|{TO}$|\s*\+", re.IGNORECASE)
_RANGE_HEADINGS = re.compile(
    r"\b(?:from|start|begin|first|von|anfang).*\b(?:to|until|end|last|bis)", re.IGNORECASE
)
_DATE_HEADING = re.compile(r"\b(?:dates?|days|holidays|from|datum|von)\b", re.IGNORECASE)
#: A first line with one of these may be meant as a closing day, and isn't taken for a heading.
_DAY_WORDS = re.compile(
    rf"\b(?:{MONTH}|(?:mon|tues|wednes|thurs|fri|satur|sun|to)days?\b|tomorrow|weekends?|christmas|xmas|easter|"
    r"thanksgiving|new year|(?!clos|first|last|start|end|week)\w+'?s? (?:day|eve)\b|weihnachten|ostern)",
    re.IGNORECASE,
)


def read_dates(value: object) -> tuple[date, ...]:
    """From dates, texts or one pasted text. The error names everything that can't be read."""
    if isinstance(value, Mapping | bytes):
        raise InvalidSchedule(f"{_FIELD} must be a list or a text, not {shown(value)}.", _FIELD)
    reader = _Reader()
    if isinstance(value, Iterable) and not isinstance(value, str):
        for item in value:
            reader.add(item)
    elif value is not None:
        reader.add(value)
    if reader.faults:
        raise InvalidSchedule(f"{_FIELD}: {reader.complaint()}", _FIELD)
    return tuple(map(date.fromordinal, sorted(reader.ordinals)))


class _Reader:
    def __init__(self) -> None:
        self.ordinals: set[int] = set()
        #: By kind of fault, the texts that have it, each with the ways in which it could be read.
        self.faults: dict[str, dict[str, list[Span]]] = defaultdict(dict)

    def add(self, item: object) -> None:
        if isinstance(item, str) and _AS_STORED.fullmatch(item):  # There may be thousands.
            with suppress(ValueError):
                item = date.fromisoformat(item)
        if isinstance(item, str):
            self._add_text(item)
        elif isinstance(item, datetime) and item.time() == time() and not item.tzinfo:
            self._take(Span(item.date(), item.date()))  # As a spreadsheet's library gives a date.
        elif isinstance(item, date) and not isinstance(item, datetime):
            self._take(Span(item, item))
        else:
            self.faults["unreadable"][shown(item)] = []

    def complaint(self) -> str:
        sentences = []
        for fault, texts in self.faults.items():
            one, many, fix = _FAULTS[fault]
            names = [*texts][:_MOST_NAMED]
            if len(texts) > len(names):
                names.append(f"{len(texts) - len(names):,} more")
            sentences.append(f"{(many if len(texts) > 1 else one).format(listed(names))}.")
            sentences.append(fix or _ways_to_read(*next(iter(texts.items()))))
        return " ".join(sentences)

    def _add_text(self, text: str) -> None:
        if len(text) > _MOST_CHARACTERS:
            raise _too_many()
        lines = [re.sub(" +", " ", line).strip() for line in tidy(text).splitlines()]
        rows = [(line, find_mentions(line)) for line in lines if not _SAYS_NOTHING.fullmatch(line)]
        dated = [(line, mentions) for line, mentions in rows if mentions]
        have_one_each = all(len(mentions) == 1 for _, mentions in dated)
        are_alike = have_one_each and sum(bool(_CELLS.search(line)) for line, _ in dated) > 1
        headings, heading_rows = "", _heading_rows(rows)
        for number, (line, mentions) in enumerate(rows):
            if number in heading_rows:
                headings = line
            elif mentions:
                self._add_row(line, mentions, headings, is_like_the_rest=are_alike)
            else:
                self._refuse("serial" if _SERIAL.search(line) else "unreadable", line)

    def _add_row(self, line: str, mentions: list[Mention], headings: str, *, is_like_the_rest: bool) -> None:
        between = _between(line, mentions)
        has_headings = len([cell for cell in _cells(headings) if cell]) > 1
        has_columns = has_headings or is_like_the_rest or "\t" in line
        for stray in _strays(between, has_columns=has_columns, has_headings=has_headings):
            self._refuse("unreadable", stray)
        if _is_qualified(between, mentions):
            self._refuse("unreadable", line)
        elif len(mentions) == 2 and _RANGE_HEADINGS.search(headings):
            self._add_mention(line, joined(*mentions))
        elif (len(mentions) > 1 and has_headings) or _may_be_ends(between, mentions):
            self._refuse("columns", line)
        else:
            for mention in mentions:
                self._add_mention(line, mention)

    def _add_mention(self, line: str, mention: Mention) -> None:
        text = line[mention.start : mention.end]
        if not mention.spans:
            self._refuse("unreadable", text)
        elif mention.fault or all(span.last < span.first for span in mention.spans):
            self._refuse(mention.fault or "backwards", text)
        elif len(mention.spans) > 1:
            self.faults["ambiguous"][" ".join(text.split())] = mention.spans
        else:
            self._take(mention.spans[0])

    def _refuse(self, fault: str, text: str) -> None:
        self.faults[fault][shown(" ".join(text.split()))] = []

    def _take(self, span: Span) -> None:
        self.ordinals.update(range(span.first.toordinal(), span.last.toordinal() + 1)[: MAX_DATES + 1])
        if len(self.ordinals) > MAX_DATES:
            raise _too_many()


def _is_name(text: str) -> bool:
    if re.search(rf"{MONTH} {_YEAR}", text, re.IGNORECASE):
        return False
    return not re.search(r"\d", _NUMBER_IN_NAME.sub("", text))


def _heading_rows(rows: list[tuple[str, list[Mention]]]) -> set[int]:
    """Those above the first date, and one that was pasted with its table under a calendar's own dates."""
    first_dated = next((number for number, (_, mentions) in enumerate(rows) if mentions), len(rows) - 1)
    numbers = set(range(first_dated))
    below = next((number for number, (line, _) in enumerate(rows) if not _AS_STORED.fullmatch(line)), 0)
    if below < len(rows) - 1 and _DATE_HEADING.search(rows[below][0]):
        numbers.add(below)
    return {number for number in numbers if _is_heading(rows[number][0])}


def _is_heading(line: str) -> bool:
    if len(line) > _LONGEST_HEADING or not _is_name(line):
        return False
    return not all(_DAY_WORDS.search(cell) for cell in _cells(line) if cell)


def _cells(text: str) -> list[str]:
    return [cell.strip(_PADDING) for cell in _CELLS.split(text)]


def _between(line: str, mentions: list[Mention]) -> list[list[str]]:
    """The cells, or parts of cells, before the first date, between each two, and after the last."""
    starts = [0, *(mention.end for mention in mentions)]
    ends = [*(mention.start for mention in mentions), len(line)]
    return [_cells(line[start:end]) for start, end in zip(starts, ends, strict=True)]


def _is_qualified(between: list[list[str]], mentions: list[Mention]) -> bool:
    return any(
        _qualifies_next(before[-1], mention) or _QUALIFIER_AFTER.match(after[0])
        for before, mention, after in zip(between, mentions, between[1:], strict=False)
    )


def _strays(between: list[list[str]], *, has_columns: bool, has_headings: bool) -> Iterator[str]:
    """What stands beside the dates, and doesn't just name them. In a list, each item must be a date."""
    for number, cells in enumerate(between):
        for place, cell in enumerate(cells):
            touches_date = (place == 0 and number > 0) or (
                place == len(cells) - 1 and number < len(between) - 1
            )
            may_be_name = touches_date or has_columns
            is_name = _is_name(cell) and re.search(r"[^\W\d]", cell)
            is_other_column = has_headings and not touches_date and not _PART_OF_DATE.search(cell)
            if re.search(r"\w", cell) and not (may_be_name and (is_name or is_other_column)):
                yield cell


def _qualifies_next(words: str, mention: Mention) -> bool:
    opens_range = re.search(r"\b(?:from|von|vom)$", words, re.IGNORECASE)
    if opens_range and any(span.first != span.last for span in mention.spans):
        return False
    return bool(_QUALIFIER_BEFORE.search(words))


def _may_be_ends(between: list[list[str]], mentions: list[Mention]) -> bool:
    """Whether a named row's two dates may be its first and last day, with others between them."""
    if len(mentions) != 2 or any(between[1]) or not re.search(r"\w", "".join(between[0] + between[2])):
        return False
    return any((span.last - span.first).days > 1 for span in joined(*mentions).spans)


def _ways_to_read(text: str, readings: list[Span]) -> str:
    ways = [
        f"{first} for {day_in_words(first)}" if first == last else f"{first} to {last}"
        for first, last in readings
        if first <= last
    ]
    return f"Write year-month-day: in place of {text}, {listed(ways, 'or')}."


def _too_many() -> InvalidSchedule:
    return InvalidSchedule(
        f"{_FIELD}: A calendar holds at most {MAX_DATES:,} dates. Check the years of any ranges, and use "
        "the other rules for days that repeat.",
        _FIELD,
    )
