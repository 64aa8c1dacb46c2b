"""The admin's pages. Importing this puts them on the default site; `register` puts them on another."""

from django.contrib import admin

from django_quartz.admin.alerts import AlertAdmin
from django_quartz.admin.calendars import CalendarAdmin
from django_quartz.admin.executions import ExecutionAdmin
from django_quartz.admin.jobs import JobDetailAdmin
from django_quartz.admin.nodes import NodeAdmin
from django_quartz.admin.overview import Overview, OverviewAdmin
from django_quartz.admin.triggers import TriggerAdmin
from django_quartz.models import Alert, Calendar, Execution, JobDetail, Node, Trigger

__all__ = [
    "AlertAdmin",
    "CalendarAdmin",
    "ExecutionAdmin",
    "JobDetailAdmin",
    "NodeAdmin",
    "TriggerAdmin",
    "register",
]


def register(site: admin.AdminSite) -> None:
    """Adds the pages to `site`, except for models that it has already."""
    for model, model_admin in (
        (Overview, OverviewAdmin),
        (JobDetail, JobDetailAdmin),
        (Trigger, TriggerAdmin),
        (Execution, ExecutionAdmin),
        (Calendar, CalendarAdmin),
        (Node, NodeAdmin),
        (Alert, AlertAdmin),
    ):
        if not site.is_registered(model):
            site.register(model, model_admin)


register(admin.site)
