"""A batch as one PostgreSQL statement: one round trip, and no lock that a frozen node could keep."""

from functools import cache

from django.db import models

from django_quartz.jobs.values import to_json_text
from django_quartz.models import Execution, Trigger, database
from django_quartz.store.rows import Claim, EndedExecution, MovedTrigger, NewExecution, Written

# LATERAL and ANY(ARRAY(…)) keep the planner to index look-ups, whatever its statistics say.
_END = """
ending AS (
    SELECT given.* FROM jsonb_to_recordset(%(endings)s) AS given({ending_types}),
    LATERAL (
        SELECT FROM django_quartz_execution WHERE id = given.id AND status = 'running'
        FOR NO KEY UPDATE SKIP LOCKED
    ) AS free
), ended AS (
    UPDATE django_quartz_execution AS execution SET {ending_assignments} FROM ending
    WHERE execution.id = ending.id AND execution.id = ANY(ARRAY(SELECT id FROM ending))
    RETURNING execution.id
)"""

_CLAIM = """
won AS (
    SELECT given.* FROM jsonb_to_recordset(%(claims)s) AS given(
        {trigger_types}, job_id bigint, job_version bigint, overlap_lock bigint, executions jsonb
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
    WHERE EXISTS (SELECT FROM django_quartz_node WHERE id = %(node)s AND NOT dead)
), moved AS (
    UPDATE django_quartz_trigger AS trigger SET {trigger_assignments} FROM won
    WHERE trigger.id = won.id AND trigger.id = ANY(ARRAY(SELECT id FROM won))
), new AS (
    SELECT nextval((SELECT pg_get_serial_sequence('django_quartz_execution', 'id')::regclass)) AS id,
        won.id AS claimed, given.*
    FROM won, jsonb_to_recordset(won.executions) AS given({execution_types})
), inserted AS (
    INSERT INTO django_quartz_execution (id, {execution_columns}) SELECT id, {execution_columns} FROM new
)"""


def write_batch(node_id: int, endings: list[EndedExecution], claims: list[Claim]) -> Written:
    claim_rows = [
        claim.trigger._asdict()
        | {
            "job_id": claim.job_id,
            "job_version": claim.job_version,
            "overlap_lock": claim.overlap_lock,
            "executions": [row._asdict() for row in claim.executions],
        }
        for claim in claims
    ]
    parameters: dict[str, int | str] = {
        "node": node_id,
        "endings": to_json_text([row._asdict() for row in endings]),
        "claims": to_json_text(claim_rows),
    }
    written = Written(set(), {})
    with database.connection().cursor() as cursor:
        cursor.execute(_statement(bool(endings), bool(claims)), parameters)
        for execution_id, trigger_id in sorted(cursor.fetchall()):
            if trigger_id is None:
                written.ended.add(execution_id)
            else:
                written.won.setdefault(trigger_id, []).append(execution_id)
    return written


@cache
def _statement(ends: bool, claims: bool) -> str:
    parts = [(_END, "SELECT id, NULL::bigint FROM ended")] * ends
    parts += [(_CLAIM, "SELECT id, claimed FROM new")] * claims
    steps, results = zip(*parts, strict=True)
    return f"WITH {','.join(steps)} {' UNION ALL '.join(results)}".format(
        ending_types=_types(Execution, EndedExecution._fields),
        ending_assignments=_assignments("ending", EndedExecution._fields),
        trigger_types=_types(Trigger, MovedTrigger._fields),
        trigger_assignments=_assignments("won", MovedTrigger._fields),
        execution_types=_types(Execution, NewExecution._fields),
        execution_columns=", ".join(NewExecution._fields),
    )


def _types(model: type[models.Model], columns: tuple[str, ...]) -> str:
    fields = {field.attname: field for field in model._meta.concrete_fields}
    return ", ".join(f"{column} {fields[column].db_type(database.connection())}" for column in columns)


def _assignments(source: str, columns: tuple[str, ...]) -> str:
    return ", ".join(f"{column} = {source}.{column}" for column in columns if column != "id")
