from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.db.models import F, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseRedirect
from django.urls import URLPattern
from django.utils.html import format_html
from django.utils.text import Truncator
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from django_quartz.admin import filters, history, queueing, stopping
from django_quartz.admin.attempts import attempts_around
from django_quartz.admin.lists import BULK_OF_RUN, BULK_OF_TRIGGER_WITH_JOB
from django_quartz.admin.model_admin import ReadOnlyAdmin
from django_quartz.admin.pipeline import pipeline_of_run
from django_quartz.health import Cluster, Prospects, TriggerStatus, stamp
from django_quartz.models import Execution, Trigger
from django_quartz.models.masked_runs import mask_summaries, masked_runs
from django_quartz.templatetags.quartz_admin import exact_span, kind_mark, late, moment, state_cell


class ExecutionAdmin(ReadOnlyAdmin):
    list_display = ("run", "status_", "started", "lateness_", "duration_", "node_name")
    list_filter = (filters.JobFilter, filters.StatusFilter, filters.RunKindFilter)
    list_defer = BULK_OF_RUN
    ordering = ("-id",)
    search_fields = ("job_key",)
    search_help_text = _("By a run's name or number, its job's key, its reason or its node.")
    actions = ("stop", "abandon", "run_again")
    row_actions = actions
    asking_actions = ("abandon",)
    live_template = "execution/run.html"

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[history.HistoryChangeList]:
        return history.HistoryChangeList

    def get_search_results(self, request: HttpRequest, queryset: Any, search_term: str) -> tuple[Any, bool]:
        return queryset, False  # The list searches last, among the runs that all else has chosen.

    def prepare_rows(self, request: HttpRequest, rows: list[Any]) -> None:
        cluster = Cluster()
        mask_summaries(rows)
        for run in rows:
            run.cluster = cluster

    @admin.display(description=_("run"), ordering="job_key")
    def run(self, run: Any) -> str:
        return str(run)

    @admin.display(description=_("status"), ordering="status")
    def status_(self, run: Any) -> str:
        state, reason = state_cell(run.cluster.run_state(run)), Truncator(run.reason).chars(200)
        return format_html('<div>{}{}<div class="quartz-aside">{}</div></div>', state, kind_mark(run), reason)

    @admin.display(description=_("started"), ordering=history.BEGAN)
    def started(self, run: Any) -> str:
        if run.started_at and stamp(run.started_at) == stamp(run.scheduled_time):
            return moment(run.started_at, run.cluster.now)
        scheduled = gettext("for %(time)s") % {"time": stamp(run.scheduled_time)}
        started = stamp(run.started_at) if run.started_at else gettext("Didn't start")
        return format_html('<div>{}<div class="quartz-aside">{}</div></div>', started, scheduled)

    @admin.display(description=_("lateness"), ordering=history.LATENESS)
    def lateness_(self, run: Any) -> str:
        return late(run.lateness) or "-"

    @admin.display(description=_("duration"), ordering=F("took"))
    def duration_(self, run: Any) -> str:
        return exact_span(run.cluster.run_duration(run))

    def live_context(self, request: HttpRequest, row: Any) -> dict[str, Any]:
        cluster = Cluster()
        return {
            "shown_run": masked_runs([row])[0],
            "now": cluster.now,
            "cluster": cluster,
            "state": cluster.run_state(row),
            "prospect": Prospects([row], cluster).if_left(row) if cluster.is_orphaned(row) else "",
            "is_running": row.status == Execution.Status.RUNNING,
            "duration": cluster.run_duration(row),
            "attempts": attempts_around(row, cluster),
            "pipeline": pipeline_of_run(row, cluster),
        }

    def own_urls(self) -> list[URLPattern]:
        return [
            *super().own_urls(),
            self.route("queued/<int:trigger_id>/", self.queued_view, "queued"),
            self.route("queued/<int:trigger_id>/live/", self.queued_live_view, "queued_live"),
        ]

    def queued_view(self, request: HttpRequest, trigger_id: int) -> HttpResponse:
        """The address of a run that was asked for, from before it has a row."""
        context = self._queued_context(request, trigger_id)
        if run := context.get("original"):
            return HttpResponseRedirect(self.url(Execution, "change", run.pk))
        context |= {"title": gettext("Your run"), "live_url": self.url(Execution, "queued_live", trigger_id)}
        return self.page(request, "execution/queued.html", context)

    def queued_live_view(self, request: HttpRequest, trigger_id: int) -> HttpResponse:
        return self.fragment(request, "execution/awaited.html", self._queued_context(request, trigger_id))

    def _queued_context(self, request: HttpRequest, trigger_id: int) -> dict[str, Any]:
        if not self.has_view_permission(request):
            raise PermissionDenied
        triggers = Trigger.objects.extra_fires().select_related("job").defer(*BULK_OF_TRIGGER_WITH_JOB)
        if not (trigger := triggers.filter(pk=trigger_id).first()):
            return {}
        if ids := self.get_queryset(request).filter(trigger=trigger).values_list("pk", flat=True):
            run = self.viewable_row(request, min(ids))
            return {"original": run, **self.live_context(request, run)}
        return {"status": TriggerStatus.of(trigger, Cluster())}

    @admin.action(description=_("Stop"), permissions=["operate"])
    def stop(self, request: HttpRequest, queryset: Any) -> HttpResponse | None:
        return stopping.stop_runs(self, request, queryset)

    @admin.action(description=_("Abandon"), permissions=["operate"])
    def abandon(self, request: HttpRequest, queryset: Any) -> HttpResponse | None:
        return stopping.abandon_runs(self, request, queryset)

    @admin.action(description=_("Run again"), permissions=["operate"])
    def run_again(self, request: HttpRequest, queryset: QuerySet[Execution]) -> None:
        queueing.queue_fires(self, request, self.selection(queryset))
