"""The options of a job and the arguments of a trigger. Each has a line here, and a field on its model."""

from collections import namedtuple
from collections.abc import Callable, Iterable, Mapping
from datetime import datetime
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, ClassVar, Literal, NamedTuple, Self, TypedDict, get_args

from django_quartz.validation import check_choice, check_flag, check_number

if TYPE_CHECKING:
    from django_quartz.models import Calendar

Overlap = Literal["wait", "skip", "allow"]
_YEAR = 366 * 86400


class _Option(NamedTuple):
    default: object
    check: Callable[[str, Any], None]


class OptionArguments(TypedDict, total=False):
    """None leaves an option as the target's code has it."""

    overlap: Annotated[Overlap | None, _Option("wait", partial(check_choice, choices=get_args(Overlap)))]
    persist_data: Annotated[bool | None, _Option(True, check_flag)]
    recover: Annotated[bool | None, _Option(False, check_flag)]
    retries: Annotated[int | None, _Option(0, partial(check_number, low=0, high=10_000, whole=True))]
    retry_delay: Annotated[float | None, _Option(10, partial(check_number, low=0, high=_YEAR))]
    timeout: Annotated[float | None, _Option(None, partial(check_number, low=0.001, high=_YEAR))]
    process: Annotated[bool | None, _Option(False, check_flag)]
    keep_successes: Annotated[int | None, _Option(None, partial(check_number, low=1, high=10**6, whole=True))]
    alert_after: Annotated[int | None, _Option(1, partial(check_number, low=1, high=10**6, whole=True))]
    expect_every: Annotated[float | None, _Option(None, partial(check_number, low=0.001, high=10 * _YEAR))]


class TriggerArguments(TypedDict, total=False):
    """Their defaults and checks are the model's."""

    start_at: datetime | None
    end_at: datetime | None
    calendar: "Calendar | str | None"
    on_excluded: str
    misfire: str
    priority: int
    jitter: float


_OPTIONS: dict[str, _Option] = {
    name: get_args(hint)[1] for name, hint in OptionArguments.__annotations__.items()
}
OPTION_NAMES = tuple(_OPTIONS)
JOB_ARGUMENTS = ("group", "description", "data", *OPTION_NAMES)
TRIGGER_ARGUMENTS = tuple(TriggerArguments.__annotations__)
#: Those that a trigger stores as they are given. A calendar is looked up first.
TRIGGER_VALUES = tuple(name for name in TRIGGER_ARGUMENTS if name != "calendar")


class OptionAttributes:
    """Only for type checkers, which can't derive attributes from keywords. An option works without it."""

    overlap: ClassVar[Overlap]
    persist_data: ClassVar[bool]
    recover: ClassVar[bool]
    retries: ClassVar[int]
    retry_delay: ClassVar[float]
    timeout: ClassVar[float | None]
    keep_successes: ClassVar[int | None]
    alert_after: ClassVar[int]
    expect_every: ClassVar[float | None]
    process: Any  # A flag, unless a job class has another use for the name.


_Values: Any = namedtuple("_Values", OPTION_NAMES, defaults=[option.default for option in _OPTIONS.values()])  # type: ignore[misc]


class JobOptions(OptionAttributes, _Values):
    """A value for each option."""

    def overridden_by(self, values: Mapping[str, Any]) -> Self:
        """These options with each of `values` that isn't left blank."""
        given = _given_options(values)
        return self._replace(**given) if given else self


def check_options(values: Mapping[str, Any]) -> None:
    for name, value in _given_options(values).items():
        _OPTIONS[name].check(name, value)


def pick(arguments: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: arguments[name] for name in names if name in arguments}


def _given_options(values: Mapping[str, Any]) -> dict[str, Any]:
    return {name: values[name] for name in OPTION_NAMES if values.get(name) not in (None, "")}
