"""What triggers are doing, or what became of them, in a number of queries that doesn't grow with theirs."""

from collections.abc import Iterable
from datetime import datetime
from typing import NamedTuple

from django.db.models import Case, F, When
from django.utils.translation import gettext as _

from django_quartz.health.backfills import BackfillProgress, read_progress
from django_quartz.health.cluster import Cluster
from django_quartz.health.completion import completed_states
from django_quartz.health.state import State, stamp
from django_quartz.health.upstream import waiting_states
from django_quartz.models import Trigger
from django_quartz.models.trigger_queryset import AWAITS_OTHERS, IS_LIVE, TriggerQuerySet

_WAITING = State("waiting")


class TriggerStatus(NamedTuple):
    trigger: Trigger
    state: State
    now: datetime
    backfill: BackfillProgress | None = None

    @classmethod
    def of(cls, trigger: Trigger, cluster: Cluster) -> "TriggerStatus":
        """For one. Complete triggers cost queries, which trigger_statuses() shares among them."""
        return trigger_statuses([trigger], cluster)[0]

    @property
    def next_fire_time(self) -> datetime | None:
        return self.trigger.next_fire_time if self.trigger.due_at else None

    @property
    def schedule(self) -> str:
        trigger = self.trigger
        if trigger.is_regular:
            return str(trigger.schedule)
        if trigger.kind == Trigger.Kind.CHAINED and trigger.original_time:
            return _("After %(jobs)s, for %(time)s") % {
                "jobs": ", ".join(trigger.upstream),
                "time": stamp(trigger.original_time),
            }
        if self.backfill:
            return self.backfill.describe()
        if trigger.is_by_hand:
            return trigger.get_kind_display()
        return _("%(kind)s, attempt %(number)d") % {
            "kind": trigger.get_kind_display(),
            "number": trigger.attempt,
        }


def trigger_statuses(triggers: Iterable[Trigger], cluster: Cluster) -> list[TriggerStatus]:
    """Their jobs should be loaded already."""
    triggers = list(triggers)
    completed = completed_states([each for each in triggers if not each.is_live], cluster)
    states = completed | {each.pk: _live_state(each, cluster) for each in triggers if each.is_live}
    following = [each for each in triggers if each.runs_after_others and states[each.pk] == _WAITING]
    states |= waiting_states(following, cluster.now)
    backfills = read_progress([each for each in triggers if each.is_backfill])
    statuses = []
    for trigger in triggers:
        state, progress = states[trigger.pk], backfills.get(trigger.pk)
        if progress:
            state = progress.state(trigger, state)
        statuses.append(TriggerStatus(trigger, state, cluster.now, progress))
    return statuses


def in_firing_order(triggers: TriggerQuerySet) -> TriggerQuerySet:
    """Those that will fire, those that follow others, the held ones, and the complete from the latest."""
    rank = Case(
        When(due_at__isnull=False, then=0), When(AWAITS_OTHERS, then=1), When(IS_LIVE, then=2), default=3
    )
    return triggers.order_by(rank, F("next_fire_time").asc(nulls_last=True), "-completed_at", "-pk")


def _live_state(trigger: Trigger, cluster: Cluster) -> State:
    obstacle = cluster.obstacle(trigger)
    if obstacle is None:
        return _WAITING
    if trigger.due_at and cluster.is_blocked(trigger.job):
        name = "blocked"
    elif obstacle.is_alarming or obstacle.kind == "slot":
        name = "waiting"
    else:
        name = obstacle.kind
    return State(name, obstacle.sentence, obstacle.is_alarming, obstacle.execution_id)
