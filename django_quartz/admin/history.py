"""Finding runs in a long history, in at most one pass over it."""

from functools import cached_property
from typing import Any

from django.contrib.admin.views.main import ORDER_VAR, ChangeList
from django.core.exceptions import ValidationError
from django.db.models import (
    Case,
    Count,
    DateTimeField,
    DurationField,
    ExpressionWrapper,
    F,
    Max,
    Min,
    OrderBy,
    Q,
    QuerySet,
    When,
)
from django.db.models.functions import Coalesce
from django.db.models.lookups import GreaterThanOrEqual
from django.http import HttpRequest

from django_quartz.admin import history_search, lists
from django_quartz.health import Cluster
from django_quartz.jobs.outcome import Status
from django_quartz.models import Execution
from django_quartz.schedules.time_range import TimeRange, read_range

#: Where a run stands in time. One that never started stands at its fire's.
BEGAN = Coalesce("started_at", "scheduled_time")
#: As Execution.lateness, to sort by.
LATENESS = ExpressionWrapper(
    F("started_at") - Coalesce("due_at", Case(When(attempt=1, then="scheduled_time"))), DurationField()
)
_RANGE_VARS = ("from", "until")
_PLACE_VARS = ("id__lt", "id__gt")


def during(runs: QuerySet[Execution], times: TimeRange, cluster: Cluster) -> QuerySet[Execution]:
    """Those that were going on at any time in the range."""
    began = Q()
    if times.last:
        began = Q(started_at__lte=times.last) | Q(started_at=None, scheduled_time__lte=times.last)
    has_ended = Q(finished_at__isnull=False)  # The index of times has only those.
    ended = Q(finished_at__gte=times.first) if times.first else has_ended
    # A fire that an edit has dropped is recorded ahead of its time.
    ahead = Q(scheduled_time__gte=times.first) if times.first else Q()
    known_end = Coalesce(cluster.known_end(), "started_at", "scheduled_time", output_field=DateTimeField())
    lasted = Q(GreaterThanOrEqual(known_end, times.first)) if times.first else Q()
    running, dropped = Q(lasted, status=Status.RUNNING), Q(ahead, has_ended, status=Status.MISSED)
    # The index of times says between which ids they lie. Otherwise a database would walk the table.
    bounds = []
    for condition in (Q(status__in=Status.values) & ended, running, dropped):
        # With the count, MIN and MAX aren't turned into such a walk either.
        found = Execution.objects.filter(condition, began).aggregate(Min("pk"), Max("pk"), Count("pk"))
        bounds += [found["pk__min"], found["pk__max"]] if found["pk__count"] else []
    if not bounds:
        return runs.none()
    return runs.filter(
        began, (ended | running | dropped) if times.first else Q(), pk__range=(min(bounds), max(bounds))
    )


class HistoryChangeList(ChangeList):
    """Finds the runs that it may list once, and then counts, sorts and pages only those."""

    times = TimeRange(None, None)
    range_error = ""
    searched: history_search.Found | None = None

    @cached_property
    def cluster(self) -> Cluster:
        return Cluster()

    def get_filters_params(self, params: Any = None) -> dict[str, Any]:
        found = super().get_filters_params(params)
        return {name: value for name, value in found.items() if name not in _RANGE_VARS}

    def get_queryset(self, request: HttpRequest, exclude_parameters: Any = None) -> QuerySet[Execution]:
        took = ExpressionWrapper(self.cluster.known_end() - F("started_at"), DurationField())
        self.root_queryset = self.root_queryset.alias(took=took)
        runs: QuerySet[Execution] = super().get_queryset(request, exclude_parameters)
        self.from_oldest = runs.query.order_by[0] == OrderBy(BEGAN, nulls_last=True)
        start, end = (request.GET.get(name, "") for name in _RANGE_VARS)
        try:
            self.times = read_range(start, end, self.cluster.now)
        except ValidationError as error:
            self.range_error = error.messages[0]
            return runs.none()
        if any(self.times):
            runs = during(runs, self.times, self.cluster)
        if not self.query.strip():
            return runs
        self.searched = history_search.search(self._by_age(runs), self.query, from_oldest=self.from_oldest)
        return runs.filter(pk__in=self.searched.ids)

    def get_ordering(self, request: HttpRequest, queryset: QuerySet[Any]) -> list[Any]:
        """A run without a value comes last, whichever way the column is sorted."""
        return [
            OrderBy(each.expression, each.descending, nulls_last=True) if isinstance(each, OrderBy) else each
            for each in super().get_ordering(request, queryset)
        ]

    def get_results(self, request: HttpRequest) -> None:
        ordering = self.queryset.query.order_by
        self.is_sorted = bool(self.params.get(ORDER_VAR))
        if self.searched:
            found = self.searched.ids
        else:
            found = list(self._by_age(self.queryset).values_list("pk", flat=True)[: lists.MAX_LISTED + 1])
        self.listed = ids = found[: lists.MAX_LISTED]
        runs = self.root_queryset.order_by(*ordering)
        if self.is_sorted:
            ids = list(runs.filter(pk__in=ids).values_list("pk", flat=True))

        # What Django's own sets, without its further passes to count the runs and to find the page.
        self.paginator = lists.CappedPaginator(ids, self.list_per_page)
        self.paginator.found = len(found)
        self.result_count, self.multi_page = len(ids), len(ids) > self.list_per_page
        self.can_show_all = len(ids) <= self.list_max_show_all
        self.show_admin_actions, self.show_full_result_count, self.full_result_count = True, False, None
        if not (self.show_all and self.can_show_all):
            page = self.paginator.get_page(self.page_num)
            self.page_num, ids = page.number, list(page)
        self.result_list = runs.filter(pk__in=ids).defer(*lists.BULK_OF_RUN)
        admin: Any = self.model_admin
        admin.prepare_rows(request, list(self.result_list))

    def _by_age(self, runs: QuerySet[Execution]) -> QuerySet[Execution]:
        """In the order of ids, which is spelt so as to lead the database to the best index."""
        keys: list[Any] = [F("id")]
        if self.params.get("status", Status.SUCCEEDED) != Status.SUCCEEDED:
            keys = [F("id") + 0]  # Sorting these few beats meeting them among the others.
        elif "job" in self.params:
            keys = [F("job_id"), F("id")]
        return runs.order_by(*(key.asc() if self.from_oldest else key.desc() for key in keys))

    def rest_url(self) -> str:
        """The same list, of the runs that this one had no room for."""
        return self._url_beyond(self.listed[-1])

    def unsearched_url(self) -> str:
        """The same search, of the runs that this one didn't reach, if there are any."""
        last = self.searched and self.searched.last_searched
        return self._url_beyond(last) if last else ""

    def search_reach(self) -> int:
        return history_search.MAX_SEARCHED

    def _url_beyond(self, pk: int) -> str:
        return self.get_query_string({"id__gt" if self.from_oldest else "id__lt": pk})

    def kept_params(self) -> list[tuple[str, str]]:
        """What the range's form must send again."""
        dropped = (*_RANGE_VARS, *_PLACE_VARS)
        return [(name, value) for name, value in self.params.items() if name not in dropped]

    def all_runs_url(self) -> str:
        return self.get_query_string(dict.fromkeys(_PLACE_VARS))

    def all_times_url(self) -> str:
        return self.get_query_string(dict.fromkeys(_RANGE_VARS))
