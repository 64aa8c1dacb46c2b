import re

from playwright.sync_api import expect

from django_quartz.testing import ManualScheduler
from tests.admin.pages import url
from tests.models.test_backfill import NIGHTLY
from tests.runtime.test_backfill import fails_on_day_one, its_backfill
from tests.support import START, make_job


def test_a_backfill_is_listed_asked_for_followed_and_cancelled(page):
    with ManualScheduler(now=START) as scheduler:
        detail = make_job(fails_on_day_one)
        detail.add_trigger(NIGHTLY)
        page.goto(url(detail))
        page.get_by_role("link", name="Backfill…").click()
        page.get_by_role("textbox", name=re.compile("^From")).fill("31 Dec")
        page.get_by_role("textbox", name=re.compile("^To")).fill("yesterday")
        page.keyboard.press("Enter")
        expect(page.get_by_role("list", name="Fires that will run").get_by_role("listitem")).to_have_count(4)

        page.get_by_role("button", name="Run 4 fires").dblclick()

        status = page.get_by_role("region", name="Status")
        expect(status).to_contain_text("Backfill fires done: 0 of 4.")
        scheduler.run_due()
        expect(status.get_by_role("progressbar")).to_have_attribute("value", "1")
        page.get_by_role("button", name="Cancel the backfill").click()
        expect(status).to_contain_text("The rest won't run.")
        assert its_backfill().unscheduled
        assert scheduler.advance(hours=1) == []
