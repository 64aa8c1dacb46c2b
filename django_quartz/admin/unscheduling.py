"""Unscheduling, which jobs and triggers share."""

from typing import Any

from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from django.utils.translation import gettext_lazy, ngettext

from django_quartz.admin.confirming import Confirmation
from django_quartz.admin.model_admin import QuartzAdmin, Unfit, is_confirmed
from django_quartz.health import Prospects
from django_quartz.models import JobDetail


def unschedule(admin: QuartzAdmin, request: HttpRequest, queryset: QuerySet[Any]) -> HttpResponse | None:
    rows = admin.selection(queryset)
    chosen = admin.model.objects.filter(pk__in=[row.pk for row in rows])
    fires, runs = chosen.coming_fires(), chosen.current_runs().filter(trigger__unscheduled=False)
    if admin.model is JobDetail:
        found = [*fires.values_list("job"), *runs.values_list("job")]
    else:
        found = [*fires.values_list("pk", "parent"), *runs.values_list("trigger")]
    concerned = {pk for ids in found for pk in ids}
    if not (rows := [row for row in rows if row.pk in concerned]):
        raise Unfit(_("There is nothing to unschedule: no fire or retry is pending."))
    if is_confirmed(request):
        can_return = fires.regular().exists()
        count = admin.operate(request, rows, "unschedule", gettext_lazy("Unscheduled."))
        admin.tell(request, max(count, 1), _done(count, can_return))
        return None
    page = Confirmation(admin, request)
    page.name_fires(_("These will no longer fire:"), fires)
    page.name_runs(_("These runs have started:"), runs, Prospects.if_its_trigger_ends)
    page.say(_("The jobs and their history stay."))
    if fires.regular().exists():
        page.say(_("You can reschedule a trigger later, on its page or its job's."))
    if fires.extra_fires().exists():
        page.say(_("A retry, a recovery or a run-now can't be brought back, but a run can be run again."))
    return page.ask(rows, _("Unschedule?"), _("Yes, unschedule"))


def _done(count: int, can_return: bool) -> str:
    if not count:
        return _("Nothing will follow the runs that have started.")
    done = ngettext("Unscheduled %(count)d trigger.", "Unscheduled %(count)d triggers.", count)
    way_back = ngettext(
        "Reschedule, on its page, makes it fire again.",
        "Reschedule, in the list of triggers, makes them fire again.",
        count,
    )
    return f"{done} {way_back}" if can_return else done
