import pytest
from playwright.sync_api import expect

from django_quartz.admin import history_search
from django_quartz.models import Execution, Trigger
from django_quartz.testing import ManualScheduler
from testproject.shop.models import Member, Order
from tests.admin.pages import url
from tests.admin.targets import jobs
from tests.admin.test_history import record
from tests.browser import controls
from tests.support import START, make_job


@pytest.fixture
def scheduler(transactional_db):
    with ManualScheduler(now=START) as scheduler:
        yield scheduler


def test_a_jobs_runs_between_two_times_are_found_and_sorted(page, scheduler):
    job = make_job()
    _early, slow, quick, _late = (record(job, *run) for run in [(-300, 1), (-200, 40), (-190, 2), (-5, 1)])
    record(make_job(name="other"), -195)
    page.goto(url(job))
    expect(page.get_by_role("region", name="Latest runs")).to_contain_text("100%")
    page.get_by_role("link", name="All runs").click()

    times = page.get_by_role("form", name="Range of times")
    times.get_by_label("From").fill("8am")
    times.get_by_label("Until").fill("today 9:00")
    times.get_by_label("Until").press("Enter")

    runs = page.get_by_role("link", name="DEFAULT.").filter(has_text="#")
    expect(runs).to_have_text([str(quick), str(slow)])
    page.get_by_role("link", name="Started").click()
    expect(runs).to_have_text([str(slow), str(quick)])
    page.get_by_role("link", name="Show all times").click()
    expect(runs).to_have_count(4)


def test_run_now_is_followed_to_its_run_and_on_to_the_retry(page, scheduler):
    page.goto(url(make_job(jobs.fail, retries=1, retry_delay=60)))
    page.get_by_role("button", name="Run now").click()
    page.get_by_role("link", name="Follow the run").click()
    live = page.locator("#quartz-live")
    expect(live).to_contain_text("It hasn't started.")

    [first] = scheduler.run_due()
    expect(live).to_contain_text("Retry, attempt 2")
    [retry] = scheduler.advance(minutes=5)
    live.get_by_role("link", name=str(retry)).click()

    expect(page).to_have_url(url(retry))
    expect(live.get_by_role("link", name=str(first))).to_be_visible()


def test_a_second_click_on_the_next_page_and_a_page_sent_again_queue_nothing(page, scheduler):
    page.goto(url(make_job()))
    with page.expect_request(lambda request: request.method == "POST") as sent:
        page.get_by_role("button", name="Run now").click()
    expect(page.get_by_text("Queued 1 run.")).to_be_visible()
    scheduler.advance(seconds=0.3)

    page.get_by_role("button", name="Run now").click()
    expect(page.get_by_text("wasn't queued twice")).to_be_visible()
    scheduler.advance(minutes=5)
    assert (
        "nothing more was queued" in page.request.post(sent.value.url, form=sent.value.post_data_json).text()
    )

    assert (Trigger.objects.count(), Execution.objects.count()) == (1, 1)


def test_the_shop_fits_a_phone(open_page):
    member = Member.objects.create(name="a.member.with.a.long.address@example.com", points=123_456)
    Order.objects.create(member=member, total="12345.67", due_at=START)
    page = open_page(viewport={"width": 320, "height": 640})

    page.goto("/")

    expect(page.get_by_role("button", name="Pay")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 320


def test_a_search_that_finds_nothing_recent_leads_on_to_older_runs(page, scheduler, monkeypatch):
    monkeypatch.setattr(history_search, "MAX_SEARCHED", 2)
    job = make_job()
    old, *_ = (record(job, minute, reason="" if minute else "No supplier") for minute in range(3))
    page.goto(url("execution"))

    controls.search(page, "supplier")
    expect(page.get_by_text("Only the newest 2 runs were searched.")).to_be_visible()
    page.get_by_role("link", name="Search older runs").click()

    expect(page.get_by_role("link", name=str(old))).to_be_visible()
