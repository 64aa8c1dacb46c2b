"""The question before unscheduling, which jobs and triggers share."""

from typing import Any

from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from django_quartz.admin.lists import BULK_OF_TRIGGER_WITH_JOB
from django_quartz.admin.model_admin import QuartzAdmin, Unfit, is_confirmed
from django_quartz.health import Cluster, in_firing_order, trigger_statuses
from django_quartz.models import Trigger

MAX_NAMED = 20


def unschedule(admin: QuartzAdmin, request: HttpRequest, queryset: QuerySet[Any]) -> HttpResponse | None:
    rows = admin.selection(queryset)
    ids = [row.pk for row in rows]
    if is_confirmed(request):
        count = admin.operate(request, rows, "unschedule", gettext_lazy("Unscheduled."))
        message = ngettext(
            "Unscheduled %(count)d trigger. Reschedule, on its page, makes it fire again.",
            "Unscheduled %(count)d triggers. Reschedule, in the list of triggers, makes them fire again.",
            count,
        )
        admin.tell(request, count, message)
        return None
    affected = Q(pk__in=ids) | Q(parent__in=ids) if admin.model is Trigger else Q(job__in=ids)
    live = Trigger.objects.filter(affected, next_fire_time__isnull=False)
    if not (count := live.count()):
        raise Unfit(_("There is nothing to unschedule: no fire or retry is pending."))
    named = in_firing_order(live).select_related("job").defer(*BULK_OF_TRIGGER_WITH_JOB)
    return admin.ask_first(
        request,
        "unschedule.html",
        title=_("Unschedule?"),
        statuses=trigger_statuses(named[:MAX_NAMED], Cluster()),
        more=max(count - MAX_NAMED, 0),
    )
