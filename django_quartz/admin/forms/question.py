"""What a form asks before a save that would run, end or move triggers."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from hashlib import sha256
from typing import NamedTuple

from django.http import QueryDict
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from django_quartz import db
from django_quartz.forms.times import show_instant
from django_quartz.models.forecast import Effect, Fate, Forecast
from django_quartz.templatetags.quartz_admin import span

MAX_NAMED = 20
#: The answer is the value of whichever was pressed, so that the admin then goes where it would have.
_BUTTONS = ("_continue", "_saveasnew", "_addanother", "_save")
_YES = "quartz-yes"


class Unanswered(Exception):
    """Rolls back a save that does more than the person has agreed to."""


class Group(NamedTuple):
    heading: str
    lines: list[tuple[Effect, str]]
    more: int


@dataclass
class Question:
    posted: QueryDict
    #: Those that are worth asking about.
    fates: Collection[Fate]
    #: The most triggers to look at before the first answer. The save that follows looks at all.
    limit: int | None = None
    #: The effects that the person has asked for in so many words, by fate and trigger.
    intended: set[tuple[Fate, int | None]] = field(default_factory=set)

    @cached_property
    def forecast(self) -> Forecast:
        return Forecast(None if _YES in self._agreed else self.limit)

    @property
    def button(self) -> str:
        return next((name for name in _BUTTONS if name in self.posted), "_save")

    def require_answer(self) -> None:
        if not self.forecast.is_whole:
            raise Unanswered
        for fate, effects in self._by_fate.items():
            if fate not in self._agreed and not self._agreed.issuperset(map(_digest, effects)):
                raise Unanswered

    def answer(self) -> str:
        """Agrees to the effects that the page names, and to all of a kind where it has said "more"."""
        words = [_YES] if self.forecast.is_whole else [_YES, Fate.MOVES]
        for fate, effects in self._by_fate.items():
            words += [fate] if len(effects) > MAX_NAMED else map(_digest, effects)
        return " ".join(words)

    def groups(self) -> list[Group]:
        now = db.now()
        return [
            Group(
                _heading(fate, len(effects)) % {"count": len(effects)},
                [(effect, _detail(effect, now)) for effect in effects[:MAX_NAMED]],
                len(effects[MAX_NAMED:]),
            )
            for fate, effects in self._by_fate.items()
        ]

    @cached_property
    def _agreed(self) -> set[str]:
        return set(self.posted.get(self.button, "").split())

    @cached_property
    def _by_fate(self) -> dict[Fate, list[Effect]]:
        effects = [e for e in self.forecast.effects if (e.fate, e.trigger_id) not in self.intended]
        by_fate = {fate: [effect for effect in effects if effect.fate is fate] for fate in self.fates}
        return {fate: effects for fate, effects in by_fate.items() if effects}


def _digest(effect: Effect) -> str:
    """Without the times, since "now" has moved on by the time of the answer."""
    return sha256(f"{effect.fate} {effect.trigger_id} {effect.schedule!r}".encode()).hexdigest()[:16]


def _heading(fate: Fate, count: int) -> str:
    match fate:
        case Fate.RUNS:
            return ngettext(
                "%(count)d trigger will fire at once", "%(count)d triggers will fire at once", count
            )
        case Fate.ENDS:
            return ngettext("%(count)d trigger will end", "%(count)d triggers will end", count)
        case Fate.REVIVES:
            return ngettext(
                "%(count)d trigger had ended, and will fire again",
                "%(count)d triggers had ended, and will fire again",
                count,
            )
        case Fate.MOVES:
            return ngettext("%(count)d trigger will move", "%(count)d triggers will move", count)
        case Fate.RUNS_ON_RESUME:
            return ngettext(
                "%(count)d trigger is held by a pause, and will fire as soon as that ends",
                "%(count)d triggers are held by a pause, and will fire as soon as that ends",
                count,
            )
        case Fate.COUNTS_FROM_RESUME:
            return ngettext(
                "%(count)d trigger is held by a pause, and will start its repeats as soon as that ends",
                "%(count)d triggers are held by a pause, and will start their repeats as soon as that ends",
                count,
            )
        case Fate.COUNTS_WHILE_PAUSED:
            return ngettext(
                "%(count)d trigger is held by a pause, and may end without having run",
                "%(count)d triggers are held by a pause, and may end without having run",
                count,
            )


def _detail(effect: Effect, now: datetime) -> str:
    zone = effect.schedule.shown_zone
    times = {
        "old": effect.old_time and show_instant(effect.old_time, zone),
        "new": effect.new_time and show_instant(effect.new_time, zone),
    }
    if effect.new_time is None:
        return _("Its fire on %(old)s won't run, and none follows.") % times
    if effect.fate is Fate.REVIVES:
        return _("Its next fire will be on %(new)s.") % times
    if effect.fate is Fate.MOVES:
        return _("Its next fire moves from %(old)s to %(new)s.") % times
    if effect.fate is Fate.COUNTS_WHILE_PAUSED:
        return _("It starts on %(new)s. Repeats that pass during the pause aren't made up for.") % times
    if effect.fate is not Fate.COUNTS_FROM_RESUME and (now - effect.new_time).total_seconds() >= 10:
        words = _("%(new)s was %(span)s ago. If that is too late to run, it is recorded as missed.")
        return words % {**times, "span": span(now - effect.new_time)}
    if effect.old_time and effect.old_time > now:
        return _("Its next fire was to be on %(old)s.") % times
    return ""
