from abc import ABC, abstractmethod
from collections.abc import Hashable
from datetime import datetime, tzinfo
from typing import Any, NoReturn
from zoneinfo import ZoneInfo

from django.utils import timezone

from .search.series import Part
from .zones import resolve_zone_name, zone_in_words


class Schedule(ABC):
    """When a trigger fires. Schedules are immutable, and equal when they fire at the same times."""

    tz: str | None = None

    @property
    def zone(self) -> ZoneInfo:
        return ZoneInfo(self._zone_name)

    @property
    def shown_zone(self) -> tzinfo:
        """Its zone, or the reader's if it neither has nor needs one."""
        return self.zone if self.tz or self.keeps_wall_time else timezone.get_current_timezone()

    @property
    def keeps_wall_time(self) -> bool:
        """Whether its fires depend on its zone. If not, the zone is only what it is shown and edited in."""
        return True

    @property
    def counts_from_start(self) -> bool:
        """Whether its times depend on the trigger's start."""
        return False

    @property
    def is_counted(self) -> bool:
        """Whether it has a number of fires, counted from the trigger's start."""
        return False

    @property
    def follows_calendar(self) -> bool:
        """Whether a calendar chooses its days, whatever `on_excluded` says."""
        return False

    def period_of(self, nominal: datetime) -> tuple[datetime, datetime] | None:
        """The first and last instant of that time's period, if it has one fire for each period."""
        return None

    def same_as(self, other: object) -> bool:
        """Whether they are equal, and are also shown in the same zone."""
        return isinstance(other, Schedule) and self == other and (self.keeps_wall_time or self.tz == other.tz)

    def deconstruct(self) -> tuple[str, list[Any], dict[str, Any]]:
        """For a migration, as a field's default. One without a zone still follows `TIME_ZONE`."""
        data = {key: value for key, value in self.to_json().items() if key != "tz" or self.tz}
        return "django_quartz.schedules.schedule_from_json", [data], {}

    @abstractmethod
    def describe(self) -> str:
        """The schedule in plain English."""

    @abstractmethod
    def to_json(self) -> dict[str, Any]:
        """What `schedule_from_json` reads. A later `TIME_ZONE` changes none of its fires."""

    @abstractmethod
    def parts(self, start: int) -> tuple[Part, ...]:
        """The nominal times of a trigger that starts at `start`, for `Timeline`."""

    @abstractmethod
    def _meaning(self) -> Hashable: ...

    @property
    def _zone_name(self) -> str:
        return resolve_zone_name(self.tz)

    @property
    def _zone_in_words(self) -> str:
        return zone_in_words(self._zone_name)

    @property
    def _kept_zone(self) -> dict[str, str]:
        return {"tz": self._zone_name} if self.tz or self.keeps_wall_time else {}

    def _keep(self, **attributes: object) -> None:
        vars(self).update(attributes)

    def _call(self, *arguments: object, **keywords: object) -> str:
        named = [f"{name}={value!r}" for name, value in keywords.items() if value is not None]
        return f"{type(self).__name__}({', '.join([*map(repr, arguments), *named])})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Schedule):
            return NotImplemented
        return type(self) is type(other) and self._meaning() == other._meaning()

    def __hash__(self) -> int:
        return hash(self._meaning())

    def __str__(self) -> str:
        return self.describe()

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError("A schedule can't be changed. Make a new one.")

    def __delattr__(self, name: str) -> NoReturn:
        raise AttributeError("A schedule can't be changed. Make a new one.")
