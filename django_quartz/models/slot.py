from typing import ClassVar

from django.db import models

from django_quartz.models.fields import ExactCharField, InstantField
from django_quartz.models.querysets import PrimaryQuerySet
from django_quartz.validation import MAX_GROUP


class Slot(models.Model):
    """A place for one run of a limited group. A node uses those whose number is below its limit.

    It is taken while its execution has a Checkpoint row. So whatever ends a run frees it, without a write.
    """

    id = models.BigAutoField(primary_key=True)
    group = ExactCharField(max_length=MAX_GROUP)
    number = models.PositiveIntegerField()
    #: The run that took it last, or 0. That row may have been pruned.
    execution_id = models.BigIntegerField(default=0)
    #: A note on the whole group, which is left on any slot that isn't locked. The latest one counts:
    #: at `noted_at`, the group had been full since `full_since`, or wasn't full.
    noted_at = InstantField(null=True)
    full_since = InstantField(null=True)

    objects: ClassVar[PrimaryQuerySet["Slot"]] = PrimaryQuerySet.as_manager()  # type: ignore[assignment]

    class Meta:
        base_manager_name = "objects"
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["group", "number"], name="quartz_slot_key")]

    def __str__(self) -> str:
        return f"Slot {self.number} of {self.group}"
