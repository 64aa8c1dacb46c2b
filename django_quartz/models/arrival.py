from collections import defaultdict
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
    """Of arrivals for one time, those whose jobs are to run again for it, because something further up has.

    So a rerun of a diamond's top fires its bottom once, and a rerun of one side fires it too.
    """
    successes = Dependency.objects.in_force().filter(on=Status.SUCCEEDED)
    above = successes.above(*(arrival.dependency.job_key for arrival in arrivals))
    if not above:
        return []
    rows = Arrival.objects.filter(dependency__in=above, scheduled_time=arrivals[0].scheduled_time)
    run_ids = dict(rows.values_list("dependency", "execution"))
    by_follower = defaultdict(list)
    for dependency in above:
        by_follower[dependency.follower_key].append(dependency)

    def newest_run_above(job_key: str) -> int:
        newest, seen, to_visit = 0, {job_key}, [job_key]
        while to_visit:
            for dependency in by_follower[to_visit.pop()]:
                newest = max(newest, run_ids.get(dependency.pk, 0))
                if dependency.job_key not in seen:
                    seen.add(dependency.job_key)
                    to_visit.append(dependency.job_key)
        return newest

    return [each for each in arrivals if newest_run_above(each.dependency.job_key) > each.execution_id]
