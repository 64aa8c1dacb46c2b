from typing import Any

from django.contrib import admin
from django.db.models import Exists, OuterRef, Q, QuerySet
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from django_quartz.admin.lists import FAILURES, found_once, is_id
from django_quartz.models import Execution, JobDetail, Trigger
from django_quartz.models.querysets import equal_by_index
from django_quartz.models.trigger_queryset import job_is_running

MAX_GROUPS = 50


class ConditionFilter(admin.SimpleListFilter):
    def conditions(self) -> dict[str, tuple[Any, Q]]:
        """By value, a label and what it selects."""
        raise NotImplementedError

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return [(value, label) for value, (label, _condition) in self.conditions().items()]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if (value := self.value()) is None:
            return queryset
        conditions = self.conditions()
        return queryset.filter(conditions[value][1]) if value in conditions else queryset.none()


class JobStateFilter(ConditionFilter):
    title, parameter_name = _("state"), "state"

    def conditions(self) -> dict[str, tuple[Any, Q]]:
        its = Trigger.objects.filter(job=OuterRef("pk"))
        return {
            "running": (_("Running"), Q(pk__in=Execution.objects.running().values("job"))),
            "waiting": (_("Scheduled"), Q(Exists(its.filter(due_at__isnull=False)))),
            "paused": (_("Paused"), Q(paused=True)),
            "idle": (_("Not scheduled"), ~Q(Exists(its.filter(next_fire_time__isnull=False)))),
            "retired": (_("Retired"), Q(retired=True)),
        }


class JobKindFilter(ConditionFilter):
    title, parameter_name = _("kind"), "kind"

    def conditions(self) -> dict[str, tuple[Any, Q]]:
        return {
            "standing": (_("Standing"), Q(durable=True)),
            "declared": (_("Declared in code"), Q(declared=True)),
            "one_off": (_("One-off"), Q(durable=False)),
        }


class GroupFilter(admin.SimpleListFilter):
    title, parameter_name = _("group"), "group"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        groups = JobDetail.objects.order_by("group").values_list("group", flat=True).distinct()[:MAX_GROUPS]
        return [(group, group) for group in groups]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        if (group := self.value()) is None:
            return queryset
        lookup = "group" if queryset.model is JobDetail else "job__group"
        return queryset.none() if "\0" in group else queryset.filter(**{lookup: group})


class JobFilter(admin.SimpleListFilter):
    """Names the job that a link has chosen. It never lists them all."""

    title, parameter_name = _("job"), "job"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        if (value := self.value()) is None:
            return []
        job = JobDetail.objects.filter(pk=self._id()).only("group", "name").first()
        return [(value, job.key if job else f"#{self._id()}")]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        return queryset.filter(equal_by_index("job_id", self._id()))

    def _id(self) -> int:
        value = self.value() or ""
        return int(value) if is_id(value) else 0


class TriggerStateFilter(ConditionFilter):
    title, parameter_name = _("state"), "state"

    def conditions(self) -> dict[str, tuple[Any, Q]]:
        return {
            "waiting": (_("Waiting"), Q(due_at__isnull=False) & ~job_is_running()),
            "blocked": (_("Blocked"), Q(due_at__isnull=False) & job_is_running()),
            "paused": (_("Paused or retired"), Q(due_at__isnull=True, next_fire_time__isnull=False)),
            "complete": (_("Complete"), Q(next_fire_time__isnull=True)),
            "unscheduled": (_("Unscheduled"), Q(unscheduled=True)),
        }

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        matches = super().queryset(request, queryset)
        return found_once(queryset, matches) if self.value() == "blocked" else matches


class TriggerKindFilter(ConditionFilter):
    title, parameter_name = _("kind"), "kind"

    def conditions(self) -> dict[str, tuple[Any, Q]]:
        return {
            "regular": (_("Regular"), Q(kind=Trigger.Kind.REGULAR)),
            "manual": (_("Run now"), Q(kind__in=[Trigger.Kind.RUN_NOW, Trigger.Kind.RERUN])),
            "retry": (_("Retry or recovery"), Q(kind__in=[Trigger.Kind.RETRY, Trigger.Kind.RECOVERY])),
        }


class RunKindFilter(ConditionFilter):
    title, parameter_name = _("kind"), "kind"

    def conditions(self) -> dict[str, tuple[Any, Q]]:
        each = {value: (label, Q(kind=value)) for value, label in Execution.Kind.choices}
        # As most runs are regular, the index would only be a detour.
        each["regular"] = (Execution.Kind.REGULAR.label, ~Q(kind__in=sorted(each.keys() - {"regular"})))
        by_hand = Q(kind__in=[Execution.Kind.RUN_NOW, Execution.Kind.RERUN])
        return {**each, "by_hand": (_("Run now or again"), by_hand)}


class StatusFilter(ConditionFilter):
    title, parameter_name = _("status"), "status"

    def conditions(self) -> dict[str, tuple[Any, Q]]:
        each = {value: (label, Q(status=value)) for value, label in Execution.Status.choices}
        return {"failures": (_("Any failure"), Q(status__in=FAILURES)), **each}
