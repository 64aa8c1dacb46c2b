"""schedule() and its kin: a job with one trigger, both under one name."""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, NamedTuple, Unpack
from uuid import uuid4

from django.core.exceptions import ValidationError
from django.db import IntegrityError, transaction

from django_quartz.jobs.decorator import When
from django_quartz.jobs.options import OPTION_NAMES, OptionArguments
from django_quartz.jobs.registry import registry
from django_quartz.jobs.values import same_json
from django_quartz.models import database
from django_quartz.models.calendar import Calendar
from django_quartz.models.job_detail import MAX_GROUP, JobDetail
from django_quartz.models.trigger import MAX_NAME, Trigger
from django_quartz.validation import check_keys, check_name, explain, invalid

JOB_ARGUMENTS = ("group", "description", "data", *OPTION_NAMES)
TRIGGER_ARGUMENTS = ("start_at", "end_at", "on_excluded", "misfire", "priority", "jitter")
_ARGUMENTS = ("target", "when", "name", "calendar", "replace", *JOB_ARGUMENTS, *TRIGGER_ARGUMENTS)


class ScheduleArguments(OptionArguments, total=False):
    name: str | None
    group: str
    description: str
    data: Mapping[str, Any] | None
    start_at: datetime | None
    end_at: datetime | None
    calendar: Calendar | str | None
    on_excluded: str
    misfire: str
    priority: int
    jitter: float
    replace: bool


def schedule(target: object, when: When, **arguments: Unpack[ScheduleArguments]) -> Trigger:
    """Stores a job that isn't durable, with one trigger, in the caller's transaction."""

    def store() -> Trigger:
        wanted = _build({**arguments, "target": target, "when": when}, {})
        return _put(wanted, is_named=arguments.get("name") is not None)

    return database.write(store)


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
                    wanted.append(_build(item, calendars))
                except ValidationError as error:
                    raise ValidationError(f"Item {count}: {explain(error)}") from error
            _put_many(wanted)
        database.wake_schedulers()
    return count


def unschedule(name: str, group: str = "DEFAULT") -> bool:
    """Completes the triggers of the job of this name. Returns whether it had anything left to run."""
    check_name("name", name, MAX_NAME)
    check_name("group", group, MAX_GROUP)
    return database.write(JobDetail.objects.filter(group=group, name=name).unschedule) > 0


class _Wanted(NamedTuple):
    job: JobDetail
    trigger: Trigger
    replace: bool


def _build(arguments: Mapping[str, Any], calendars: dict[str, Calendar | None]) -> _Wanted:
    if not isinstance(arguments, Mapping) or not {"target", "when"} <= arguments.keys():
        raise ValidationError('Give a dict with at least "target" and "when".')
    check_keys(arguments, _ARGUMENTS, "argument")
    target = registry.resolve(arguments["target"])
    name = arguments.get("name")
    if name is None:
        name = f"{target.path.rpartition('.')[2][:100]}-{uuid4().hex}"
    job = JobDetail(name=name, target=target.path, durable=False, **pick(arguments, JOB_ARGUMENTS))
    job.validate()
    job.definition = {"data": job.data}
    calendar = arguments.get("calendar")
    if calendar is not None and str(calendar) not in calendars:
        calendars[str(calendar)] = Calendar.objects.hold(calendar)
    trigger = Trigger(
        job=job,
        name=name,
        schedule=arguments["when"],
        calendar=None if calendar is None else calendars[str(calendar)],
        **pick(arguments, TRIGGER_ARGUMENTS),
    )
    trigger.validate()
    return _Wanted(job, trigger, bool(arguments.get("replace")))


def pick(arguments: Mapping[str, Any], names: Iterable[str]) -> dict[str, Any]:
    return {name: arguments[name] for name in names if name in arguments}


def _put(wanted: _Wanted, *, is_named: bool = True) -> Trigger:
    job, trigger, _ = wanted
    same_key = JobDetail.objects.filter(group=job.group, name=job.name).locked()
    if is_named and (stored := same_key.first()):
        return _replace(stored, wanted)
    now = job.created_at = database.now()
    start_at = trigger.start_at
    trigger.begin(now)
    try:
        with transaction.atomic(using=database.alias()):
            job.commit()
    except ValidationError:  # Another transaction has just taken the name.
        trigger.start_at = start_at
        return _replace(same_key.get(), wanted)
    trigger.job = job
    trigger.commit(now)
    return trigger


def _replace(stored: JobDetail, wanted: _Wanted) -> Trigger:
    if stored.durable or stored.declared:
        kind = "declared" if stored.declared else "durable"
        raise invalid("name", f"{stored.key} is a {kind} job. Use another name, or its add_trigger().")
    was_live = stored.triggers.regular().filter(next_fire_time__isnull=False).exists()
    is_same_work = stored.code is wanted.job.code and same_json(stored.definition, wanted.job.definition)
    # What runs have stored stays with the work that they did it for.
    kept_data = stored.data
    for field in ("target", "description", "data", "definition", *OPTION_NAMES):
        setattr(stored, field, getattr(wanted.job, field))
    trigger = stored.put_trigger(wanted.trigger, replace=wanted.replace)
    if is_same_work and (was_live or trigger.next_fire_time is None):
        stored.data = kept_data
    stored.commit()
    return trigger


def _put_many(batch: list[_Wanted]) -> None:
    jobs = JobDetail.objects.filter(
        group__in={wanted.job.group for wanted in batch}, name__in={wanted.job.name for wanted in batch}
    )
    taken = set(jobs.values_list("group", "name"))
    new, known = list[_Wanted](), list[_Wanted]()
    for wanted in batch:
        key = wanted.job.group, wanted.job.name
        (known if key in taken else new).append(wanted)
        taken.add(key)
    now = database.now()
    try:
        with transaction.atomic(using=database.alias()):
            for wanted in new:
                wanted.job.created_at = now
            JobDetail.objects.bulk_create(wanted.job for wanted in new)
    except IntegrityError:  # Another transaction has just taken one of the names.
        new, known = [], batch
    if new and new[0].job.pk is None:  # MySQL doesn't return the keys.
        ids = {(group, name): pk for group, name, pk in jobs.values_list("group", "name", "pk")}
        for job, *_ in new:
            job.pk = ids[job.group, job.name]
    for job, trigger, _ in new:
        trigger.job = job
        try:
            trigger.begin(now)
        except ValidationError as error:
            raise ValidationError(f"{job.key}: {explain(error)}") from error
        trigger.follow_job(now)
    Trigger.objects.bulk_create(wanted.trigger for wanted in new)
    for wanted in known:
        _put(wanted)
