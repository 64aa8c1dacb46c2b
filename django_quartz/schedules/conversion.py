import json
from collections.abc import Callable, Mapping
from datetime import datetime
from functools import lru_cache
from inspect import signature
from typing import Any

from .after import After
from .at import At
from .business_day import BusinessDay
from .cron_schedule import Cron
from .daily_window import DailyWindow
from .every import Every
from .invalid import InvalidSchedule, shown
from .recurrence_schedule import Recurrence
from .schedule import Schedule


def _at(instant: Any, tz: Any = None) -> At:
    try:
        moment = datetime.fromisoformat(instant)
    except (TypeError, ValueError):
        raise InvalidSchedule(
            f"instant must be a time such as '2027-03-28T09:00:00Z', not {shown(instant)}.", "instant"
        ) from None
    return At(moment, tz)


def _after(job_keys: Any, on: Any = "succeeded") -> After:
    if not isinstance(job_keys, list):
        raise InvalidSchedule(f"job_keys must be a list, not {shown(job_keys)}.", "job_keys")
    return After(*job_keys, on=on)


_TYPES: dict[str, Callable[..., Schedule]] = {
    "Cron": Cron,
    "Every": Every,
    "DailyWindow": DailyWindow,
    "BusinessDay": BusinessDay,
    "Recurrence": Recurrence,
    "At": _at,
    "After": _after,
}
_PARAMETERS = {name: signature(build).parameters for name, build in _TYPES.items()}
_REQUIRED = {
    name: [key for key, parameter in parameters.items() if parameter.default is parameter.empty]
    for name, parameters in _PARAMETERS.items()
}


def schedule_from_json(data: Mapping[str, Any]) -> Schedule:
    """The reverse of `Schedule.to_json`."""
    kind = data.get("type") if isinstance(data, Mapping) else None
    if not isinstance(kind, str) or kind not in _TYPES:
        raise InvalidSchedule(f"A schedule needs a type, one of {', '.join(_TYPES)}: {shown(data)}.", "type")
    arguments = {key: value for key, value in data.items() if key != "type"}
    for key in arguments:
        if key not in _PARAMETERS[kind]:
            raise InvalidSchedule(f"{kind} takes {', '.join(_PARAMETERS[kind])}, but not {shown(key)}.")
    for key in _REQUIRED[kind]:
        if key not in arguments:
            raise InvalidSchedule(f"{kind} needs {key}.", key)
    return _TYPES[kind](**arguments)


def schedule_to_text(schedule: Schedule) -> str:
    """The schedule as it is stored."""
    return json.dumps(schedule.to_json(), sort_keys=True)


@lru_cache(maxsize=4096)
def schedule_from_text(text: str) -> Schedule:
    return schedule_from_json(json.loads(text))


def as_schedule(when: Schedule | str | datetime) -> Schedule:
    """A `when` argument as a schedule: text is a `Cron`, and a datetime is an `At`."""
    if isinstance(when, Schedule):
        return when
    if isinstance(when, str):
        return Cron(when)
    if isinstance(when, datetime):
        return At(when)
    raise InvalidSchedule(
        "when must be a cron expression, an aware datetime or a schedule such as Every(minutes=5), "
        f"not {shown(when)}.",
        "when",
    )
