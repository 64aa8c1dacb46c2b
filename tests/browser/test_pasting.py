from playwright.sync_api import expect

from django_quartz import Cron
from django_quartz.models import Calendar, Trigger
from tests.admin.pages import url
from tests.support import make_job


def test_a_pasted_crontab_is_previewed_and_saved_in_its_zone(page):
    page.goto(f"{url('trigger', 'add')}?job={make_job().pk}")
    expression = page.locator("[name=expression]")

    expression.fill("H 4 * * *")
    expect(page.get_by_text("H is Jenkins's way")).to_be_visible()
    expression.fill("CRON_TZ=Asia/Tokyo 30 7 * * 1-5 /usr/bin/backup")
    expect(page.get_by_text("At 07:30 on Monday to Friday (Asia/Tokyo)")).to_be_visible()
    with page.expect_navigation():
        page.locator("[name=_save]").first.click()

    assert Trigger.objects.get().schedule == Cron("30 7 * * 1-5", "Asia/Tokyo")


def test_a_calendars_holidays_follow_the_year_that_is_shown(page):
    page.goto(f"{url(Calendar.objects.create(name='closed', exclude_holidays='DE'))}?year=2027")
    expect(page.get_by_text("Bayern (DE-BY)")).to_be_hidden()
    page.get_by_text("Its regions may have more").click()
    expect(page.get_by_text("Bayern (DE-BY)")).to_be_visible()

    page.locator("a[rel=next]").click()

    expect(page.get_by_text("Public holidays of Germany (DE) in 2028")).to_be_visible()
