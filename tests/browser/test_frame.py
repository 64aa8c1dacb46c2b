"""What the admin or its theme puts around our pages works with them."""

import re
from pathlib import Path

import pytest
from playwright.sync_api import expect

from django_quartz import Every
from django_quartz.models import Calendar, JobDetail, Trigger
from django_quartz.testing import ManualScheduler
from tests.admin.pages import url
from tests.admin.scenery import make_rows, pages
from tests.admin.targets import jobs
from tests.browser.controls import choose_filter, run_action, search, tick
from tests.support import make_job

FAINT_TEXT = Path(__file__).with_name("faint_text.js").read_text()


def listed(page):
    return page.locator("#result_list tbody tr")


def test_a_list_is_searched_filtered_and_acted_on(page):
    wanted, _other = make_job(name="wanted"), make_job(name="other")
    make_job(name="wanted too", group="elsewhere")
    page.goto(url("jobdetail"))

    search(page, "wanted")
    expect(listed(page)).to_have_count(2)
    choose_filter(page, "DEFAULT")
    expect(listed(page)).to_have_count(1)
    tick(page, wanted)
    run_action(page, "Pause")

    expect(page.get_by_text("Paused 1 job.")).to_be_visible()
    expect(listed(page)).to_have_count(1)
    assert JobDetail.objects.get(paused=True) == wanted


def test_a_row_is_ticked_and_acted_on_from_a_phone(open_page):
    job = make_job()
    page = open_page(viewport={"width": 375, "height": 700}, is_mobile=True)
    page.goto(url("jobdetail"))

    tick(page, job)
    run_action(page, "Pause")

    assert JobDetail.objects.get().paused


def test_a_long_list_is_paged_and_all_of_it_is_acted_on_after_a_question(page):
    job = make_job()
    for number in range(52):
        job.add_trigger(Every(hours=1), name=f"t{number}")
    page.goto(url("trigger"))
    page.get_by_role("link", name="2", exact=True).first.click()
    expect(listed(page)).to_have_count(2)
    page.wait_for_load_state()

    page.locator("#action-toggle").check()
    page.get_by_text("Select all 52").click()
    run_action(page, "Unschedule")
    assert not Trigger.objects.filter(unscheduled=True).exists()
    page.get_by_role("button", name="Yes, unschedule").click()

    expect(page.get_by_text("Unscheduled 52 triggers.")).to_be_visible()


def test_a_calendar_is_added_from_its_list_and_deleted_there(page):
    page.goto(url("calendar"))

    page.locator(f"a[href='{url('calendar', 'add')}']:visible").last.click()
    page.get_by_label("Name:").fill("closed")
    page.get_by_role("button", name="Save", exact=True).click()
    page.wait_for_url(url("calendar"))
    tick(page, Calendar.objects.get())
    run_action(page, "Delete selected calendars")
    with page.expect_navigation():
        page.get_by_role("button", name=re.compile("^Yes")).click()

    assert not Calendar.objects.exists()


def test_folded_fields_open_and_added_triggers_can_be_removed(page):
    page.goto(url(make_job()))

    page.locator("summary", has_text="Options").click()
    page.get_by_label("Retries:").fill("3")
    for _ in range(2):
        page.get_by_text("Add another Trigger").click()
    page.locator("#triggers-1").get_by_label("Expression", exact=True).fill("@daily")
    page.locator("#triggers-1 summary").click()
    page.locator("#triggers-1").get_by_label("Priority:").fill("9")
    page.locator("#triggers-0").get_by_role("button", name="Remove", exact=True).click()
    page.get_by_role("button", name="Save", exact=True).click()
    page.wait_for_url(url("jobdetail"))

    assert Trigger.objects.values_list("job__retries", "priority").get() == (3, 9)


def test_a_triggers_job_is_added_in_a_popup(page):
    page.goto(url("trigger", "add"))

    with page.expect_popup() as opened:
        page.locator("#add_id_job").click()
    popup = opened.value
    popup.locator("#id_name").fill("new")
    popup.get_by_label("Target:").select_option("tests.admin.targets.jobs.loop")
    with popup.expect_event("close"):
        popup.get_by_role("button", name="Save", exact=True).click(no_wait_after=True)

    expect(page.locator("#id_job")).to_have_value(str(JobDetail.objects.get().pk))


def test_a_job_is_run_with_data(page):
    page.goto(url(make_job(jobs.remind)))

    page.get_by_role("link", name="Run with data…").click()
    page.wait_for_load_state()
    page.locator("[name=data-key]").fill("customer_id")
    page.locator("[name=data-value]").first.fill("7")
    page.get_by_role("button", name="Run now").click()

    expect(page.get_by_text("Queued 1 run.")).to_be_visible()
    assert Trigger.objects.get().data == {"customer_id": 7}


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_every_page_opens_and_can_be_read(open_page, scheme):
    with ManualScheduler() as scheduler:
        addresses = [address for address in pages(make_rows(scheduler)) if not address.endswith("/live/")]
        page, faint = open_page(color_scheme=scheme), {}

        for address in addresses:
            assert page.goto(address).ok, address
            page.evaluate("document.querySelectorAll('#quartz details').forEach(each => each.open = true)")
            page.evaluate("document.getAnimations().forEach(each => each.cancel())")
            faint |= dict.fromkeys(page.evaluate(FAINT_TEXT), address)
        page.goto(url("overview"))
        page.locator(".quartz-title").evaluate("title => title.style.color = '#8883'")
        assert page.evaluate(FAINT_TEXT), "The check itself is blind."
        page.close()

    assert faint == {}
