from datetime import timedelta

from django_quartz.models import JobDetail
from django_quartz.testing import ManualScheduler
from testproject import settings as shop_settings
from testproject.shop.models import Member, Order, Product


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
