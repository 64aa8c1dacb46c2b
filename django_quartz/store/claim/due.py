"""Reads the triggers that are due, or soon will be, without claiming them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, tzinfo
from functools import cache, lru_cache
from typing import Any, NamedTuple

from django.db.models import BooleanField, F, OuterRef, Subquery, TextField
from django.db.models.functions import Cast

from django_quartz import db
from django_quartz.db.rows import marks, update_rows
from django_quartz.jobs.options import OPTION_NAMES
from django_quartz.jobs.targets.registry import registry
from django_quartz.models import Calendar, JobDetail, Trigger
from django_quartz.models.trigger_queryset import is_under_way
from django_quartz.schedules import Step
from django_quartz.store.firing import Origin, read_origins

_TABLES = "django_quartz_trigger AS t {join} django_quartz_jobdetail AS j ON j.id = t.job_id"
_FIRST_DUE = "WHERE t.due_at <= %s AND {conditions} ORDER BY t.due_at, t.priority DESC, t.id LIMIT %s {lock}"
#: Joins that start from the triggers' index even where the database has no statistics.
_ORDERED_JOINS = {"sqlite": "CROSS JOIN", "mysql": "STRAIGHT_JOIN"}
#: The same for PostgreSQL, which with stale statistics would look up the triggers of every waiting job.
_TRIGGERS_FIRST = """
django_quartz_trigger AS t, LATERAL (SELECT * FROM django_quartz_jobdetail WHERE id = t.job_id OFFSET 0) AS j
"""
#: A trigger waits for its job's run, unless its fire falls inside that run and is to be skipped.
_NOT_BLOCKED = """
NOT EXISTS (
    SELECT 1 FROM django_quartz_execution AS run WHERE run.overlap_lock = t.job_id AND NOT (
        COALESCE(j.overlap = 'skip', j.target IN ({skipping}), FALSE)
        AND t.original_time IS NULL
        AND (run.started_at <= t.next_fire_time OR run.scheduled_time = t.next_fire_time)
        AND COALESCE((SELECT kind FROM django_quartz_trigger WHERE id = run.trigger_id), '') <> 'backfill'
    )
)"""
#: It also waits for the run of a deleted job that had its job's key. Two bounds keep this on the index.
_NOT_BLOCKED_BY_DELETED = """
NOT EXISTS (
    SELECT 1 FROM django_quartz_execution AS orphan
    WHERE orphan.overlap_lock BETWEEN -9223372036854775807 AND -1 AND orphan.job_key = {key}
)"""
#: A serial trigger waits for its own run and retry. COALESCE keeps a database off the trigger's history.
_NOT_UNDER_WAY = """
(t.counted_from IS NULL OR (
    t.id NOT IN (SELECT COALESCE(trigger_id, 0) FROM django_quartz_execution WHERE status = 'running')
    AND (SELECT next_fire_time FROM django_quartz_trigger AS retry WHERE retry.id = t.retry_id) IS NULL
))"""
_JOB_KEYS = {"mysql": "CONCAT(j.`group`, '.', j.name)"}
_JOB_KEY = """j."group" || '.' || j.name"""
#: Data of more stored bytes isn't read ahead, but only when its trigger is about to be claimed.
_SMALL_DATA = 2000
_UNREAD = ""
_DATA_LOOKUPS = {"data_text": "data", "superseded_text": "superseded", "job_data_text": "job__data"}


class Due(NamedTuple):
    """A trigger and its job as they were read. The fields are named after their columns."""

    id: int
    version: int
    due_at: datetime
    priority: int
    name: str
    kind: str
    schedule_text: str
    data_text: str
    start_at: datetime
    end_at: datetime | None
    calendar_id: int | None
    on_excluded: str
    carry: str
    misfire: str
    jitter: float
    next_fire_time: datetime
    next_nominal_time: datetime
    previous_fire_time: datetime | None
    times_fired: int
    parent_id: int | None
    original_time: datetime | None
    attempt: int
    recoveries: int
    superseded_text: str | None
    upstream_text: str | None
    counted_from: datetime | None
    job_id: int
    job_version: int
    job_group: str
    job_name: str
    job_target: str
    job_paused: bool
    job_retired: bool
    job_data_text: str
    #: The options that the job's row overrides.
    overrides: dict[str, Any]

    @property
    def job_key(self) -> str:
        return f"{self.job_group}.{self.job_name}"

    @property
    def rank(self) -> tuple[datetime, int, int]:
        """Fires start in this order."""
        return self.due_at, -self.priority, self.id

    @property
    def data_size(self) -> int:
        return len(self.data_text) + len(self.job_data_text) + len(self.superseded_text or "")

    @property
    def is_provisional(self) -> bool:
        """Whether a process that couldn't read the trigger has left its next fire to be worked out."""
        return self.next_nominal_time is None and self.kind == Trigger.Kind.REGULAR

    @property
    def has_large_data(self) -> bool:
        return _UNREAD in (self.data_text, self.superseded_text, self.job_data_text)


class Share(NamedTuple):
    """One node's part of a backlog, so that nodes don't all reach for the same triggers."""

    rank: int = 0
    of: int = 1


class Scope(NamedTuple):
    """What a reading is for: one limited group, or those of the node's groups that have no limit."""

    limited_group: str | None = None
    groups: Collection[str] = ()
    excluded_groups: Collection[str] = ()
    limited_groups: Collection[str] = ()

    def conditions(self, job_group: str) -> dict[str, Collection[str]]:
        """With their parameters. The trigger's copy of the group passes over rows without the join."""
        wanted = {
            "t.job_group IN": [self.limited_group] if self.limited_group else [],
            "t.job_group NOT IN": [*self.limited_groups, *self.excluded_groups],
            f"{job_group} IN": self.groups,
            f"{job_group} NOT IN": self.excluded_groups,
        }
        return {f"{test} ({marks(names)})": names for test, names in wanted.items() if names}


_ALL_GROUPS = Scope()


@dataclass
class Reading:
    triggers: list[Due]
    calendars: dict[int, Calendar] = field(default_factory=dict)
    #: The triggers that the retries and recoveries among them belong to.
    origins: dict[int, Origin] = field(default_factory=dict)
    #: The steps that have been worked out from it, by all that each depends on.
    steps: dict[tuple[object, ...], Step] = field(default_factory=dict)
    #: The ids of those of their jobs that have backfills, once a misfire has made that matter.
    backfilled_jobs: set[int] | None = None


def read_due(
    until: datetime,
    limit: int,
    *,
    scope: Scope = _ALL_GROUPS,
    without: Collection[int] = (),
    share: Share | None = None,
    skip_locked: bool = False,
) -> Reading:
    """The first triggers that this process has the code for, and that no running job blocks."""
    connection, paths = db.connection(), registry.paths()
    skipping = [path for path in paths if registry.resolve(path).options.overlap == "skip"]
    conditions = [
        f"j.target IN ({marks(paths)})",
        _NOT_BLOCKED.format(skipping=marks(skipping)),
        _NOT_UNDER_WAY,
    ]
    conditions.append(_NOT_BLOCKED_BY_DELETED.format(key=_JOB_KEYS.get(connection.vendor, _JOB_KEY)))
    parameters: list[Any] = [connection.ops.adapt_datetimefield_value(until), *paths, *skipping]
    for condition, groups in scope.conditions(f"j.{connection.ops.quote_name('group')}").items():
        conditions.append(condition)
        parameters += groups
    if without:
        conditions.append(f"t.id NOT IN ({marks(without)})")
        parameters += without
    if share:
        conditions.append("t.id %% %s = %s")
        parameters += [share.of, share.rank]
    lock = "FOR UPDATE SKIP LOCKED" if skip_locked and connection.features.has_select_for_update else ""
    first_due = _FIRST_DUE.format(conditions=" AND ".join(conditions), lock=lock)
    with connection.cursor() as cursor:
        cursor.execute(_query(connection.vendor, first_due, scope), [*parameters, limit])
        rows = cursor.fetchall()
    zone = UTC if connection.vendor == "postgresql" else connection.timezone
    triggers = [_due(list(row), zone) for row in rows]
    triggers.sort(key=lambda due: due.rank)
    # A locking read gets a trigger as a claim has just left it, but misses the run that the claim began.
    serial = [due.id for due in triggers if due.counted_from] if lock else []
    if serial and Trigger.objects.filter(is_under_way(), pk__in=serial).exists():
        return read_due(until, limit, scope=scope, without=without, share=share, skip_locked=True)

    # Read after the triggers: an edit that these miss has changed the triggers' versions.
    calendars = Calendar.objects.with_bases({due.calendar_id for due in triggers if due.calendar_id})
    parent_ids = {due.parent_id for due in triggers if due.parent_id}
    return Reading(triggers, calendars, read_origins(parent_ids) if parent_ids else {})


def mend_groups(ids: Collection[int] | None = None) -> None:
    """Corrects triggers' copies of their job's group, as after raw SQL. It passes over locked rows."""
    if ids is None:
        ids = Trigger.objects.filter(due_at__lte=db.now()).exclude(job_group=F("job__group")).ids()
    its_group = JobDetail.objects.filter(pk=OuterRef("job")).values("group")
    for batch in db.batches(ids):
        with db.transaction():
            rows = Trigger.objects.filter(pk__in=batch).locked(skip_locked=True)
            # Read apart from the update, in which MySQL would wait for the jobs' locks.
            mended = rows.values_list("pk", "version", Subquery(its_group))
            update_rows(
                Trigger, [{"id": pk, "version": old + 1, "job_group": group} for pk, old, group in mended]
            )


def with_large_data(triggers: Sequence[Due]) -> list[Due]:
    """Reads the data that was left out. If it has changed since, so has a version, and no claim holds."""
    ids = [due.id for due in triggers if due.has_large_data]
    if not ids:
        return list(triggers)
    texts = {name: Cast(lookup, TextField()) for name, lookup in _DATA_LOOKUPS.items()}
    found: dict[int, Any] = {
        row["id"]: row for row in Trigger.objects.filter(pk__in=ids).values("id", **texts)
    }
    return [due._replace(**found.get(due.id, {})) for due in triggers if due.id in found or due.id not in ids]


def _query(vendor: str, first_due: str, scope: Scope) -> str:
    join = _ORDERED_JOINS.get(vendor, "JOIN")
    tables = _TABLES.format(join=join)
    if vendor == "postgresql" and (scope.limited_group or scope.limited_groups or scope.excluded_groups):
        tables = _TRIGGERS_FIRST
    if vendor != "mysql":
        return f"SELECT {_columns(vendor)} FROM {tables} {first_due}"
    # MySQL can't sort rows that hold large JSON, so it sorts the ids alone.
    ids = f"SELECT t.id FROM {tables} {first_due}"
    return f"SELECT {_columns(vendor)} FROM ({ids}) AS due {join} {tables} WHERE t.id = due.id"


@cache
def _columns(vendor: str) -> str:
    quote = db.connection().ops.quote_name
    columns = []
    for index, name in enumerate(Due._fields[:-1]):
        table = "j" if name.startswith("job_") else "t"
        column = f"{table}.{quote(name.removeprefix('job_').removesuffix('_text'))}"
        if name in _DATA_LOOKUPS:
            column = _unless_large(vendor, column)
        elif vendor == "postgresql" and name == "upstream_text":
            column += "::text"
        elif vendor == "postgresql" and index in _INSTANTS:
            column += " AT TIME ZONE 'UTC'"  # Django reads aware timestamps ten times more slowly.
        columns.append(column)
    return ", ".join([*columns, *(f"j.{quote(name)}" for name in OPTION_NAMES)])


def _unless_large(vendor: str, column: str) -> str:
    if vendor == "postgresql":
        return f"CASE WHEN pg_column_size({column}) > {_SMALL_DATA} THEN '{_UNREAD}' ELSE {column}::text END"
    return f"CASE WHEN LENGTH({column}) > {_SMALL_DATA} THEN '{_UNREAD}' ELSE {column} END"


def _due(row: list[Any], zone: tzinfo | None) -> Due:
    """Does for our own SQL what the ORM's converters would."""
    for index in _INSTANTS:
        if row[index] is not None:
            row[index] = _aware(row[index], zone)
    for index in _FLAGS:
        row[index] = bool(row[index])
    overrides = {}
    for name, value in zip(OPTION_NAMES, row[-len(OPTION_NAMES) :], strict=True):
        if value is not None:
            overrides[name] = bool(value) if name in _FLAG_OPTIONS else value
    row[-len(OPTION_NAMES) :] = [overrides]
    return Due._make(row)


@lru_cache(maxsize=256)
def _aware(instant: datetime, zone: tzinfo | None) -> datetime:
    return instant.replace(tzinfo=zone).astimezone(UTC)


def _indexes_of(*types: object) -> list[int]:
    return [index for index, declared in enumerate(Due.__annotations__.values()) if declared in types]


_INSTANTS, _FLAGS = _indexes_of(datetime, datetime | None), _indexes_of(bool)
_FLAG_OPTIONS = {name for name in OPTION_NAMES if isinstance(JobDetail._meta.get_field(name), BooleanField)}
