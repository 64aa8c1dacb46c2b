"""The nightly report: two counts of the day before, side by side, and then their summary."""

from datetime import timedelta

from django.db.models import Sum

from django_quartz import JobContext
from testproject.shop.models import Order


def list_orders(context: JobContext) -> list[int]:
    """Finds the orders that fell due in the day before its scheduled time. Try a backfill of last week."""
    end = context.scheduled_time
    orders = Order.objects.filter(due_at__gte=end - timedelta(days=1), due_at__lt=end)
    return list(orders.values_list("pk", flat=True))


def add_takings(context: JobContext) -> str:
    """Adds up those that were paid."""
    paid = Order.objects.filter(pk__in=context.upstream["nightly.list-orders"].result, paid=True)
    return f"{paid.aggregate(total=Sum('total', default=0))['total']:.2f}"


def count_unpaid(context: JobContext) -> int:
    """Counts those that weren't."""
    return Order.objects.filter(pk__in=context.upstream["nightly.list-orders"].result, paid=False).count()


def report(context: JobContext) -> str:
    """Sums up the day, once both counts are in."""
    takings = context.upstream["nightly.add-takings"].result
    unpaid = context.upstream["nightly.count-unpaid"].result
    return f"Up to {context.scheduled_time:%Y-%m-%d}: €{takings} taken, {unpaid} unpaid."
