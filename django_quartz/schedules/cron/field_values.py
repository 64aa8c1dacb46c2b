"""The values, ranges and steps that all of cron's fields share."""

import re
from dataclasses import dataclass

from ..invalid import InvalidSchedule, shown
from ..wording import MONTH_CODES, WEEKDAY_CODES

_ITEM = re.compile(r"(?:\*?|(?P<first>[0-9]+|[A-Z]{3})(?:-(?P<last>[0-9]+|[A-Z]{3}))?)(?:/(?P<step>[0-9]+))?")
_MISPLACED = {
    r"\?": "? belongs alone in day-of-month or day-of-week.",
    r"[0-9]*L(-[0-9]+)?": "L stands alone or as L-3 in day-of-month, and after one weekday in day-of-week.",
    r"[-/0-9L]*W": "W follows a single day in day-of-month, as in 15W or LW.",
    r".*#.*": "# follows a single weekday in day-of-week, as in FRI#3.",
    r"[-/0-9]*C": "C follows a single day in day-of-month or day-of-week, as in 5C.",
    r"H(\(.*\))?(/[0-9]+)?": "H is Jenkins's way to have a value picked. Pick one yourself.",
    r"[0-9]*~[0-9]*(/[0-9]+)?": "~ is how some crontabs ask for a random value. Pick one yourself.",
}


class BadItem(InvalidSchedule):
    def __init__(self, field_name: str, item: str, fix: str) -> None:
        super().__init__(f"The {field_name} field can't be {shown(item)}. {fix}", "expression")
        self.field_name, self.item, self.fix = field_name, item, fix

    def __reduce__(self) -> tuple[type, tuple[str, str, str]]:
        return BadItem, (self.field_name, self.item, self.fix)


@dataclass(frozen=True)
class Field:
    name: str
    low: int
    high: int
    names: tuple[str, ...] = ()  # From `low` on.
    wraps: bool = True

    def error(self, text: str, fix: str) -> InvalidSchedule:
        return BadItem(self.name, text, fix)

    def unreadable(self, item: str) -> InvalidSchedule:
        if not item:
            return InvalidSchedule(
                f"The {self.name} field has a comma with no value beside it.", "expression"
            )
        hints = (f"{hint} " for pattern, hint in _MISPLACED.items() if re.fullmatch(pattern, item))
        names = f" or {self.names[0]} to {self.names[-1]}" if self.names else ""
        return self.error(
            item,
            f"{next(hints, '')}Use {self.low} to {self.high}{names}, *, "
            "a list (a,b), a range (a-b) or a step (*/n).",
        )

    def value(self, text: str, item: str) -> int:
        """One number or name, which is part of `item`."""
        if text in self.names:
            return self.low + self.names.index(text)
        if text.isascii() and text.isdigit() and self.low <= int(text) <= self.high:
            return int(text)
        raise self.unreadable(item)

    def values(self, text: str) -> tuple[int, ...]:
        return tuple(sorted({value for item in text.split(",") for value in self.expand(item)}))

    def expand(self, item: str) -> list[int]:
        match = _ITEM.fullmatch(item)
        if not item or not match:
            raise self.unreadable(item)
        first = self.value(match["first"], item) if match["first"] else self.low
        if match["last"]:
            last = self.value(match["last"], item)
        else:
            last = first if match["first"] and not match["step"] else self.high
        size = self.high - self.low + 1
        step, longest = int(match["step"] or 1), min(self.high, size)
        if not 1 <= step <= longest:
            raise self.error(
                item,
                f"A step here is from 1 to {longest}. For other intervals, use Every, the interval schedule.",
            )
        if last < first and not self.wraps:
            raise self.error(item, "Put the earlier one first.")
        distances = range(0, (last - first) % size + 1, step)
        return [self.low + (first - self.low + distance) % size for distance in distances]


SECONDS = Field("second", 0, 59)
MINUTES = Field("minute", 0, 59)
HOURS = Field("hour", 0, 23)
MONTHDAYS = Field("day-of-month", 1, 31)
MONTHS = Field("month", 1, 12, MONTH_CODES)
QUARTZ_WEEKDAYS = Field("day-of-week", 1, 7, ("SUN", *WEEKDAY_CODES[:6]))
UNIX_WEEKDAYS = Field("day-of-week", 0, 7, QUARTZ_WEEKDAYS.names)
YEARS = Field("year", 1970, 2199, wraps=False)
