"""Finds the runs that have ended since the last look, each once.

Times can't tell which those are, and ids alone can't either: an id is given out before its claim commits,
and runs end in any order. So the lookout also remembers the ids that it has passed and must come back to.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from datetime import datetime
from typing import Any, NamedTuple

from django.db.models import Q

from django_quartz import db
from django_quartz.jobs.outcome import Status
from django_quartz.models import Execution, Lookout

PAGE = 20_000
#: A claim that was rolled back leaves a gap for good, and so does a run that was pruned unread.
_MOST_GAPS = 1000
_GAPS_IN_A_QUERY = 100
_RUNNING = Status.RUNNING.value


class News(NamedTuple):
    #: The id, the status and the job's id of each.
    ended: list[tuple[int, str, int | None]]
    #: False if there is more to read.
    is_all: bool


def starting_point() -> dict[str, Any]:
    """For the first lookout. What had ended before anyone watched is no news."""
    last_id = _last_id()
    return {"read_through": last_id, "running": Execution.objects.running().filter(pk__lte=last_id).ids()}


def read_on(lookout: Lookout, now: datetime, patience: float) -> News:
    """Moves the lookout on, without storing it. `patience` is how long a claim may take to commit."""
    rows = Execution.objects.values_list("pk", "status", "job")
    page = list(rows.filter(pk__gte=lookout.read_through).order_by("pk")[:PAGE])
    if not page and lookout.read_through:
        _go_back(lookout)
    found = [row for row in page if row[0] > lookout.read_through]
    for ids in db.batches(lookout.running):
        found += rows.filter(pk__in=ids)
    for gaps in db.batches(lookout.gaps, _GAPS_IN_A_QUERY):
        found += rows.filter(Q(*(("pk__range", gap[:2]) for gap in gaps), _connector=Q.OR))

    found_ids = sorted(row[0] for row in found)
    searched = [gap for gap in lookout.gaps if now.timestamp() - gap[2] < patience]
    if page:
        searched.append([lookout.read_through + 1, page[-1][0], now.timestamp()])
        lookout.read_through = page[-1][0]
    lookout.gaps = [rest for gap in searched for rest in _without(gap, found_ids)][-_MOST_GAPS:]
    lookout.running = sorted(row[0] for row in found if row[1] == _RUNNING)
    return News([row for row in found if row[1] != _RUNNING], is_all=len(page) < PAGE)


def _last_id() -> int:
    return Execution.objects.order_by("-pk").values_list("pk", flat=True).first() or 0


def _go_back(lookout: Lookout) -> None:
    """The newest runs have gone. After a restore from a dump, their ids are given out again."""
    last_id = lookout.read_through = min(_last_id(), lookout.read_through)
    lookout.running = [pk for pk in lookout.running if pk <= last_id]
    lookout.gaps = [gap for gap in lookout.gaps if gap[1] <= last_id]


def _without(gap: list[Any], ids: list[int]) -> Iterator[list[Any]]:
    first, last, since = gap
    for pk in ids[bisect_left(ids, first) : bisect_right(ids, last)]:
        if pk > first:
            yield [first, pk - 1, since]
        first = pk + 1
    if first <= last:
        yield [first, last, since]
