from collections.abc import Hashable
from typing import Any
from zoneinfo import ZoneInfo

from .recurrence.english import describe_rule
from .recurrence.reading import read_rule
from .recurrence.rule import Rule
from .recurrence.rule_series import series_of
from .schedule import Schedule
from .search.clocks import clock_of
from .search.series import Part
from .wording import capitalised
from .zones import read_zone_name


class Recurrence(Schedule):
    """An iCalendar rule. Without a `DTSTART` line, it counts from the trigger's start."""

    rule: str
    _parsed: Rule

    def __init__(self, rule: str, tz: str | ZoneInfo | None = None) -> None:
        read = read_rule(rule, read_zone_name(tz))
        self._keep(rule=str(read.rule), tz=read.tz, _parsed=read.rule)

    @property
    def counts_from_start(self) -> bool:
        return self._parsed.start is None

    @property
    def is_counted(self) -> bool:
        return self.counts_from_start and self._parsed.count is not None

    def describe(self) -> str:
        return f"{capitalised(describe_rule(self._parsed, self.zone))} ({self._zone_in_words})"

    def to_json(self) -> dict[str, Any]:
        return {"type": "Recurrence", "rule": self.rule, "tz": self._zone_name}

    def parts(self, start: int) -> tuple[Part, ...]:
        return (Part(series_of(self._parsed, clock_of(self._zone_name), start)),)

    def _meaning(self) -> Hashable:
        return self.rule, self._zone_name

    def __repr__(self) -> str:
        return self._call(self.rule, tz=self.tz)
