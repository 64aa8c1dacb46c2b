import logging
import time

from django.db import transaction
from django.db.models import F

from django_quartz import Job, JobContext, JobExecutionError, job
from testproject.shop.models import Member, Order, Product

logger = logging.getLogger(__name__)


@job(when="0/10 * * * * ?", name="award-points", group="shop", retries=3)
def award_points(context: JobContext) -> int:
    """Gives each member a point for every whole euro of their new orders."""
    orders = Order.objects.filter(pk__gt=context.job_data.get_int("cursor", 0)).order_by("pk")
    for order in orders:
        context.raise_if_stopped()
        with transaction.atomic():
            Member.objects.filter(pk=order.member_id).update(points=F("points") + int(order.total))
            context.checkpoint(cursor=order.pk)
    return len(orders)


@job(retries=2)
def send_reminder(order_id: int, template: str = "first") -> None:
    """Reminds a member of an order that isn't paid."""
    if Order.objects.filter(pk=order_id, paid=False).update(reminders_sent=F("reminders_sent") + 1):
        logger.info("Sent the %s reminder for order %s.", template, order_id)


@job
def send_report(report_id: int) -> str:
    """Tells a member about their orders, as often as they have chosen."""
    member = Member.objects.filter(report=report_id).first()
    return f"Told {member} of {member.orders.count()} orders." if member else "The report is gone."


@job(when="0 9 * * MON", name="send-newsletter", group="shop", data={"subject": "News from the shop"})
def send_newsletter(context: JobContext, subject: str, issue: int = 0) -> str:
    """Sends the next issue. Give it another subject with “Run with data”: only that run uses it."""
    context.job_data["issue"] = issue + 1
    return f"Sent issue {issue + 1}, “{subject}”."


class ImportCatalogue(Job):
    """Imports the supplier's catalogue, a product a second. After a stop it goes on where it was."""

    recover = True
    timeout = 3600

    def execute(self, context: JobContext) -> None:
        total = context.data.get_int("products", 1800)
        for number in range(context.job_data.get_int("imported", 0) + 1, total + 1):
            with transaction.atomic():
                product, _ = Product.objects.get_or_create(code=f"P{number:05}")
                context.checkpoint(imported=number)
            logger.info("Imported %s.", product)
            context.progress(number, total, f"Imported {product}")
            context.sleep(1)  # Stands for the supplier's slow service.
            context.raise_if_stopped()
        context.job_data["imported"] = 0


@job
def render_statements() -> None:
    """Renders statements for an hour, and never looks for a stop request. Its process is killed."""
    for page in range(1, 3601):
        print(f"Rendered page {page}.")
        time.sleep(1)  # Stands for a library that can't be interrupted.


class BadJob1(Job):
    """Divides by its flag. When that fails, it mends the flag and asks to be run again at once."""

    def execute(self, context: JobContext) -> float:
        try:
            return 4815 / context.job_data.get_int("flag")
        except ZeroDivisionError as error:
            context.job_data["flag"] = "1"
            raise JobExecutionError(error, refire_immediately=True) from error


class BadJob2(Job):
    """Always fails, and asks never to be run again."""

    def execute(self, context: JobContext) -> None:
        raise JobExecutionError("This job can't be mended.", unschedule_all_triggers=True)
