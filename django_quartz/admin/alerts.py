from typing import Any

from django.contrib import admin
from django.db.models import Count, QuerySet, Window
from django.http import HttpRequest
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from django_quartz import db
from django_quartz.admin.model_admin import ReadOnlyAdmin
from django_quartz.models import Alert, JobDetail
from django_quartz.templatetags.quartz_admin import alert_badge, brief_moment

MAX_SHOWN = 5


def open_alerts(job: JobDetail | None = None) -> dict[str, Any]:
    """The context of the box that heads a page."""
    alerts = Alert.objects.open()
    if job:
        targets = [job.target, job.code.path] if job.code else [job.target]
        alerts = alerts.filter(job_id=job.pk) if job.durable else alerts.filter(subject__in=targets)
    counted = alerts.annotate(total=Window(Count("pk")))
    return {"alerts": list(counted.defer("detail").order_by("-pk")[:MAX_SHOWN])}


class OpenFilter(admin.SimpleListFilter):
    title = _("state")
    parameter_name = "state"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [("open", _("Open")), ("resolved", _("Resolved"))]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(resolved_at__isnull=self.value() == "open") if self.value() else queryset


class AlertAdmin(ReadOnlyAdmin):
    list_display = ("subject_", "kind_", "opened", "resolved", "message_")
    list_filter = (OpenFilter, "kind")
    list_defer = ("detail",)
    ordering = ("-id",)
    search_fields = ("subject",)
    live_template = "alert/status.html"

    def prepare_rows(self, request: HttpRequest, rows: list[Any]) -> None:
        now = db.now()
        for alert in rows:
            alert.now = now

    @admin.display(description=_("subject"), ordering="subject")
    def subject_(self, alert: Alert) -> str:
        return Truncator(alert.subject).chars(60)

    @admin.display(description=_("kind"))
    def kind_(self, alert: Alert) -> str:
        return alert_badge(alert)

    @admin.display(description=_("opened"), ordering="opened_at")
    def opened(self, alert: Any) -> str:
        return brief_moment(alert.opened_at, alert.now)

    @admin.display(description=_("resolved"), ordering="resolved_at")
    def resolved(self, alert: Any) -> Any:
        return brief_moment(alert.resolved_at, alert.now) if alert.resolved_at else _("Still open")

    @admin.display(description=_("message"))
    def message_(self, alert: Alert) -> str:
        return Truncator(alert.message).chars(200)
