"""How far backfills have got."""

from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple

from django.db.models import OuterRef, Subquery
from django.utils.translation import gettext as _

from django_quartz import db
from django_quartz.health.state import State, joined, stamp
from django_quartz.jobs.outcome import FAILURES, Status
from django_quartz.models import BackfillFire, Execution, Trigger
from django_quartz.models.backfill_names import backfilled_trigger
from django_quartz.models.repeats import repeated_run
from django_quartz.models.trigger_queryset import is_under_way


class BackfillProgress(NamedTuple):
    #: The trigger whose fires it runs. None once that is deleted.
    source_id: int | None
    source_name: str
    total: int
    #: How many have had their last attempt.
    done: int
    #: Whether the one after those has a run going on or a retry to come.
    is_under_way: bool
    next_time: datetime | None

    def describe(self) -> str:
        if self.source_id is None:
            return _("Backfill of a deleted trigger")
        return _("Backfill of “%(trigger)s”") % {"trigger": self.source_name}

    def state(self, backfill: Trigger, as_a_trigger: State) -> State:
        counts = {"done": f"{self.done:,}", "total": f"{self.total:,}"}
        so_far = _("Backfill fires done: %(done)s of %(total)s.") % counts
        if backfill.is_live:
            coming = (
                _("The next is for %(time)s.") % {"time": stamp(self.next_time)} if self.next_time else ""
            )
            return as_a_trigger._replace(sentence=joined(so_far, coming, as_a_trigger.sentence))
        if backfill.unscheduled and self.done < self.total:
            if backfill.unscheduled_by:
                return as_a_trigger._replace(sentence=joined(so_far, as_a_trigger.sentence))
            return State("cancelled", joined(so_far, _("The rest won't run.")))
        if self.is_under_way:
            return as_a_trigger._replace(sentence=so_far)
        return State("complete", so_far)


def read_progress(backfills: Sequence[Trigger]) -> dict[int, BackfillProgress]:
    fires = BackfillFire.objects.filter(backfill=OuterRef("pk"))
    found = {}
    for batch in db.batches(backfills):
        sources = {each.pk: backfilled_trigger(each.name) or 0 for each in batch}
        names = dict(Trigger.objects.filter(pk__in=sources.values()).values_list("pk", "name"))
        rows = Trigger.objects.filter(pk__in=sources)
        under_way = set(rows.filter(is_under_way()).ids())
        last_number = Subquery(fires.order_by("-number").values("number")[:1])
        next_time = Subquery(fires.filter(number=OuterRef("times_fired")).values("time"))
        for pk, begun, last, time in rows.values_list("pk", "times_fired", last_number, next_time):
            source, is_busy = sources[pk], pk in under_way
            found[pk] = BackfillProgress(
                source if source in names else None,
                names.get(source, ""),
                total=(last or 0) + 1,
                done=begun - is_busy,
                is_under_way=is_busy,
                next_time=time,
            )
    return found


def unsuccessful_runs(backfill: Trigger) -> list[int]:
    """The ids of the last attempts at those of its fires that have ended in anything but a success."""
    runs = Execution.objects.filter(trigger=backfill).values_list("pk", "status", "retry_after")
    retries = backfill.follow_ups.values_list("name", "times_fired", "next_fire_time")
    is_retried = {repeated_run(name): bool(fired or coming) for name, fired, coming in retries}
    found = []
    for pk, status, retry_after in sorted(runs):
        # With keep_successes, both a retry's trigger and its run may be gone.
        had_retry_left = status in FAILURES and retry_after is not None and not backfill.unscheduled
        if status not in (Status.RUNNING, Status.SUCCEEDED) and not is_retried.get(pk, had_retry_left):
            found.append(pk)
    return found
