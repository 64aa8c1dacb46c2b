from datetime import timedelta
from typing import Any

from django.db import models, transaction
from django.db.models.signals import post_delete
from django.dispatch import receiver

from django_quartz import schedule, unschedule
from django_quartz.models import ScheduleField


class Member(models.Model):
    name = models.CharField(max_length=100, unique=True)
    points = models.PositiveIntegerField(default=0)

    def __str__(self) -> str:
        return self.name


class Order(models.Model):
    member = models.ForeignKey(Member, models.CASCADE, related_name="orders")
    total = models.DecimalField(max_digits=8, decimal_places=2)
    due_at = models.DateTimeField()
    paid = models.BooleanField(default=False)
    reminders_sent = models.PositiveIntegerField(default=0)

    def __str__(self) -> str:
        return f"Order {self.pk}"


class Product(models.Model):
    code = models.CharField(max_length=20, unique=True)

    def __str__(self) -> str:
        return self.code


class Report(models.Model):
    """A member's wish for a report of their orders."""

    member = models.OneToOneField(Member, models.CASCADE)
    when = ScheduleField(min_interval=timedelta(hours=1))

    def __str__(self) -> str:
        return f"Report for {self.member}"

    @transaction.atomic
    def save(self, **options: Any) -> None:
        before = self.stored_schedule()
        super().save(**options)
        if (when := self.stored_schedule()) != before:
            target, data = "testproject.shop.jobs.send_report", {"report_id": self.pk}
            schedule(target, when, name=f"report-{self.pk}", data=data, replace=True)

    def stored_schedule(self) -> Any:
        return Report.objects.select_for_update().filter(pk=self.pk).values_list("when", flat=True).first()


@receiver(post_delete, sender=Report)
def unschedule_report(instance: Report, **_: Any) -> None:
    unschedule(f"report-{instance.pk}")
