"""Data that further attempts at a fire need whole, and that is too large or too secret for a run's row."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any, ClassVar

from django.core.exceptions import ValidationError
from django.db import models

from django_quartz import db
from django_quartz.jobs.excerpt import MAX_BYTES, read_map, size_of
from django_quartz.jobs.secrets import find_secrets
from django_quartz.models.querysets import PrimaryQuerySet

#: `used_at` may be this far behind, so that a frequent job doesn't write it with each run.
_RENEW_AFTER = timedelta(minutes=1)
#: By then, a claim that was planned with a copy has been written or dropped.
IDLE_AFTER = timedelta(minutes=10)


class DataCopy(models.Model):
    """One for all the runs of a job that had this data. It goes when the last of them has."""

    id = models.BigAutoField(primary_key=True)
    key = models.CharField(max_length=64, unique=True)
    job_id = models.BigIntegerField()
    data = models.JSONField()
    used_at = models.DateTimeField()
    #: The last run that needs it, or 0 if pruning has yet to look. It stays while that run does.
    needed_by = models.BigIntegerField(default=0)

    objects: ClassVar[PrimaryQuerySet["DataCopy"]] = PrimaryQuerySet.as_manager()  # type: ignore[assignment]

    class Meta:
        base_manager_name = "objects"
        default_permissions = ()

    def __str__(self) -> str:
        return f"Data of job {self.job_id}"


def copy_of(job_id: int, text: str) -> DataCopy:
    """An unsaved copy of data, from its JSON."""
    return DataCopy(key=sha256(f"{job_id} {text}".encode()).hexdigest(), job_id=job_id, data=read_map(text))


def store_copies(copies: Iterable[DataCopy], now: datetime) -> None:
    """Sees to it that these are there, before the runs that refer to them are."""
    wanted = {copy.key: copy for copy in copies}
    if not wanted:
        return
    for key, used_at in DataCopy.objects.filter(key__in=wanted).values_list("key", "used_at"):
        if used_at > now - _RENEW_AFTER or DataCopy.objects.filter(key=key).update(used_at=now, needed_by=0):
            del wanted[key]
    for copy in wanted.values():
        copy.used_at = now
    # Another node may be first. In one order, they can't wait for each other.
    DataCopy.objects.bulk_create([wanted[key] for key in sorted(wanted)], ignore_conflicts=True)


def read_copy(key: str) -> Any:
    for data in DataCopy.objects.filter(key=key).values_list("data", flat=True):
        return data
    raise ValidationError("Its data is no longer in the history.")


def may_stand_in_row(data: Any) -> bool:
    """Of superseded data, which a run's row has in `data` too."""
    return size_of(data) <= MAX_BYTES // 2 and not find_secrets(data)


def work_of_run(job_id: int, run_id: int, work: dict[str, Any]) -> dict[str, Any]:
    """What a running execution notes as `superseded`. Its checkpoints change it, so it shares no copy."""
    if may_stand_in_row(work["data"]):
        return work
    key, values = f"run-{run_id}", {"data": work["data"], "used_at": db.now(), "needed_by": run_id}
    # Looking first, since on MySQL an update that finds no row may lock a gap.
    if ids := DataCopy.objects.filter(key=key).ids():
        DataCopy.objects.filter(pk__in=ids).update(**values)
    else:
        DataCopy.objects.create(key=key, job_id=job_id, **values)
    return {"target": work["target"], "whole": key}
