"""Plain code that knows nothing of the scheduler. The settings name it as a target."""

from django.db.models import Sum

from testproject.shop.models import Order


class Books:
    def close(self) -> str:
        """Adds up the paid orders."""
        return f"{Order.objects.filter(paid=True).aggregate(total=Sum('total'))['total'] or 0:.2f}"
