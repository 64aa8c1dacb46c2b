"""Loads the conformance data: see README.md."""

import json
from datetime import datetime
from pathlib import Path

from django_quartz.schedules import CalendarRules, Timeline, schedule_from_json

_INSTANTS = ("after", "start_at", "end_at", "next_fire_time", "now")
_LISTS_OF_INSTANTS = ("next", "fires")


def load(name):
    """The cases of one file, such as "triggers", with their instants as datetimes and their `line` number."""
    lines = (Path(__file__).parent / f"{name}.jsonl").read_text(encoding="utf-8").splitlines()
    cases = [{"line": number, **json.loads(line)} for number, line in enumerate(lines, start=1)]
    for case in cases:
        case.update({key: datetime.fromisoformat(case[key]) for key in _INSTANTS if case.get(key)})
        case.update(
            {key: [*map(datetime.fromisoformat, case[key])] for key in _LISTS_OF_INSTANTS if key in case}
        )
    return cases


def calendar_rules(fields):
    return fields and CalendarRules(**{**fields, "base": calendar_rules(fields["base"])})


def timeline_of(case):
    return Timeline(
        schedule=schedule_from_json(case["schedule"]),
        start_at=case["start_at"],
        end_at=case["end_at"],
        calendar=calendar_rules(case["calendar"]),
    )
