"""In a settings file a mask would be taken for the value, so secrets are read from the environment."""

import re
from dataclasses import replace
from itertools import count
from typing import Any, NamedTuple

from django_quartz.contrib.convert.entries import Entry
from django_quartz.contrib.convert.findings import Notes
from django_quartz.jobs.secrets import Path, swap_secrets

#: Around a variable's name, within a text. No stored data can contain it.
EDGE = "\x00"


class JsonVariable(NamedTuple):
    """For a secret that isn't text."""

    name: str


def with_variables(entries: list[Entry], notes: Notes) -> list[Entry]:
    taken: set[str] = set()
    return [_with_variables(entry, taken, notes) for entry in entries]


def _with_variables(entry: Entry, taken: set[str], notes: Notes) -> Entry:
    def variable(path: Path, secret: Any) -> Any:
        keys = [step for step in path if isinstance(step, str)]
        wanted = "_".join(re.findall("[A-Z0-9]+", " ".join([entry.name, *keys]).upper()))
        wanted = wanted if wanted[:1].isalpha() else f"JOB_{wanted}"
        names = (f"{wanted}_{number}" if number > 1 else wanted for number in count(1))
        taken.add(name := next(name for name in names if name not in taken))
        is_text = isinstance(secret, str)
        notes.add(
            f"Job {entry.name!r}: the secret in {'.'.join(keys)!r} isn't printed. "
            f"Put it in the environment variable {name}{'' if is_text else ', as JSON'}."
        )
        return f"{EDGE}{name}{EDGE}" if is_text else JsonVariable(name)

    if "data" not in entry.fields:
        return entry
    return replace(entry, fields=entry.fields | {"data": swap_secrets(entry.fields["data"], variable)})
