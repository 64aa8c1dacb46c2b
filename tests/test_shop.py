from datetime import timedelta

from django_quartz.models import JobDetail
from django_quartz.testing import ManualScheduler
from testproject import settings as shop_settings
from testproject.shop.models import Member, Order, Product
from tests.support import START


def test_an_unpaid_order_gets_a_reminder_and_a_paid_one_does_not(db, client):
    with ManualScheduler(declared=["award-points"]) as scheduler:
        for total in ("12.50", "30"):
            client.post("/orders/", {"member": "m", "total": total})
        paid, unpaid = Order.objects.order_by("pk")
        client.post(f"/orders/{paid.pk}/pay/")
        scheduler.advance(minutes=2)

    assert list(Order.objects.order_by("pk").values_list("reminders_sent", flat=True)) == [0, 1]
    assert Member.objects.get().points == 42
    assert f"/orders/{unpaid.pk}/pay/" in client.get("/").text


def test_the_standing_jobs_are_declared_and_run(db, settings):
    settings.QUARTZ = shop_settings.QUARTZ
    with ManualScheduler(declared=["import-catalogue", "close-books", "clear-sessions"]) as scheduler:
        runs = scheduler.advance(timedelta(days=35))
        catalogue = JobDetail.objects.get(name="import-catalogue")
        catalogue.run_now({"products": 3})
        runs += scheduler.run_due()

    assert {run.status for run in runs} == {"succeeded"}
    assert {run.job_key for run in runs} == {
        "shop.import-catalogue",
        "shop.close-books",
        "DEFAULT.clear-sessions",
    }
    assert Product.objects.count() == 3


def test_the_nightly_pipeline_reports_the_day_before(db, settings):
    settings.QUARTZ, settings.TIME_ZONE = shop_settings.QUARTZ, "UTC"
    member = Member.objects.create(name="m")
    for total, paid in (("12.50", True), ("30", True), ("5", False)):
        Order.objects.create(member=member, total=total, paid=paid, due_at=START)
    with ManualScheduler(
        START, declared=["list-orders", "add-takings", "count-unpaid", "report"]
    ) as scheduler:
        runs = scheduler.advance(days=2)

    assert [run.result for run in runs if run.job_key == "nightly.report"] == [
        "Up to 2027-01-05: €42.50 taken, 1 unpaid.",
        "Up to 2027-01-06: €0.00 taken, 0 unpaid.",
    ]
