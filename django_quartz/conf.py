"""The QUARTZ setting."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from ipaddress import IPv4Address
from typing import Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured, ValidationError

from django_quartz.validation import check_group, check_keys, check_number, explain, invalid


@dataclass(frozen=True, kw_only=True)
class Config:
    threads: int = 10
    poll_interval: float = 0.5
    misfire_threshold: float = 60
    node_timeout: float = 30
    kill_after: float = 10
    max_refires: int = 100
    history_days: float = 30
    group_limits: Mapping[str, int] = field(default_factory=dict)
    multicast_address: str | None = None
    listeners: Sequence[Any] = ()
    plugins: Mapping[str, Mapping[str, Any]] = field(default_factory=dict)
    calendars: Mapping[str, Any] = field(default_factory=dict)
    jobs: Mapping[str, Any] = field(default_factory=dict)

    @property
    def history(self) -> timedelta:
        return timedelta(days=self.history_days)


def load_config(defaults: Mapping[str, Any] | None = None, /, **overrides: Any) -> Config:
    """The settings, overridden by keywords of the same names in lower case."""
    given = {name.upper(): value for name, value in overrides.items()}
    if problems := [*setting_problems(), *_problems(given)]:
        raise ImproperlyConfigured(" ".join(problems))
    values = {**(defaults or {}), **getattr(settings, "QUARTZ", {}), **given}
    return Config(**{name.lower(): value for name, value in values.items()})


def setting_problems() -> Iterator[str]:
    if not settings.USE_TZ:
        yield "django_quartz needs aware datetimes. Set USE_TZ = True."
    values = getattr(settings, "QUARTZ", {})
    if isinstance(values, Mapping):
        yield from _problems(values)
    else:
        yield f"The QUARTZ setting must be a dict, not {type(values).__name__}."


def multicast_endpoint(address: str) -> tuple[str, int]:
    group, _, port = address.strip().partition(":")
    if not IPv4Address(group).is_multicast or not 0 < int(port) < 65536:
        raise ValueError(address)
    return group, int(port)


def _problems(values: Mapping[str, Any]) -> Iterator[str]:
    for name, value in values.items():
        try:
            check_keys([name], _CHECKS, "setting")
            _CHECKS[name](name, value)
        except ValidationError as error:
            yield f"In QUARTZ: {explain(error)}"


def _check_multicast(name: str, value: object) -> None:
    try:
        if value is not None:
            multicast_endpoint(str(value))
    except ValueError:
        raise invalid(
            name, f'Must be an IPv4 multicast group and a port, such as "239.255.42.1:4567", not {value!r}.'
        ) from None


def _check_list(name: str, value: object) -> None:
    if not isinstance(value, list | tuple):
        raise invalid(name, f"Must be a list, not {type(value).__name__}.")


def _check_dict(name: str, value: object) -> None:
    if not isinstance(value, Mapping):
        raise invalid(name, f"Must be a dict keyed by name, not {type(value).__name__}.")


def _check_limits(name: str, value: Any) -> None:
    if not isinstance(value, Mapping):
        raise invalid(name, f'Must be a dict such as {{"partner": 3}}, not {type(value).__name__}.')
    for group, limit in value.items():
        check_group(f"A group in {name}", group)
        check_number(f"{name}[{group!r}]", limit, 1, 10**6, whole=True)


_CHECKS: dict[str, Callable[[str, Any], None]] = {
    "THREADS": lambda name, value: check_number(name, value, 1, 1000, whole=True),
    "POLL_INTERVAL": lambda name, value: check_number(name, value, 0.001, 3600),
    "MISFIRE_THRESHOLD": lambda name, value: check_number(name, value, 0.01, 10**9),
    "NODE_TIMEOUT": lambda name, value: check_number(name, value, 0.1, 86400),
    "KILL_AFTER": lambda name, value: check_number(name, value, 0, 10**9),
    "MAX_REFIRES": lambda name, value: check_number(name, value, 0, 10**6, whole=True),
    "HISTORY_DAYS": lambda name, value: check_number(name, value, 0.00001, 36500),
    "GROUP_LIMITS": _check_limits,
    "MULTICAST_ADDRESS": _check_multicast,
    "LISTENERS": _check_list,
    "PLUGINS": _check_dict,
    "CALENDARS": _check_dict,
    "JOBS": _check_dict,
}
