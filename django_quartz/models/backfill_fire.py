from typing import ClassVar

from django.db import models

from django_quartz.models.fields import InstantField
from django_quartz.models.querysets import PrimaryQuerySet


class BackfillFire(models.Model):
    """One of a backfill's times. The backfill is a trigger, whose `times_fired` is the number of its next."""

    id = models.BigAutoField(primary_key=True)
    backfill = models.ForeignKey("Trigger", models.CASCADE, related_name="+", db_index=False)
    number = models.BigIntegerField()
    time = InstantField()
    nominal = InstantField()
    previous = InstantField(null=True)
    #: The id of the job's latest rerun when this was queued. A later one for its time takes its place.
    last_rerun_id = models.BigIntegerField()

    objects: ClassVar[PrimaryQuerySet["BackfillFire"]] = PrimaryQuerySet.as_manager()  # type: ignore[assignment]

    class Meta:
        base_manager_name = "objects"
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["backfill", "number"], name="quartz_backfill_fire")]

    def __str__(self) -> str:
        return f"Fire {self.number} of backfill {self.backfill_id}"
