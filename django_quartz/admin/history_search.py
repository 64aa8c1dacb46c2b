"""Searching the history. No index finds words, so they are looked for in only so many runs at a time."""

import re
from collections.abc import Sequence
from typing import NamedTuple

from django.db.models import F, Q, QuerySet, Value
from django.db.models.functions import Collate, Lower
from django.db.models.lookups import Contains, IContains

from django_quartz import db
from django_quartz.admin import lists
from django_quartz.models import Execution, JobDetail
from django_quartz.models.masked_runs import secrets_of_runs
from django_quartz.models.querysets import equal_by_index

MAX_SEARCHED = 20_000
_MAX_JOBS = 5
#: How many runs' data is read, at each end of what was found. A guess at a secret finds runs that have it.
_READ_FOR_SECRETS = 25
_QUOTES = '"“”…'
#: As lists and sentences name a run: "shop.bill #8", "run #8".
_NAME = re.compile(r"(?:run )?(?P<words>.*?) ?(?:#|\brun ?#?) ?(?P<id>[0-9]{1,18})[.,:]?", re.IGNORECASE)


class Found(NamedTuple):
    #: In the order of the runs that were given. There is one more than a list shows, if there are more.
    ids: list[int]
    #: The last run that was searched for the words, if some weren't.
    last_searched: int | None = None
    #: The jobs that the term names, none of whose runs was passed over.
    job_keys: Sequence[str] = ()


def search(runs: QuerySet[Execution], term: str, *, from_oldest: bool) -> Found:
    """By a run's name, or by words that are each in its key, reason or node. `runs` are in order of id."""
    term = " ".join(term.split()).strip(_QUOTES) or term
    if name := _NAME.fullmatch(term):
        ids = _matching(runs.filter(pk=int(name["id"])), name["words"])
        if ids or not name["words"]:  # Or else it is from a reason that names another run.
            return Found(ids)
    edge = list(runs.values_list("pk", flat=True)[MAX_SEARCHED - 1 : MAX_SEARCHED + 1])
    if len(edge) < 2:
        return Found(_matching(runs, term))
    near, far = Q(pk__gte=edge[0]), Q(pk__lt=edge[0])
    if from_oldest:
        near, far = Q(pk__lte=edge[0]), Q(pk__gt=edge[0])
    ids = _matching(runs.filter(near), term)
    if len(ids) > lists.MAX_LISTED:
        return Found(ids)
    # What an index can find is found however far back.
    jobs, further = _jobs_named(term), set[int]()
    for job in jobs:
        its = runs.filter(far, equal_by_index("job_id", job.pk))
        further.update(_ids(its.order_by("job_id", "id") if from_oldest else its.order_by("-job_id", "-id")))
    if lists.is_id(term):
        further.update(_ids(runs.filter(far, pk=int(term))))
    ids += sorted(further, reverse=not from_oldest)
    return Found(ids[: lists.MAX_LISTED + 1], edge[0], [job.key for job in jobs])


def _ids(runs: QuerySet[Execution]) -> list[int]:
    return list(runs.values_list("pk", flat=True)[: lists.MAX_LISTED + 1])


def _jobs_named(term: str) -> list[JobDetail]:
    """By key or by name, in any case."""
    group, _dot, name = term.partition(".")
    by_name = JobDetail.objects.alias(lower_name=Lower("name"), lower_group=Lower("group"))
    named = Q(lower_name=Lower(Value(term))) | Q(
        lower_name=Lower(Value(name)), lower_group=Lower(Value(group))
    )
    return list(by_name.filter(named).only("group", "name")[:_MAX_JOBS])


def _matching(runs: QuerySet[Execution], term: str) -> list[int]:
    """Not by a secret in a reason from 0.1.0, or a search would confirm a guess at it."""
    words = [typed.strip(_QUOTES) or typed for typed in term.split()[:10]]
    columns = _with_words(runs, words).values_list("pk", "reason", "job_key", "node_name")
    rows = list(columns[: lists.MAX_LISTED + 1])
    with_reason = [pk for pk, reason, *_ in rows if reason]
    secrets = secrets_of_runs({*with_reason[:_READ_FOR_SECRETS], *with_reason[-_READ_FOR_SECRETS:]})
    ids = []
    for pk, reason, job_key, node_name in rows:
        shown = secrets.hide(reason)
        visible = f"{pk} {shown} {job_key} {node_name}".casefold()
        if shown == reason or all(word.casefold() in visible for word in words):
            ids.append(pk)
    return ids


def _with_words(runs: QuerySet[Execution], words: list[str]) -> QuerySet[Execution]:
    for word in words:
        found = _has("job_key", word) | _has("node_name", word) | Q(~Q(reason=""), _has("reason", word))
        runs = runs.filter((found | Q(pk=int(word))) if lists.is_id(word) else found)
    return runs


def _has(column: str, word: str) -> Q:
    vendor = db.connection().vendor
    if vendor == "mysql" and column == "job_key":  # Its icontains would heed case in our keys.
        return Q(Contains(Lower(column), word.lower()))
    if vendor == "postgresql" and word.isascii():  # Folding case by a locale's rules takes twice as long.
        return Q(IContains(Collate(column, "C"), word))
    return Q(IContains(F(column), word))
