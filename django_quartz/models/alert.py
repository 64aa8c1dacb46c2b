from typing import ClassVar

from django.db import models
from django.utils.translation import gettext_lazy as _

from django_quartz.models.fields import DerivedField, ExactCharField
from django_quartz.models.querysets import PrimaryQuerySet

MAX_SUBJECT = 301


class AlertQuerySet(PrimaryQuerySet["Alert"]):
    def open(self) -> "AlertQuerySet":
        return self.filter(resolved_at__isnull=True)


class Alert(models.Model):
    """Something that a person should see to. Nodes open and resolve it."""

    class Kind(models.TextChoices):
        FAILING = "failing", _("Failing")
        SILENT = "silent", _("Silent")
        STUCK = "stuck", _("Stuck")
        LATE = "late", _("Late")
        NODE_LOST = "node_lost", _("Node lost")

    id = models.BigAutoField(primary_key=True)
    kind = models.CharField(_("kind"), max_length=10, choices=Kind)
    #: A durable job's key, the target of other jobs, a node's name, or what late fires lack.
    subject = ExactCharField(_("subject"), max_length=MAX_SUBJECT)
    message = models.TextField(_("message"))
    #: A traceback, or the stack of a stuck run.
    detail = models.TextField(_("detail"), blank=True)
    opened_at = models.DateTimeField(_("opened"))
    resolved_at = models.DateTimeField(_("resolved"), null=True)
    resolution = models.CharField(_("resolution"), max_length=200, blank=True)

    # Not foreign keys: an alert outlives both, and deleting either shouldn't have to look here.
    #: The durable job that is its subject.
    job_id = models.BigIntegerField(null=True)
    #: The run to look at.
    execution_id = models.BigIntegerField(null=True)

    #: Null once it is resolved, so that it leaves the unique constraint. MariaDB has no conditional ones.
    open_mark = DerivedField(
        expression=models.Case(models.When(resolved_at__isnull=True, then=1)),
        output_field=models.SmallIntegerField(null=True),
        db_persist=True,
        null=True,
        serialize=False,
    )
    #: What happened, for an alert that is never open. Being unique, it has that told once.
    event = models.CharField(max_length=60, null=True, unique=True)  # noqa: DJ001

    objects: ClassVar[AlertQuerySet] = AlertQuerySet.as_manager()  # type: ignore[assignment]

    class Meta:
        verbose_name = _("alert")
        verbose_name_plural = _("alerts")
        base_manager_name = "objects"
        default_permissions = ("view",)
        constraints = [
            models.UniqueConstraint(fields=["subject", "kind", "open_mark"], name="quartz_alert_open"),
        ]
        indexes = [models.Index(fields=["resolved_at"], name="quartz_alert_resolved")]

    def __str__(self) -> str:
        return f"{self.get_kind_display()}: {self.subject}"
