from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError

from django_quartz import Cron, Every
from django_quartz.models import JobDetail, Trigger
from django_quartz.testing import ManualScheduler
from testproject import settings as shop_settings
from testproject.shop.models import Member, Order, Product, Report
from tests.admin.pages import Page
from tests.support import START, utc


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


@pytest.fixture
def member(scheduler):
    return Member.objects.create(name="m")


def save_report(client, member, **typed):
    address = f"/members/{member.pk}/report/"
    shown = Page(client, client.get(address)).values
    response = client.post(address, shown | {f"when-{name}": value for name, value in typed.items()})
    assert response.status_code == 302, response.context["form"].errors


def test_a_member_chooses_and_changes_when_their_report_is_sent(client, scheduler, member):
    save_report(client, member, kind="monthly", day_of_month="30", time_of_day="9:00", tz="Europe/Berlin")
    runs = scheduler.advance(days=60)
    save_report(client, member, day_of_month="-1")
    runs += scheduler.advance(days=30)

    times = [utc(2027, 1, 30, 8), utc(2027, 2, 28, 8), utc(2027, 3, 31, 7)]
    assert [(run.scheduled_time, run.result) for run in runs] == [(t, "Told m of 0 orders.") for t in times]


def test_an_unchanged_save_neither_fires_nor_moves_a_report_even_once_pruned(client, scheduler, member):
    save_report(client, member, kind="every", interval="2 hours", repeat="1")
    scheduler.advance(hours=1)

    save_report(client, member)
    assert [run.scheduled_time for run in scheduler.advance(days=1)] == [START + timedelta(hours=2)]
    JobDetail.objects.all().delete()
    save_report(client, member)
    assert scheduler.advance(days=1) == []


@pytest.mark.parametrize("minutes", ["1", "1,2,4,6"])
def test_a_rule_fires_as_the_form_checked_it_whenever_the_trigger_began(client, scheduler, member, minutes):
    """Counted from the trigger's even minute, one would never fire, and the other too often."""
    save_report(client, member, kind="cron", expression="@yearly")
    scheduler.advance(seconds=150)

    save_report(client, member, kind="rule", rule=f"FREQ=MINUTELY;INTERVAL=2;BYMINUTE={minutes}")

    assert Trigger.objects.get().preview(2) == [utc(2027, 1, 4, 13, 1), utc(2027, 1, 4, 14, 1)]


def test_a_schedule_that_is_not_saved_is_not_scheduled(member):
    report = Report.objects.create(member=member, when="@daily")
    report.when = Cron("@hourly")

    report.save(update_fields=["member"])

    assert Report.objects.get().when == Trigger.objects.get().schedule == Cron("@daily")


@pytest.mark.parametrize("way", ["page", "member", "reports"])
def test_deleting_a_member_or_the_report_unschedules_it(client, scheduler, member, way):
    Report.objects.create(member=member, when="@daily")
    other = Report.objects.create(member=Member.objects.create(name="other"), when="@daily")

    if way == "page":
        client.post(f"/members/{member.pk}/delete/")
    elif way == "member":
        member.delete()
    else:
        Report.objects.filter(member=member).delete()

    assert [run.job.name for run in scheduler.advance(days=1)] == [f"report-{other.pk}"]


def test_a_report_that_cannot_be_scheduled_is_not_stored(member):
    report = Report.objects.create(member=member, when=Every(days=1))
    report.when = Cron("0 0 0 30 2 ?")

    with pytest.raises(ValidationError):
        report.save()

    assert Report.objects.get().when == Trigger.objects.get().schedule == Every(days=1)
