from collections.abc import Callable, Mapping
from typing import Any, Literal, NamedTuple, TypedDict, get_args

from django_quartz.validation import check_choice, check_flag, check_number

Overlap = Literal["wait", "skip", "allow"]
_YEAR = 366 * 86400


class JobOptions(NamedTuple):
    overlap: Overlap = "wait"
    persist_data: bool = True
    recover: bool = False
    retries: int = 0
    retry_delay: float = 10
    timeout: float | None = None

    def overridden_by(self, values: Mapping[str, Any]) -> "JobOptions":
        """These options with each of `values` that isn't left blank."""
        given = given_options(values)
        return self._replace(**given) if given else self


class OptionArguments(TypedDict, total=False):
    overlap: Overlap | None
    persist_data: bool | None
    recover: bool | None
    retries: int | None
    retry_delay: float | None
    timeout: float | None


OPTION_NAMES = JobOptions._fields

_CHECKS: dict[str, Callable[[str, Any], None]] = {
    "overlap": lambda name, value: check_choice(name, value, get_args(Overlap)),
    "persist_data": check_flag,
    "recover": check_flag,
    "retries": lambda name, value: check_number(name, value, 0, 10_000, whole=True),
    "retry_delay": lambda name, value: check_number(name, value, 0, _YEAR),
    "timeout": lambda name, value: check_number(name, value, 0.001, _YEAR),
}


def given_options(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: value for name in OPTION_NAMES if (value := values.get(name)) is not None and value != ""}


def check_options(values: Mapping[str, Any]) -> None:
    for name, value in given_options(values).items():
        _CHECKS[name](name, value)
