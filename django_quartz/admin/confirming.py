"""The page that says what an operation will do, or why it can't, before it is done."""

from collections.abc import Callable, Sequence
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Model, QuerySet
from django.http import HttpRequest, HttpResponse

from django_quartz.admin.lists import BULK_OF_RUN, BULK_OF_TRIGGER_WITH_JOB
from django_quartz.admin.model_admin import QuartzAdmin
from django_quartz.health import Cluster, Prospects, State, in_firing_order, trigger_statuses
from django_quartz.models import Execution
from django_quartz.models.trigger_queryset import TriggerQuerySet

MAX_NAMED = 20


class Line(NamedTuple):
    name: str
    url: str = ""
    aside: str = ""
    state: State | None = None
    when: datetime | None = None


class Section(NamedTuple):
    sentence: str
    lines: Sequence[Line] = ()
    #: How many more lines there would be, and where they are listed.
    more: int = 0
    more_url: str = ""


class Confirmation:
    """Collects sections. It links only to what the person may view."""

    def __init__(self, admin: QuartzAdmin, request: HttpRequest) -> None:
        self.admin, self.request = admin, request
        self.rights, self.cluster = admin.rights(request), Cluster()
        self.sections: list[Section] = []

    def say(self, sentence: str) -> None:
        self.sections.append(Section(sentence))

    def name(self, sentence: str, rows: Sequence[Model], *, total: int = 0, more_url: str = "") -> None:
        lines = [Line(str(row), self.link(row)) for row in rows[:MAX_NAMED]]
        self._add(sentence, lines, total or len(rows), more_url)

    def name_fires(self, sentence: str, triggers: TriggerQuerySet) -> None:
        named = in_firing_order(triggers).select_related("job").defer(*BULK_OF_TRIGGER_WITH_JOB)
        lines = []
        for status in trigger_statuses(named[:MAX_NAMED], self.cluster):
            trigger, when = status.trigger, status.next_fire_time
            state = None if when else status.state
            lines.append(Line(trigger.key, self.link(trigger), status.schedule, state, when))
        self._add(sentence, lines, _total(triggers, lines))

    def name_runs(
        self, sentence: str, runs: QuerySet[Execution], fate: Callable[[Prospects, Execution], str]
    ) -> None:
        found = self.cluster.orphans_first(runs.defer(*BULK_OF_RUN))
        prospects = Prospects(found[:MAX_NAMED], self.cluster)
        lines = [
            Line(str(run), self.link(run), fate(prospects, run), self.cluster.run_state(run))
            for run in found[:MAX_NAMED]
        ]
        self._add(sentence, lines, len(found))

    def link(self, row: Model) -> str:
        may_view = self.rights.get(f"view_{row._meta.model_name}")
        return self.admin.url(type(row), "change", row.pk) if may_view else ""

    def ask(self, rows: Sequence[Model], title: str, answer: str, **context: Any) -> HttpResponse:
        context |= {"title": title, "answer": answer, "sections": self.sections, "now": self.cluster.now}
        return self.admin.ask_first(self.request, rows, "consequences.html", **context)

    def refuse(self, title: str, **context: Any) -> HttpResponse:
        return self.ask([], title, "", is_refusal=True, **context)

    def _add(self, sentence: str, lines: list[Line], total: int, more_url: str = "") -> None:
        if lines:
            self.sections.append(Section(sentence, lines, max(total - len(lines), 0), more_url))


def _total(queryset: QuerySet[Any], first: Sequence[object]) -> int:
    return queryset.count() if len(first) == MAX_NAMED else len(first)
