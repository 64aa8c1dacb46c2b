import re

from playwright.sync_api import expect

from django_quartz.testing import ManualScheduler
from tests.admin.pages import url
from tests.alerts.jobs import flaky
from tests.support import make_job


def test_an_alert_comes_and_goes_at_the_head_of_open_pages(page):
    job, alerts = make_job(flaky), page.get_by_role("region", name="Open alerts")
    with ManualScheduler() as scheduler:
        page.goto(url("overview"))
        job.run_now({"fail": True})
        scheduler.run_due()
        alerts.get_by_role("link", name="DEFAULT.job").click()
        expect(page).to_have_url(re.compile(url(job)))
        expect(alerts).to_contain_text("RuntimeError: declined")

        job.run_now({"fail": False})
        scheduler.run_due()
        expect(alerts).to_have_count(0)
