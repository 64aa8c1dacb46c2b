"""What is still known of the successful runs that `keep_successes` has removed."""

from typing import ClassVar

from django.db import models

from django_quartz.models.fields import InstantField
from django_quartz.models.querysets import PrimaryQuerySet


class Thinning(models.Model):
    """How far a job's history lacks successes. It is no column of the job, whose row claims need."""

    #: The job's id.
    id = models.BigIntegerField(primary_key=True)
    #: The highest id of a removed run. After it, the job's history is whole.
    last_run_id = models.BigIntegerField(default=0)
    #: The latest scheduled time of a removed run. Up to it, a fire with no success may have had one.
    scheduled_through = InstantField(null=True)

    objects: ClassVar[PrimaryQuerySet["Thinning"]] = PrimaryQuerySet.as_manager()  # type: ignore[assignment]

    class Meta:
        base_manager_name = "objects"
        default_permissions = ()

    def __str__(self) -> str:
        return f"Job {self.pk}, through run #{self.last_run_id}"


class SpentFire(models.Model):
    """Stands in for the removed run of a trigger's last fire, as the proof that a one-off has fired."""

    id = models.BigAutoField(primary_key=True)
    trigger_id = models.BigIntegerField()
    nominal_time = InstantField(db_index=True)

    objects: ClassVar[PrimaryQuerySet["SpentFire"]] = PrimaryQuerySet.as_manager()  # type: ignore[assignment]

    class Meta:
        base_manager_name = "objects"
        default_permissions = ()
        indexes = [models.Index(fields=["trigger_id", "nominal_time"], name="quartz_spent_fire")]

    def __str__(self) -> str:
        return f"Trigger {self.trigger_id}, for {self.nominal_time}"
