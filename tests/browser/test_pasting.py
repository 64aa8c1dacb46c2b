import pytest
from playwright.sync_api import expect

from django_quartz import Cron
from django_quartz.models import Calendar, Trigger
from tests.admin.pages import url
from tests.support import make_job


def test_a_pasted_crontab_is_previewed_and_saved_in_its_zone(page):
    page.goto(f"{url('trigger', 'add')}?job={make_job().pk}")
    expression = page.locator("[name=schedule-expression]")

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


def test_the_lines_of_a_pasted_crontab_stay_apart_and_enter_saves(page):
    page.goto(url(make_job().add_trigger("@daily")))
    expression = page.locator("[name=schedule-expression]")

    def paste(text):
        expression.clear()
        page.keyboard.insert_text(text)

    paste("30 7 * * 1-5 /usr/bin/a\n# evening\n0 19 * * * /usr/bin/b")
    expect(page.get_by_text("several schedules")).to_be_visible()
    paste("MAILTO=ops@example.com\n# m h dom mon dow command\n30 7 * * 1-5 /usr/bin/backup\n")
    expect(page.get_by_text("At 07:30 on Monday to Friday")).to_be_visible()
    with page.expect_navigation():
        expression.press("Enter")

    assert Trigger.objects.get().schedule == Cron("30 7 * * 1-5")


@pytest.mark.parametrize("field", ["exclude_dates", "exclude_cron"])
def test_a_refused_calendar_opens_at_its_mistake(page, field):
    page.goto(url(Calendar.objects.create(name="closed")))
    page.locator(f"[name={field}]").fill("soon")

    with page.expect_navigation():
        page.locator("[name=_save]").first.click()

    expect(page.locator(f".field-{field} .errorlist")).to_be_in_viewport()
