from collections.abc import Sequence
from typing import ClassVar

from django.db import models

from django_quartz.jobs.outcome import Status
from django_quartz.models.dependency import Dependency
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


def outdated(arrivals: Sequence[Arrival]) -> list[Arrival]:
    """Those whose jobs are to run again for their time, because something further up has.

    So a rerun of a diamond's top fires its bottom once, and a rerun of one side fires it too.
    """
    successes = Dependency.objects.in_force().filter(on=Status.SUCCEEDED)
    found = []
    for arrival in arrivals:
        above = successes.above(arrival.dependency.job_key)
        newer = Arrival.objects.filter(
            dependency__in=[each.pk for each in above],
            scheduled_time=arrival.scheduled_time,
            execution__gt=arrival.execution_id,
        )
        if newer.exists():
            found.append(arrival)
    return found
