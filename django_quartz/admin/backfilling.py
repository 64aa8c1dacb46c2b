"""The Backfill page, which lists the fires before it queues them, and a backfill's progress."""

from datetime import datetime
from hashlib import sha256
from typing import Any

from django.contrib import messages
from django.core.exceptions import PermissionDenied, ValidationError
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.utils import timezone
from django.utils.dateparse import parse_datetime
from django.utils.text import format_lazy
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from django_quartz import db
from django_quartz.admin.lists import BULK_OF_RUN
from django_quartz.admin.model_admin import QuartzAdmin, Unfit
from django_quartz.health import Cluster, stamp
from django_quartz.health.backfills import unsuccessful_runs
from django_quartz.models import BackfillFire, Execution, Trigger
from django_quartz.models.backfill import queue_backfill
from django_quartz.models.backfill_plan import BackfillPlan, check_backfillable, plan_backfill
from django_quartz.models.masked_runs import mask_summaries
from django_quartz.schedules.time_range import read_past_range

#: Of a longer list of fires, the page shows this many from each end.
_AT_EACH_END = 50
_MAX_UNSUCCESSFUL = 20


class _Outdated(Exception):
    """What would be queued isn't what the page had listed."""


def backfill_view(admin: QuartzAdmin, request: HttpRequest, pk: int) -> HttpResponse:
    if not admin.has_operate_permission(request):
        raise PermissionDenied
    trigger = admin.viewable_row(request, pk)
    typed = {"start": request.GET.get("from", ""), "end": request.GET.get("to", "")}
    again = "again" in request.GET
    context: dict[str, Any] = {"title": _("Backfill %(trigger)s") % {"trigger": trigger}, "original": trigger}
    try:
        check_backfillable(trigger)
        context |= {"typed": typed, "again": again, "zone": trigger.schedule.shown_zone}
        with timezone.override(context["zone"]):
            if request.method == "POST" and (response := _queue(admin, request, trigger, again)):
                return response
            if "from" in request.GET:
                context |= _listing(trigger, *read_past_range(**typed, now=db.now()), again)
    except ValidationError as error:
        context["error"] = " ".join(error.messages)
    context |= {"cluster": Cluster(), "under_way": trigger.unfinished_backfill()}
    return admin.page(request, "trigger/backfill.html", context)


def _listing(trigger: Trigger, start: datetime, end: datetime, again: bool) -> dict[str, Any]:
    last_queued = _last_queued(_newest_backfill(trigger))  # First, so that it is never newer than the list.
    plan = plan_backfill(trigger, start, end, again)
    return {
        "start": start,
        "end": end,
        "plan": plan,
        "to_run": _shortened([(fire, None) for fire in plan.to_run]),
        "left_out": _shortened(list(plan.left_out.items())),
        "listed": _digest(plan),
        "last_queued": last_queued,
    }


def _shortened(rows: list[Any]) -> list[Any]:
    """With a number in place of the rows that it leaves out."""
    hidden = len(rows) - 2 * _AT_EACH_END
    return [*rows[:_AT_EACH_END], (None, hidden), *rows[-_AT_EACH_END:]] if hidden > 1 else rows


def _queue(admin: QuartzAdmin, request: HttpRequest, trigger: Trigger, again: bool) -> HttpResponse | None:
    """None if the list has to be shown anew."""
    # As they were read for the list: "today" has become longer since.
    start, end = (_instant(request.POST.get(name, "")) for name in ("start", "end"))

    def queue() -> int:
        trigger._lock()
        newest = _newest_backfill(trigger)
        if newest and request.POST.get("last_queued") != _last_queued(newest):
            text = _("Nothing more was queued: this backfill was asked for after that page was opened.")
            admin.message_user(request, text, messages.WARNING)
            return newest
        plan, backfill = queue_backfill(trigger, start, end, again)
        if backfill is None or _digest(plan) != request.POST.get("listed"):
            raise _Outdated
        count = len(plan.to_run)
        entry = gettext_lazy("Asked for a backfill from {start} to {end}. Fires: {count}.")
        admin.log(request, [trigger], format_lazy(entry, start=stamp(start), end=stamp(end), count=count))
        admin.tell(request, count, ngettext("Queued %(count)d fire.", "Queued %(count)d fires.", count))
        return backfill.pk

    try:
        return HttpResponseRedirect(admin.url(Trigger, "change", db.transact(queue)))
    except _Outdated:
        text = _(
            "Nothing was queued: the fires have changed since they were listed. Here they are as of now."
        )
        admin.message_user(request, text, messages.WARNING)
        return None


def _instant(text: str) -> datetime:
    try:
        if instant := parse_datetime(text):
            return instant
    except ValueError:
        pass
    raise ValidationError(_("List the fires first."))


def _newest_backfill(trigger: Trigger) -> int:
    """Its id, or 0."""
    return max(Trigger.objects.filter(pk=trigger.pk).backfills().ids(), default=0)


def _last_queued(newest: int) -> str:
    """It changes whenever fires of that backfill's trigger are queued."""
    return str(BackfillFire.objects.filter(backfill=newest).order_by("-number")[:1].ids())


def _digest(plan: BackfillPlan) -> str:
    return sha256(" ".join(fire.time.isoformat() for fire in plan.to_run).encode()).hexdigest()


def progress_context(backfill: Trigger, cluster: Cluster) -> dict[str, Any]:
    unsuccessful = unsuccessful_runs(backfill)
    running = [run.pk for run in cluster.runs_of(backfill.job) if run.trigger_id == backfill.pk]
    runs = Execution.objects.defer(*BULK_OF_RUN).order_by("pk")
    going_on, ended = (list(runs.filter(pk__in=ids)) for ids in (running, unsuccessful[:_MAX_UNSUCCESSFUL]))
    mask_summaries([*going_on, *ended])
    return {
        "title": _("Backfill"),
        "cluster": cluster,
        "running": going_on,
        "unsuccessful": ended,
        "unsuccessful_count": len(unsuccessful),
    }


def cancel(admin: QuartzAdmin, request: HttpRequest, queryset: QuerySet[Trigger]) -> None:
    """Unlike unscheduling, it is for whoever may ask for a backfill."""
    rows = [
        row for row in admin.selection(queryset) if row.is_backfill and (row.is_live or row.is_under_way())
    ]
    if not rows:
        raise Unfit(_("Nothing was done: no backfill is under way."))
    admin.operate(request, rows, "unschedule", gettext_lazy("Cancelled."))
    admin.tell(request, len(rows), _("Cancelled the backfill. A run that has started goes on to its end."))
