from operator import attrgetter
from typing import Any

from django.contrib import admin
from django.db.models import Q, QuerySet, Value
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.translation import gettext, ngettext
from django.utils.translation import gettext_lazy as _

from django_quartz.admin import filters
from django_quartz.admin.lists import BULK_OF_RUN, FAILURES, containing, found_once, is_id
from django_quartz.admin.model_admin import ReadOnlyAdmin, Unfit, is_confirmed
from django_quartz.health import Cluster
from django_quartz.models import Execution, JobDetail
from django_quartz.templatetags.quartz_admin import moment, span, state_cell

_FEW_JOBS = 500


class ExecutionAdmin(ReadOnlyAdmin):
    list_display = ("run", "status_", "scheduled", "duration_", "node_name")
    list_filter = (filters.JobFilter, filters.StatusFilter, ("scheduled_time", admin.DateFieldListFilter))
    list_defer = BULK_OF_RUN
    sortable_by = ()
    search_fields = ("job_key",)
    search_help_text = _("By the job's key, the reason for a failure, or # and the run's number.")
    actions = ("stop", "abandon", "run_again")
    row_actions = actions
    asking_actions = ("abandon",)
    live_template = "execution/run.html"

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> tuple[Any, bool]:
        if not (term := search_term.strip()):
            return queryset, False
        if term.startswith("#") and is_id(term[1:]):
            return queryset.filter(pk=int(term[1:])), False
        # No index covers the history's text, so start from the few rows that indexes can single out.
        jobs = containing(JobDetail.objects.all(), term, "group", Value("."), "name")
        ids = list(jobs.values_list("pk", flat=True)[: _FEW_JOBS + 1])
        matches = containing(queryset, term, "job_key", Value(" "), "reason")
        if len(ids) <= _FEW_JOBS:
            matches = matches.filter(Q(job__in=ids) | Q(job__isnull=True) | Q(status__in=FAILURES))
        return found_once(queryset, matches), False

    def get_ordering(self, request: HttpRequest) -> tuple[str, ...]:
        return ("-job_id", "-id") if "job" in request.GET else ("-id",)

    def prepare_rows(self, request: HttpRequest, rows: list[Any]) -> None:
        cluster = Cluster()
        for run in rows:
            run.cluster = cluster

    @admin.display(description=_("run"))
    def run(self, run: Any) -> str:
        return str(run)

    @admin.display(description=_("status"))
    def status_(self, run: Any) -> str:
        reason = Truncator(run.reason).chars(200)
        if run.attempt > 1:
            reason = gettext("Attempt %(number)d. %(reason)s") % {"number": run.attempt, "reason": reason}
        return format_html(
            '{}<div class="quartz-aside">{}</div>', state_cell(run.cluster.run_state(run)), reason
        )

    @admin.display(description=_("scheduled time"))
    def scheduled(self, run: Any) -> str:
        return moment(run.scheduled_time, run.cluster.now)

    @admin.display(description=_("duration"))
    def duration_(self, run: Any) -> str:
        return span(run.cluster.run_duration(run))

    def live_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        cluster = Cluster()
        return {
            "now": cluster.now,
            "state": cluster.run_state(row),
            "is_running": row.status == Execution.Status.RUNNING,
            "lateness": row.started_at and row.started_at - row.scheduled_time,
            "duration": cluster.run_duration(row),
        }

    @admin.action(description=_("Stop"), permissions=["operate"])
    def stop(self, request: HttpRequest, queryset: Any) -> None:
        count = self.operate(request, self._running(queryset), "stop", _("Asked to stop."))
        message = ngettext("Asked %(count)d run to stop.", "Asked %(count)d runs to stop.", count)
        self.tell(request, count, message)

    @admin.action(description=_("Abandon"), permissions=["operate"])
    def abandon(self, request: HttpRequest, queryset: Any) -> HttpResponse | None:
        runs = self._running(queryset)
        if not is_confirmed(request):
            context = {"title": gettext("Abandon?"), "runs": runs, "cluster": Cluster()}
            return self.ask_first(request, "execution/abandon.html", **context)
        count = self.operate(request, runs, "abandon", _("Abandoned."))
        self.tell(request, count, ngettext("Abandoned %(count)d run.", "Abandoned %(count)d runs.", count))
        return None

    @admin.action(description=_("Run again"), permissions=["operate"])
    def run_again(self, request: HttpRequest, queryset: QuerySet[Execution]) -> None:
        runs = sorted(self.selection(queryset), key=attrgetter("scheduled_time"))
        self.tell_queued(
            request, self.attempt_each(request, runs, Execution.run_again, _("Asked to run again."))
        )

    def _running(self, queryset: Any) -> list[Execution]:
        if not (runs := self.selection(queryset.running())):
            raise Unfit(gettext("Nothing was done: it is no longer running."))
        return runs
