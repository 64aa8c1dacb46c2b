from typing import ClassVar

from django.db import models

from django_quartz.models.fields import InstantField
from django_quartz.models.querysets import PrimaryQuerySet


class Arrival(models.Model):
    """An upstream job's latest success for one scheduled time. From these a trigger knows when all are in."""

    id = models.BigAutoField(primary_key=True)
    dependency = models.ForeignKey("Dependency", models.CASCADE, related_name="arrivals", db_index=False)
    scheduled_time = InstantField()
    execution = models.ForeignKey("Execution", models.CASCADE, related_name="+", db_constraint=False)
    #: Whether its trigger has yet to fire for it, for want of another job.
    is_waiting = models.BooleanField(default=True)

    objects: ClassVar[PrimaryQuerySet["Arrival"]] = PrimaryQuerySet.as_manager()  # type: ignore[assignment]

    class Meta:
        base_manager_name = "objects"
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(fields=["dependency", "scheduled_time"], name="quartz_arrival_key")
        ]
        indexes = [
            models.Index(fields=["dependency", "is_waiting", "scheduled_time"], name="quartz_arrival_waiting")
        ]

    def __str__(self) -> str:
        return f"Arrival of run #{self.execution_id}"
