from collections.abc import Hashable
from typing import Any

from .invalid import InvalidSchedule, shown
from .schedule import Schedule
from .search.series import Part
from .wording import listed

MAX_KEYS = 100
_MAX_KEY_LENGTH = 301
OUTCOMES = ("succeeded", "failed")


class After(Schedule):
    """A fire when other jobs have all succeeded for one scheduled time, or when any has failed for good."""

    job_keys: tuple[str, ...]
    on: str

    def __init__(self, *job_keys: str, on: str = "succeeded") -> None:
        if not 1 <= len(job_keys) <= MAX_KEYS:
            raise InvalidSchedule(
                f"job_keys: Name from 1 to {MAX_KEYS} jobs to follow.",
                "job_keys",
                in_code='For example, After("etl.extract").',
            )
        if on not in OUTCOMES:
            raise InvalidSchedule(f"on must be 'succeeded' or 'failed', not {shown(on)}.", "on")
        self._keep(job_keys=tuple(dict.fromkeys(map(_read_key, job_keys))), on=str(on))

    @property
    def keeps_wall_time(self) -> bool:
        return False

    def describe(self) -> str:
        if self.on == "failed":
            return f"After {listed(self.job_keys, 'or')} has failed"
        return f"After {listed(self.job_keys)} {'has' if len(self.job_keys) == 1 else 'have'} succeeded"

    def to_json(self) -> dict[str, Any]:
        return {"type": "After", "job_keys": list(self.job_keys), "on": self.on}

    def parts(self, start: int) -> tuple[Part, ...]:
        return ()

    def _meaning(self) -> Hashable:
        return frozenset(self.job_keys), self.on

    def __repr__(self) -> str:
        return self._call(*self.job_keys, on=None if self.on == "succeeded" else self.on)


def _read_key(key: object) -> str:
    if isinstance(key, str) and 0 < len(key.strip()) <= _MAX_KEY_LENGTH and "\0" not in key:
        return key.strip()
    raise InvalidSchedule(
        f"job_keys: A job's key is its group and name, such as 'etl.extract', not {shown(key)}.",
        "job_keys",
        in_code="Give each key as an argument of its own.",
    )
