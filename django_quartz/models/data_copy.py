"""Data that further attempts at a fire need whole, and that is too large for each run's row."""

from datetime import datetime, timedelta
from hashlib import sha256
from typing import Any, ClassVar

from django.core.exceptions import ValidationError
from django.db import models

from django_quartz import db
from django_quartz.jobs.excerpt import MAX_BYTES, size_of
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
    #: A run that was found to need it. While that is there, pruning needn't look for others.
    needed_by = models.BigIntegerField(default=0)

    objects: ClassVar[PrimaryQuerySet["DataCopy"]] = PrimaryQuerySet.as_manager()  # type: ignore[assignment]

    class Meta:
        base_manager_name = "objects"
        default_permissions = ()

    def __str__(self) -> str:
        return f"Data of job {self.job_id}"


def share_copy(job_id: int, text: str, data: dict[str, Any], now: datetime) -> str:
    """Sees to it that there is a copy of `data`, whose JSON is `text`. Returns its key."""
    key = sha256(f"{job_id} {text}".encode()).hexdigest()
    row = DataCopy.objects.filter(key=key)
    used_at = row.values_list("used_at", flat=True).first()
    if used_at and (used_at > now - _RENEW_AFTER or row.update(used_at=now)):
        return key
    copy = DataCopy(key=key, job_id=job_id, data=data, used_at=now)
    DataCopy.objects.bulk_create([copy], ignore_conflicts=True)  # Another node may be first.
    return key


def read_copy(key: str) -> Any:
    for data in DataCopy.objects.filter(key=key).values_list("data", flat=True):
        return data
    raise ValidationError("Its data is no longer in the history.")


def is_small_work(data: Any) -> bool:
    """Whether superseded data may stand in a run's row, which has it in `data` too."""
    return size_of(data) <= MAX_BYTES // 2


def work_of_run(job_id: int, run_id: int, work: dict[str, Any]) -> dict[str, Any]:
    """What a running execution notes as `superseded`. Its checkpoints change it, so it shares no copy."""
    if is_small_work(work["data"]):
        return work
    key, values = f"run-{run_id}", {"data": work["data"], "used_at": db.now(), "needed_by": run_id}
    # Looking first, since on MySQL an update that finds no row may lock a gap.
    if ids := DataCopy.objects.filter(key=key).ids():
        DataCopy.objects.filter(pk__in=ids).update(**values)
    else:
        DataCopy.objects.create(key=key, job_id=job_id, **values)
    return {"target": work["target"], "whole": key}
