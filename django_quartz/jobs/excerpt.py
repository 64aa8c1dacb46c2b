"""The part of a run's data that its row keeps: the small values, without their secrets."""

import json
from functools import lru_cache
from typing import Any, NamedTuple

from django_quartz.jobs.secrets import masked, may_hold_secrets
from django_quartz.jobs.values import as_map

MAX_BYTES = 4096
#: Of those, what is set aside to name the values that are left out, and the other notes on them.
_NAMES_BYTES, _NOTES_BYTES = 600, 160
_LONGEST_NAME = 40
#: For the key of a copy, which a trigger's data may need even if nothing is left out.
_KEY_BYTES = 80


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


def excerpt(job_text: str, trigger_text: str) -> Excerpt:
    """From the two maps as JSON. Callers may share what it returns, so they mustn't change it."""
    if len(job_text) + len(trigger_text) <= 2 * MAX_BYTES:
        whole = Excerpt(_masked_map(job_text), _masked_map(trigger_text))
        size = _room_for("job", whole.job_data) + _room_for("trigger", whole.trigger_data)
        if size + (_KEY_BYTES if whole.trigger_data else 0) <= MAX_BYTES:
            return whole
    return _smallest_values(job_text, trigger_text)


def read_map(text: str) -> dict[str, Any]:
    """Data that isn't a map fails its run, which the history shows. It mustn't fail the claim."""
    return {} if text == "{}" else as_map(json.loads(text))


def _room_for(owner: str, data: dict[str, Any]) -> int:
    """A row has the trigger's values twice: in `data` and in `trigger_data`."""
    return size_of(data) * (2 if owner == "trigger" else 1)


def _masked_map(text: str) -> dict[str, Any]:
    return masked(read_map(text)) if may_hold_secrets(text) else read_map(text)


@lru_cache(maxsize=8)  # It holds up the dispatcher, and a frequent job's data is mostly the same.
def _smallest_values(job_text: str, trigger_text: str) -> Excerpt:
    given = {"job": read_map(job_text), "trigger": read_map(trigger_text)}
    entries = sorted(
        (_room_for(owner, {key: value}), owner, key) for owner in given for key, value in given[owner].items()
    )
    budget = MAX_BYTES - _NAMES_BYTES - _NOTES_BYTES

    # Only what may fit is searched for secrets. Their masks change the sizes.
    small: dict[str, dict[str, Any]] = {"job": {}, "trigger": {}}
    room = budget
    for size, owner, key in entries:
        room -= size
        if room < 0:
            break
        small[owner][key] = given[owner][key]
    kept = {owner: masked(data) for owner, data in small.items()}

    room, left_out = budget, []
    for _, owner, key in entries:
        room -= _room_for(owner, {key: kept[owner][key]}) if key in kept[owner] else MAX_BYTES
        if room < 0:
            kept[owner].pop(key, None)
            left_out.append((owner, key))
    return Excerpt(kept["job"], kept["trigger"], _name(left_out[::-1]))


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
