"""The part of a run's data that its row keeps: the small values, without their secrets."""

import json
from typing import Any, NamedTuple

from django_quartz.jobs.secrets import masked, may_hold_secrets

MAX_BYTES = 4096
#: Of those, what is set aside to name the values that are left out, and the other notes on them.
_NAMES_BYTES, _NOTES_BYTES = 600, 160
_LONGEST_NAME = 40


class Excerpt(NamedTuple):
    job_data: dict[str, Any]
    trigger_data: dict[str, Any]
    #: Under "job" and "trigger", keys whose values are left out. Under "more", how many aren't even named.
    omissions: dict[str, Any] | None = None


def size_of(value: Any) -> int:
    """In JSON's longest spelling, so that it holds however a database or a reader writes it."""
    return len(json.dumps(value))


def is_plain(text: str) -> bool:
    """A quick look at data as JSON. If it says yes, all of it is kept as it is."""
    return text == "{}" or (len(text) < MAX_BYTES // 4 and text.isascii() and not may_hold_secrets(text))


def excerpt(job_data: dict[str, Any], trigger_data: dict[str, Any]) -> Excerpt:
    maps = {"job": _masked_if_small(job_data), "trigger": _masked_if_small(trigger_data)}
    sizes = [(size_of({key: value}), owner, key) for owner in maps for key, value in maps[owner].items()]
    if sum(size for size, _, _ in sizes) <= MAX_BYTES:
        return Excerpt(maps["job"], maps["trigger"])

    room, left_out = MAX_BYTES - _NAMES_BYTES - _NOTES_BYTES, []
    for size, owner, key in sorted(sizes):
        room -= size
        if room < 0:
            del maps[owner][key]
            left_out.append((owner, key))
    return Excerpt(maps["job"], maps["trigger"], _name(left_out[::-1]))


def _masked_if_small(data: dict[str, Any]) -> dict[str, Any]:
    """Searching a value that will be left out anyway would hold up the dispatcher."""
    small = {key: value for key, value in data.items() if size_of(value) <= MAX_BYTES}
    return {**data, **masked(small)}


def _name(left_out: list[tuple[str, str]]) -> dict[str, Any]:
    names: dict[str, list[str]] = {"job": [], "trigger": []}
    room, named = _NAMES_BYTES, 0
    for owner, key in left_out:
        name = key if len(key) <= _LONGEST_NAME else f"{key[: _LONGEST_NAME - 1]}…"
        room -= size_of(name) + len(", ")
        if room < 0:
            break
        names[owner].append(name)
        named += 1
    return {"job": sorted(names["job"]), "trigger": sorted(names["trigger"]), "more": len(left_out) - named}
