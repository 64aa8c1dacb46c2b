import math
from collections import ChainMap
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any, TypeVar

from django_quartz.jobs.secrets import masked
from django_quartz.jobs.values import ABSENT, as_json

T = TypeVar("T")

_BOOLEANS = {
    **dict.fromkeys(["true", "yes", "on", "1"], True),
    **dict.fromkeys(["false", "no", "off", "0"], False),
}


class JobDataMap(MutableMapping[str, Any]):
    """A mapping of JSON values. The typed getters also convert text, as typed into a form."""

    def __init__(self, values: MutableMapping[str, Any] | None = None) -> None:
        self._values = {} if values is None else values

    def get_int(self, key: str, default: int = ABSENT) -> int:
        return self._converted(key, default, _to_int, "a whole number")

    def get_float(self, key: str, default: float = ABSENT) -> float:
        return self._converted(key, default, _to_float, "a number")

    def get_bool(self, key: str, default: bool = ABSENT) -> bool:
        return self._converted(key, default, to_bool, "a boolean")

    def get_str(self, key: str, default: str = ABSENT) -> str:
        return self._converted(key, default, _to_str, "text")

    def __getitem__(self, key: str) -> Any:
        return self._current(key)[key]

    def __setitem__(self, key: str, value: Any) -> None:
        as_json({key: value})  # Fail on the line that is at fault, not when the run ends.
        self._current(key)[key] = value

    def __delitem__(self, key: str) -> None:
        del self._current(key)[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._current())

    def __len__(self) -> int:
        return len(self._current())

    def __repr__(self) -> str:
        return f"JobDataMap({masked(dict(self))!r})"

    def _current(self, key: str | None = None) -> MutableMapping[str, Any]:
        """The values, to use this key, or any."""
        return self._values

    def _converted(self, key: str, default: T, convert: Callable[[Any], T], kind: str) -> T:
        if default is not ABSENT and self.get(key) is None:
            return default
        value = self[key]
        try:
            return convert(value)
        except (KeyError, TypeError, ValueError):
            raise ValueError(f"The value of {key!r} isn't {kind}.") from None


class MergedData(JobDataMap):
    """A live, read-only view of a job's and a trigger's data, in which the trigger wins."""

    def __init__(self, job_data: JobDataMap, trigger_data: JobDataMap) -> None:
        super().__init__(ChainMap(trigger_data, job_data))

    def __setitem__(self, key: str, value: Any) -> None:
        raise TypeError("context.data is read-only. Change context.job_data instead.")

    def __delitem__(self, key: str) -> None:
        self[key] = None


def to_bool(value: Any) -> bool:
    return _BOOLEANS[str(value).strip().lower()]


def _to_int(value: Any) -> int:
    if isinstance(value, float) and not value.is_integer():
        raise ValueError
    return int(value)


def _to_float(value: Any) -> float:
    if not math.isfinite(number := float(value)):
        raise ValueError
    return number


def _to_str(value: Any) -> str:
    if not isinstance(value, str | int | float):
        raise TypeError
    return str(value)
