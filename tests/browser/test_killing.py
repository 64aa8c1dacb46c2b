from playwright.sync_api import expect

from django_quartz.models import Execution, JobDetail
from testproject import settings as demo
from tests.admin.pages import url
from tests.support import wait_until


def test_stop_execution_ends_the_demos_job_that_never_looks(page, start_node):
    start_node(
        QUARTZ=demo.QUARTZ
        | {"JOBS": {"statements": demo.QUARTZ["JOBS"]["render-statements"]}, "KILL_AFTER": 1}
    )
    page.goto(url(JobDetail.objects.get(name="statements")))
    page.get_by_role("button", name="Run now").click()
    wait_until(Execution.objects.filter(log__contains="Rendered page 1.").exists)

    page.goto(url(JobDetail.objects.get(name="statements")))
    page.get_by_label("Stop execution").check()
    page.get_by_role("button", name="Save and continue editing").click()
    expect(page.locator("#quartz-live")).to_contain_text("Stopped on request. Its process was killed.")
