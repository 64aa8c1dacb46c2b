"""Closing days as they are pasted: a list, or rows of a spreadsheet with their headings and names.

Only known headings, other columns and a date's name are passed over. All else is read or named in the error.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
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
_FAULTS = {
    "unreadable": ("{} is not a date", "{} are not dates", "Write year-month-day, as in 2027-12-25."),
    "words": (
        "{} is not a date alone",
        "{} are not dates alone",
        "Remove the words, or write a range as 2027-12-24 to 2027-12-31.",
    ),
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

# A line is a heading only by these words. Any other may be the name of a day whose date is missing.
_FIRST = re.compile(r"(?:from|start|begin|first|von|ab|anfang|beginn)(?: ?(?:date|day|datum))?")
_LAST = re.compile(r"(?:to|until|end|last|bis|ende)(?: ?(?:date|day|datum))?")
_DATE = re.compile(r"(?:\w+ )?dates?|day|datum|tag")
_TITLE = re.compile(
    r"(?:(?:closing|closed|public|bank) )?(?:holidays|days)|holiday|closed|feiertage?|schließtage?"
)

#: Words that make the date next to them more or less than that day.
_UNTIL = "to|until|till|through|thru|onwards?|bis"
_QUALIFIES_NEXT = re.compile(
    rf"(?:\b(?:{_UNTIL}|from|since|after|before|except|not|vo[nm]|ab|außer)|^(?:dt)?(?:start|end))\W*$",
    re.IGNORECASE,
)
_QUALIFIES_LAST = re.compile(rf"\W*(?:{_UNTIL})\b|{TO}$|\s*\+", re.IGNORECASE)
_OPENS_RANGE = re.compile(r"\b(?:from|vo[nm]) $", re.IGNORECASE)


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
        # Several lines of one shape are a table, even if only commas part its columns.
        shapes = Counter(len(mentions) for line, mentions in rows if _CELLS.search(line))
        last_dated = max((number for number, (_, mentions) in enumerate(rows) if mentions), default=0)
        headings: list[str] = []
        for number, (line, mentions) in enumerate(rows):
            if mentions:
                is_table = len(headings) > 1 or "\t" in line or "|" in line or shapes[len(mentions)] > 1
                self._add_row(line, mentions, headings, is_table=is_table)
            elif number < last_dated and (found := _headings(line)):
                headings = found
            else:
                self._refuse("serial" if _SERIAL.search(line) else "unreadable", line)

    def _add_row(self, line: str, mentions: list[Mention], headings: list[str], *, is_table: bool) -> None:
        between = _between(line, mentions)
        has_headings = len(headings) > 1
        # In a list, each item must be a date.
        for cell in _other_cells(between):
            is_passed = not _PART_OF_DATE.search(cell) if has_headings else is_table and _is_name(cell)
            if not is_passed:
                self._refuse("unreadable", cell)
        has_words = any(re.search(r"\w", text) for text in between)
        has_word_for_end = _name_a_range(headings) and len(_other_cells(between)) > len(headings) - 2
        if len(mentions) == 2 and _name_a_range(headings):
            mentions = [joined(*mentions)]
        elif len(mentions) > 1 and (has_headings or has_words or (is_table and _may_be_ends(mentions))):
            self._refuse("columns", line)
            return
        if has_word_for_end or not _stands_alone(between[0], mentions[0], between[-1]):
            self._refuse("words", line)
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


def _headings(line: str) -> list[str]:
    """Its cells, if it heads a column of dates or is the title of a list."""
    plain = re.sub(rf"\([^()]*\)|{_YEAR}|:", "", line).replace("_", " ").lower()
    cells = [cell for cell in _cells(plain) if cell]
    is_title = len(cells) == 1 and _TITLE.fullmatch(cells[0])
    has_dates = any(map(_DATE.fullmatch, cells)) or _name_a_range(cells)
    return cells if (is_title or has_dates) and not re.search(r"\d", plain) else []


def _name_a_range(headings: list[str]) -> bool:
    return any(map(_FIRST.fullmatch, headings)) and any(map(_LAST.fullmatch, headings))


def _cells(text: str) -> list[str]:
    return [cell.strip(_PADDING) for cell in _CELLS.split(text)]


def _between(line: str, mentions: list[Mention]) -> list[str]:
    """The text before the first date, between each two, and after the last."""
    starts = [0, *(mention.end for mention in mentions)]
    ends = [*(mention.start for mention in mentions), len(line)]
    return [line[start:end] for start, end in zip(starts, ends, strict=True)]


def _other_cells(between: list[str]) -> list[str]:
    """Those that have something in them, but no date."""
    first, *middle, last = map(_cells, between)
    cells = [*first[:-1], *(cell for cells in middle for cell in cells[1:-1]), *last[1:]]
    return [cell for cell in cells if re.search(r"\w", cell)]


def _is_name(text: str) -> bool:
    if re.search(rf"{MONTH} {_YEAR}", text, re.IGNORECASE):
        return False
    return bool(re.search(r"[^\W\d]", text)) and not re.search(r"\d", _NUMBER_IN_NAME.sub("", text))


def _stands_alone(before: str, mention: Mention, after: str) -> bool:
    """Whether the words in a date's own cell only name it. A name meets it with a capital or a colon."""
    if any(span.first != span.last for span in mention.spans):
        before = _OPENS_RANGE.sub("", before)
        labels = _cells(before)[-1:]
    else:  # The column before it may say that it is only one end of a range.
        labels = [cell for cell in _cells(before) if cell][-1:]
    left, right = _cells(before)[-1], _cells(after)[0]
    if any(map(_QUALIFIES_NEXT.search, labels)) or _QUALIFIES_LAST.match(right):
        return False
    if not all(_is_name(side) for side in (left, right) if re.search(r"\w", side)):
        return False
    touching = _words(right)[:1] + ([] if left.endswith((":", "-")) else _words(left)[-1:])
    return all(word[0].isupper() for word in touching)


def _words(name: str) -> list[str]:
    return re.findall(r"\w[\w']*", _NUMBER_IN_NAME.sub("", name))


def _may_be_ends(mentions: list[Mention]) -> bool:
    """Whether they are two, and it matters if they are a range."""
    spans = joined(*mentions).spans if len(mentions) == 2 else []
    return any((span.last - span.first).days not in (0, 1) for span in spans)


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
