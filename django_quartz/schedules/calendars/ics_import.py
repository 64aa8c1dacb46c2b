"""What an import of an iCalendar file tells its caller."""

from dataclasses import dataclass
from datetime import date
from typing import NamedTuple

from ..wording import counted, listed

_MOST_NAMED = 5


class LeftOut(NamedTuple):
    """An event, or some of its repeats."""

    event: str
    reason: str


@dataclass(frozen=True)
class IcsImport:
    dates: tuple[date, ...]
    #: Days of every year, as in `exclude_annual`.
    annual: tuple[str, ...]
    left_out: tuple[LeftOut, ...]

    @property
    def added(self) -> int:
        return len(self.dates) + len(self.annual)

    def __str__(self) -> str:
        days = [counted(len(self.dates), "day")] if self.dates else []
        days += [f"{counted(len(self.annual), 'day')} of every year"] if self.annual else []
        by_reason: dict[str, list[str]] = {}
        for event, reason in self.left_out:
            by_reason.setdefault(reason, []).append(event)
        sentences = [f"Added {listed(days)}." if days else "Added no days."]
        sentences += [f"Left out ({reason}): {_some(events)}." for reason, events in by_reason.items()]
        return " ".join(sentences)


def _some(events: list[str]) -> str:
    named = list(dict.fromkeys(events))[:_MOST_NAMED]
    more = len(events) - len(named)
    return listed([f"“{name}”" for name in named] + ([f"{more:,} more"] if more else []))
