"""A batch as one PostgreSQL statement: one round trip, and no lock that a frozen node could keep."""

import re
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from functools import cache
from itertools import islice
from typing import Any

from django.db import models
from django.db.backends.base.base import BaseDatabaseWrapper

from django_quartz import db
from django_quartz.db import drivers, private
from django_quartz.db.rows import to_json_text
from django_quartz.models import Execution, Trigger
from django_quartz.store.batch.writes import (
    FOLLOWERS,
    STILL_RUNNING,
    UNSCHEDULED,
    Claim,
    Columns,
    EndingWrite,
    Written,
)

# A statement has only the steps that its batch needs. Each reads its rows from one JSON parameter.
# LATERAL and ANY(ARRAY(…)) keep the planner to index look-ups, whatever its statistics say.

_END = """
ending AS (
    SELECT given.* FROM json_to_recordset(%(endings)s::json) AS given(
        {ending_types}, checkpoint bigint, job_id bigint, job_version bigint, trigger_id bigint,
        trigger_version bigint, stop_cause text, job_data jsonb, new_triggers json, unschedules text,
        is_followed_up boolean
    ),
    LATERAL (
        SELECT FROM django_quartz_execution AS run
        WHERE id = given.id AND {still_running} AND stop_cause = COALESCE(given.stop_cause, stop_cause)
            AND NOT EXISTS ({followers} AND given.is_followed_up IS NULL OFFSET 0)
        FOR NO KEY UPDATE SKIP LOCKED
    ) AS execution
    WHERE (given.checkpoint IS NULL OR EXISTS (
        SELECT FROM django_quartz_checkpoint WHERE id = given.id AND number = given.checkpoint
        FOR UPDATE SKIP LOCKED
    )) AND (given.job_id IS NULL OR EXISTS (
        SELECT FROM django_quartz_jobdetail WHERE id = given.job_id AND version = given.job_version
        FOR NO KEY UPDATE SKIP LOCKED
    )) AND (given.trigger_id IS NULL OR EXISTS (
        SELECT FROM django_quartz_trigger WHERE id = given.trigger_id AND version = given.trigger_version
        FOR NO KEY UPDATE SKIP LOCKED
    ))
), ended AS (
    UPDATE django_quartz_execution AS execution SET {ending_assignments} FROM ending
    WHERE execution.id = ending.id AND execution.id = ANY(ARRAY(SELECT id FROM ending))
), removed AS (
    DELETE FROM django_quartz_checkpoint
    WHERE id = ANY(ARRAY(SELECT id FROM ending WHERE checkpoint IS NOT NULL))
)"""

_STORE_DATA = """
stored AS (
    UPDATE django_quartz_jobdetail AS job SET data = ending.job_data, version = version + 1 FROM ending
    WHERE job.id = ending.job_id AND ending.job_data IS NOT NULL
        AND job.id = ANY(ARRAY(SELECT job_id FROM ending))
)"""

_ADD_TRIGGERS = """
added AS (
    INSERT INTO django_quartz_trigger ({new_trigger_columns}) SELECT added.*
    FROM ending, json_to_recordset(ending.new_triggers) AS added({new_trigger_types})
)"""

_UNSCHEDULE = """
unscheduled AS (
    UPDATE django_quartz_trigger AS trigger SET {unscheduled} FROM ending
    WHERE trigger.job_id = ending.job_id AND trigger.job_id = ANY(ARRAY(SELECT job_id FROM ending)) AND (
        ending.unschedules = 'job'
        OR (ending.unschedules = 'trigger' AND ending.trigger_id IN (trigger.id, trigger.parent_id))
    )
)""".format(
    unscheduled=UNSCHEDULED.format(
        is_its_own="trigger.id = ending.trigger_id", run="ending.id", now="ending.finished_at"
    )
)

_CLAIM = """
won AS (
    SELECT given.* FROM json_to_recordset(%(claims)s::json) AS given(
        {trigger_types}, job_id bigint, job_version bigint, overlap_lock bigint
    ),
    LATERAL (
        SELECT FROM django_quartz_jobdetail WHERE id = given.job_id AND version = given.job_version
            AND NOT EXISTS (SELECT FROM django_quartz_execution WHERE overlap_lock = given.overlap_lock)
        FOR NO KEY UPDATE SKIP LOCKED
    ) AS job,
    LATERAL (
        SELECT FROM django_quartz_trigger WHERE id = given.id AND version = given.version - 1
        FOR NO KEY UPDATE SKIP LOCKED
    ) AS trigger
    WHERE EXISTS (SELECT FROM django_quartz_node WHERE id = %(node)s::bigint AND NOT dead)
), moved AS (
    UPDATE django_quartz_trigger AS trigger SET {trigger_assignments} FROM won
    WHERE trigger.id = won.id AND trigger.id = ANY(ARRAY(SELECT id FROM won))
), inserted AS (
    INSERT INTO django_quartz_execution ({execution_columns}) SELECT {execution_columns}
    FROM json_to_recordset(%(executions)s::json) AS given({execution_types}, claim bigint)
    WHERE claim = ANY(ARRAY(SELECT id FROM won))
    RETURNING id, status
), opened AS (
    INSERT INTO django_quartz_checkpoint (id, number) SELECT id, 0 FROM inserted WHERE status = 'running'
)"""

#: A kept plan must follow tables that grow fast, and must not be a scan because they were once small.
_BATCHES_PER_PLAN = 200
_SESSION_SETTINGS = """
SET plan_cache_mode = force_generic_plan; SET enable_seqscan = off; SET enable_bitmapscan = off; SET jit = off
"""
_PLACEHOLDER = re.compile(r"%\((\w+)\)s")


class Writer:
    """On a connection that is its own, it prepares the statement: planning costs more than running it."""

    def __init__(self, *, owns_connection: bool) -> None:
        self._owns_connection = owns_connection
        self._session: Any = None
        self._prepares = False
        self._batches = 0

    def __call__(self, endings: Sequence[EndingWrite], claims: Sequence[Claim]) -> Written:
        steps, parameters = _ending_steps(endings)
        if claims:
            steps.append(_claim_step(tuple(claims[0].trigger), tuple(claims[0].executions[0])))
            parameters |= _claim_parameters(claims)
        ended, won, inserted = self._execute(
            _statement(tuple(steps), bool(endings), bool(claims)), parameters
        )
        # The executions were inserted in the order given, so their ids rise in that order.
        ids = iter(sorted(inserted))
        held = [claim for claim in claims if claim.trigger["id"] in won]
        return Written(
            set(ended), {claim.trigger["id"]: list(islice(ids, len(claim.executions))) for claim in held}
        )

    def _execute(self, statement: str, parameters: dict[str, Any]) -> Any:
        connection = db.connection()
        is_new_session = connection.connection is None or connection.connection is not self._session
        if self._owns_connection and is_new_session:
            self._adopt(connection)
        if not self._prepares:
            # In a test case's transaction, a refusal mustn't spoil what follows.
            savepoint = db.transaction() if private.atomic_depth(connection) else nullcontext()
            with savepoint, connection.cursor() as cursor:
                cursor.execute(statement, parameters)
                return cursor.fetchone()
        self._batches += 1
        if self._batches % _BATCHES_PER_PLAN == 0:
            with connection.cursor() as cursor:
                cursor.execute("DISCARD PLANS")
        numbered, names = _numbered(statement)
        with private.server_binding_cursor(connection) as cursor:
            cursor.execute(numbered, [parameters[name] for name in names])
            return cursor.fetchone()

    def _adopt(self, connection: BaseDatabaseWrapper) -> None:
        self._prepares = private.has_server_binding_cursor(connection) and drivers.is_direct(connection)
        if self._prepares:
            with connection.cursor() as cursor:
                cursor.execute(_SESSION_SETTINGS)
            connection.connection.prepare_threshold = 0
        self._session = connection.connection


def _ending_steps(endings: Sequence[EndingWrite]) -> tuple[list[str], dict[str, Any]]:
    if not endings:
        return [], {}
    rows = [{**ending.execution, "checkpoint": ending.checkpoint} for ending in endings]
    further = set()
    for row, ending in zip(rows, endings, strict=True):
        if ending.is_followed_up:
            row["is_followed_up"] = True
        if (consequences := ending.consequences) is None:
            continue
        row.update(consequences._asdict())
        if consequences.job_data is not None:
            further.add(_STORE_DATA)
        if consequences.new_triggers:
            further.add(_add_triggers_step(tuple(consequences.new_triggers[0])))
        if consequences.unschedules:
            further.add(_UNSCHEDULE)
    return [_end_step(tuple(endings[0].execution)), *sorted(further)], {"endings": to_json_text(rows)}


def _claim_parameters(claims: Sequence[Claim]) -> dict[str, Any]:
    triggers: list[Columns] = []
    executions: list[Columns] = []
    for claim in claims:
        job = {"job_id": claim.job_id, "job_version": claim.job_version, "overlap_lock": claim.overlap_lock}
        triggers.append(claim.trigger | job)
        executions += [{**execution, "claim": claim.trigger["id"]} for execution in claim.executions]
    return {
        "claims": to_json_text(triggers),
        "executions": to_json_text(executions),
        "node": executions[0]["node_id"],
    }


@cache
def _end_step(columns: tuple[str, ...]) -> str:
    return _END.format(
        ending_types=_types(Execution, columns),
        ending_assignments=_assignments("ending", columns),
        still_running=STILL_RUNNING,
        followers=FOLLOWERS,
    )


@cache
def _add_triggers_step(columns: tuple[str, ...]) -> str:
    return _ADD_TRIGGERS.format(
        new_trigger_columns=", ".join(columns), new_trigger_types=_types(Trigger, columns)
    )


@cache
def _claim_step(trigger_columns: tuple[str, ...], execution_columns: tuple[str, ...]) -> str:
    return _CLAIM.format(
        trigger_types=_types(Trigger, trigger_columns),
        trigger_assignments=_assignments("won", trigger_columns),
        execution_types=_types(Execution, execution_columns),
        execution_columns=", ".join(execution_columns),
    )


@cache
def _statement(steps: tuple[str, ...], ends: bool, claims: bool) -> str:
    results = [("ending", ends), ("won", claims), ("inserted", claims)]
    arrays = [f"ARRAY(SELECT id FROM {step})" if is_there else "'{}'::bigint[]" for step, is_there in results]
    return " ".join(f"WITH {','.join(steps)} SELECT {', '.join(arrays)}".split())


@cache
def _numbered(statement: str) -> tuple[str, list[str]]:
    """The statement with PostgreSQL's own placeholders, which psycopg needn't parse for each batch."""
    names = _PLACEHOLDER.findall(statement)
    return _PLACEHOLDER.sub(lambda found: f"${names.index(found[1]) + 1}", statement), names


def _types(model: type[models.Model], columns: Iterable[str]) -> str:
    fields = {field.attname: field for field in model._meta.concrete_fields}
    return ", ".join(f"{column} {fields[column].db_type(db.connection())}" for column in columns)


def _assignments(source: str, columns: Iterable[str]) -> str:
    return ", ".join(f"{column} = {source}.{column}" for column in columns if column != "id")
