"""What edits do to triggers' next fires, noted as they are written. A rollback makes that a forecast."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from datetime import datetime, timedelta
from enum import StrEnum, auto
from typing import TYPE_CHECKING, NamedTuple

from django_quartz.schedules import Schedule

if TYPE_CHECKING:
    from django_quartz.models.trigger import Trigger
    from django_quartz.models.trigger_queryset import TriggerQuerySet


class Fate(StrEnum):
    RUNS = auto()
    ENDS = auto()
    RUNS_ON_RESUME = auto()
    COUNTS_WHILE_PAUSED = auto()
    COUNTS_FROM_RESUME = auto()
    REVIVES = auto()
    MOVES = auto()


class Effect(NamedTuple):
    fate: Fate
    #: None for a new trigger.
    trigger_id: int | None
    key: str
    schedule: Schedule
    old_time: datetime | None
    new_time: datetime | None


class _Before(NamedTuple):
    time: datetime | None = None
    is_held: bool = False
    #: The schedule and the start, which together say how an interval is counted.
    counting: tuple[Schedule, datetime] | None = None


class Forecast:
    """With a `limit`, an edit of a calendar may stop short. Then it isn't whole, and must be rolled back."""

    def __init__(self, limit: int | None = None) -> None:
        self.limit = limit
        self.is_whole = True
        self._before: dict[int, _Before] = {}
        self._of_stored: dict[int, Effect | None] = {}
        self._of_new: list[Effect | None] = []

    @property
    def effects(self) -> list[Effect]:
        return [effect for effect in (*self._of_new, *self._of_stored.values()) if effect]

    @contextmanager
    def watching(self) -> Iterator[None]:
        token = _watching.set(self)
        try:
            yield
        finally:
            _watching.reset(token)

    def within_limit(self, triggers: "TriggerQuerySet") -> "TriggerQuerySet":
        if self.limit is None:
            return triggers
        room = max(self.limit - len(self._before), 0)
        ids = triggers[: room + 1].ids()
        if len(ids) <= room:
            return triggers
        self.is_whole = False
        return triggers.filter(pk__in=ids[:room])

    def note(self, trigger: "Trigger", now: datetime) -> None:
        if trigger._state.adding:
            self._of_new.append(_effect(_Before(), trigger, now))
            return
        loaded = trigger.as_loaded
        counting = loaded("schedule"), loaded("start_at")
        before = _Before(loaded("next_fire_time"), loaded("paused_since") is not None, counting)
        # One page may write a trigger twice: for its job's pause, and for its own edits.
        before = self._before.setdefault(trigger.pk, before)
        self._of_stored[trigger.pk] = _effect(before, trigger, now)


_watching: ContextVar[Forecast | None] = ContextVar("quartz_forecast", default=None)


def within_forecast(triggers: "TriggerQuerySet") -> "TriggerQuerySet":
    """These triggers, or as many as the forecast that is being made has room for."""
    forecast = _watching.get()
    return forecast.within_limit(triggers) if forecast else triggers


def note_effect(trigger: "Trigger", now: datetime) -> None:
    """Call it before a changed trigger is written."""
    if forecast := _watching.get():
        forecast.note(trigger, now)


def is_at_once(time: datetime, now: datetime) -> bool:
    """A rule that starts now has its first fire on the next whole second."""
    return time < now + timedelta(seconds=1)


def _effect(before: _Before, trigger: "Trigger", now: datetime) -> Effect | None:
    if not (fate := _fate(before, trigger, now)):
        return None
    return Effect(fate, trigger.pk, trigger.key, trigger.schedule, before.time, trigger.next_fire_time)


def _fate(before: _Before, trigger: "Trigger", now: datetime) -> Fate | None:
    if not trigger.is_regular or trigger.unscheduled or trigger.retired or trigger.job.retired:
        return None
    fire = trigger.pending
    if fire is None:
        return Fate.ENDS if before.time and not trigger.is_live else None
    is_held = trigger.paused_since is not None
    is_released = before.is_held and not is_held
    if fire.time == before.time and not is_released:
        return None
    is_recounted = trigger.is_counted and before.counting != (trigger.schedule, trigger.start_at)
    if is_held and is_recounted:
        return Fate.COUNTS_FROM_RESUME if trigger.counts_anew(now) else Fate.COUNTS_WHILE_PAUSED
    is_stored = before.counting is not None
    has_new_start = before.counting is not None and before.counting[1] != trigger.start_at
    is_restarted = is_recounted or (has_new_start and trigger.schedule.counts_from_start and not is_held)
    # It is no news that a new interval begins at its start, nor that a cron's time happens to be now.
    is_out_of_turn = trigger.is_one_off or fire.time != fire.nominal or (is_stored and is_restarted)
    if is_at_once(fire.time, now) and is_out_of_turn:
        return Fate.RUNS_ON_RESUME if is_held else Fate.RUNS
    if is_stored and before.time is None:
        return Fate.REVIVES
    if is_released or (is_held and fire.time <= now):
        return None
    return Fate.MOVES
