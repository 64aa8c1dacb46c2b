"""schedule_many(): the rules of schedule(), with a few statements for each batch."""

from collections.abc import Iterable, Mapping, Sequence
from operator import itemgetter
from typing import Any

from django.core.exceptions import ValidationError
from django.db import IntegrityError, models, transaction

from django_quartz.models import Calendar, JobDetail, Trigger, database
from django_quartz.models.scheduling import Wanted, build, put
from django_quartz.store.columns import adapt, to_json_text
from django_quartz.validation import explain


def schedule_many(items: Iterable[Mapping[str, Any]]) -> int:
    """schedule() for each dict of arguments: all of them, or none. Returns how many there were."""
    count = 0
    calendars: dict[str, Calendar | None] = {}
    with database.writing():
        for batch in database.batches(items):
            wanted = []
            for item in batch:
                count += 1
                try:
                    wanted.append(build(item, calendars))
                except ValidationError as error:
                    raise ValidationError(f"Item {count}: {explain(error)}") from error
            _put_many(wanted)
        database.wake_schedulers()
    return count


def _put_many(batch: list[Wanted]) -> None:
    jobs = JobDetail.objects.filter(
        group__in={wanted.job.group for wanted in batch}, name__in={wanted.job.name for wanted in batch}
    )
    taken = set(jobs.values_list("group", "name"))
    new, known = list[Wanted](), list[Wanted]()
    now = database.now()
    for wanted in batch:
        key = wanted.job.group, wanted.job.name
        (known if key in taken else new).append(wanted)
        taken.add(key)
        wanted.job.created_at = now
    try:
        with transaction.atomic(using=database.alias()):
            _insert(JobDetail, [wanted.job for wanted in new])
    except IntegrityError:  # Another transaction has just taken one of the names.
        new, known = [], batch
    ids = {(group, name): pk for group, name, pk in jobs.values_list("group", "name", "pk")}
    for job, trigger, _ in new:
        job.pk = ids[job.group, job.name]
        trigger.job = job
        try:
            trigger.begin(now)
        except ValidationError as error:
            raise ValidationError(f"{job.key}: {explain(error)}") from error
        trigger.follow_job(now)
    _insert(Trigger, [wanted.trigger for wanted in new])
    for wanted in known:
        put(wanted)


def _insert(model: type[models.Model], instances: Sequence[models.Model]) -> None:
    if not instances:
        return
    connection, table = database.connection(), model._meta.db_table
    columns = tuple(field.attname for field in model._meta.concrete_fields if not field.primary_key)
    names = ", ".join(map(connection.ops.quote_name, columns))
    rows = map(itemgetter(*columns), map(vars, instances))
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute(
                f"INSERT INTO {table} ({names}) "
                f"SELECT {names} FROM jsonb_populate_recordset(NULL::{table}, %s)",
                [to_json_text([dict(zip(columns, row, strict=True)) for row in rows])],
            )
        else:
            cursor.executemany(
                f"INSERT INTO {table} ({names}) VALUES ({', '.join(['%s'] * len(columns))})",
                [adapt(connection, model, columns, row) for row in rows],
            )
