from typing import Any, ClassVar

from django.db import models

from django_quartz.models.fields import ExactCharField
from django_quartz.models.querysets import PrimaryQuerySet, jobs, key_of_job


class DependencyQuerySet(PrimaryQuerySet["Dependency"]):
    def in_force(self) -> "DependencyQuerySet":
        """A row stays when its trigger is unscheduled, retired or given times, and then means nothing."""
        has_ended = models.Q(trigger__completed_at__isnull=False) | models.Q(trigger__retired=True)
        return self.filter(~has_ended, trigger__next_fire_time=None)

    def with_follower_key(self) -> Any:
        """Gives each row the key of its trigger's job, as `follower_key`."""
        return self.annotate(follower_key=key_of_job("trigger__job__"))

    def above(self, *job_keys: str) -> list[Any]:
        """These jobs', those of the jobs that they follow, and so on, each with its `follower_key`."""
        found = []
        seen, newest = set(job_keys), set(job_keys)
        while newest:
            rows = self.filter(trigger__job__in=jobs().with_keys(newest)).with_follower_key()
            level = list(rows.order_by("pk"))
            found += level
            newest = {row.job_key for row in level} - seen
            seen |= newest
        return found


class Dependency(models.Model):
    """One of the jobs that an After trigger follows, where that job's endings can look it up.

    It goes by key, so a job that is deleted and made again is followed still.
    """

    id = models.BigAutoField(primary_key=True)
    trigger = models.ForeignKey("Trigger", models.CASCADE, related_name="dependencies")
    #: The key as the schedule gives it, and as `context.upstream` has it.
    given_key = ExactCharField(max_length=301)
    #: The key that the job has now. They differ after it was renamed.
    job_key = ExactCharField(max_length=301)
    on = models.CharField(max_length=10)

    objects: ClassVar[DependencyQuerySet] = DependencyQuerySet.as_manager()  # type: ignore[assignment]

    class Meta:
        base_manager_name = "objects"
        default_permissions = ()
        indexes = [models.Index(fields=["job_key"], name="quartz_dependency_key")]

    def __str__(self) -> str:
        return f"Trigger #{self.trigger_id} after {self.job_key}"
