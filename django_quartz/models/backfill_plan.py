"""Which of a trigger's past fires a backfill would run, and what it refuses."""

from collections.abc import Sequence
from datetime import UTC, datetime
from itertools import islice
from typing import NamedTuple

from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from django_quartz import db
from django_quartz.clock import local_now
from django_quartz.conf import load_config
from django_quartz.models.backfill_reasons import Reason, reasons_to_leave_out
from django_quartz.models.dependency import Dependency
from django_quartz.models.thinning import Thinning
from django_quartz.models.timing import JUST_NOW
from django_quartz.models.trigger import Trigger
from django_quartz.schedules.past import PastFire, past_fires
from django_quartz.validation import check_flag, check_instant, invalid

MAX_FIRES = 10_000


class BackfillPlan(NamedTuple):
    """Both are in order of time."""

    to_run: list[PastFire]
    left_out: dict[PastFire, Reason]


def plan_backfill(trigger: Trigger, start: datetime, end: datetime, again: bool) -> BackfillPlan:
    """It writes nothing. The answer stays true only while the job is locked."""
    check_backfillable(trigger)
    check_flag("again", again)
    now = db.now()
    fires = _fires_between(trigger, start, end, now)
    if not fires:
        return BackfillPlan([], {})
    left_out = reasons_to_leave_out(trigger, fires, again)
    plan = BackfillPlan([fire for fire in fires if fire not in left_out], left_out)
    if not again:
        _refuse_if_forgotten(trigger, plan.to_run, now)
    return plan


def check_backfillable(trigger: Trigger) -> None:
    names = {"trigger": trigger.key, "kind": trigger.get_kind_display()}
    if not trigger.is_regular:
        message = _("%(trigger)s has no schedule (%(kind)s). Backfill one of its job's regular triggers.")
        raise ValidationError(message % names)
    if trigger.runs_after_others:
        message = _("%(trigger)s has no times of its own. Backfill %(jobs)s, and it follows for each time.")
        raise ValidationError(message % {**names, "jobs": ", ".join(_first_steps(trigger))})
    if trigger.counts_from_end:
        message = _(
            "%(trigger)s counts from the end of each run, so it has no past times. "
            "Give its job a trigger with fixed times, and backfill that."
        )
        raise ValidationError(message % names)


def _first_steps(trigger: Trigger) -> list[str]:
    """The jobs at the top of its pipeline. For a trigger that has ended, those that it names."""
    above = Dependency.objects.in_force().above(trigger.job.key)
    tops = {each.job_key for each in above} - {each.follower_key for each in above}
    return sorted(tops or trigger.dependencies.values_list("job_key", flat=True))


def _fires_between(trigger: Trigger, start: datetime, end: datetime, now: datetime) -> list[PastFire]:
    check_instant("start", start)
    check_instant("end", end)
    start, end = start.astimezone(UTC), end.astimezone(UTC)  # Within one zone, Python ignores `fold`.
    for field, instant in (("start", start), ("end", end)):
        # The caller's `timezone.now()` may be ahead of the database's.
        if instant > max(now, local_now()):
            message = _("%(time)s is in the future. A backfill is for times that have passed.")
            raise invalid(field, message % {"time": _shown(instant, trigger)})
    if end < start:
        raise invalid("end", _("The range ends before it begins. Swap the two times."))
    fires = list(islice(past_fires(trigger.timeline(), start, min(end, now)), MAX_FIRES + 1))
    if len(fires) > MAX_FIRES:
        message = _("The range has more than 10,000 fires. End it at %(time)s, and backfill the rest apart.")
        raise invalid("end", message % {"time": _shown(fires[MAX_FIRES - 1].time, trigger)})
    return fires


def _refuse_if_forgotten(trigger: Trigger, fires: Sequence[PastFire], now: datetime) -> None:
    horizon = now - load_config().history
    thinned = Thinning.objects.filter(pk=trigger.job_id).values_list("scheduled_through", flat=True).first()

    def is_unsure(fire: PastFire) -> bool:
        soonest = _soonest_run(trigger, fire)
        return soonest is not None and (soonest < horizon or (thinned is not None and fire.time <= thinned))

    if unsure := list(filter(is_unsure, fires)):
        message = _(
            "The history no longer shows whether the fires up to %(time)s have succeeded. "
            "Start after that, or choose “again” to run the range whatever has."
        )
        raise invalid("again", message % {"time": _shown(unsure[-1].time, trigger)})


def _soonest_run(trigger: Trigger, fire: PastFire) -> datetime | None:
    """The earliest that this fire can have run. None if it can't have."""
    made = trigger.created_at or trigger.job.created_at
    if fire.time >= made - JUST_NOW or trigger.is_one_off:
        return max(fire.time, made)
    return trigger.first_backfilled_at


def _shown(instant: datetime, trigger: Trigger) -> str:
    return f"{instant.astimezone(trigger.schedule.shown_zone):%Y-%m-%d %H:%M:%S %Z}"
