"""A part that refreshes itself leaves alone what the person is reading or about to press."""

import pytest
from django.utils import timezone
from playwright.sync_api import expect

from django_quartz.models import Execution
from tests.admin.pages import url
from tests.support import make_job

SELECT = """(box, text) => {
    const node = [...box.childNodes].find(node => node.data?.includes(text)), start = node.data.indexOf(text);
    getSelection().setBaseAndExtent(node, start, node, start + text.length);
}"""
SELECTED = "getSelection().toString()"
PLACE_OF_SELECTION = """box =>
    getSelection().getRangeAt(0).getBoundingClientRect().top - box.getBoundingClientRect().top"""
FROM_END = "box => box.scrollHeight - box.scrollTop - box.clientHeight"


def lines(first, last):
    return "".join(f"INFO Did step {number}.\n" for number in range(first, last + 1))


def start(job, **values):
    now = timezone.now()
    return Execution.objects.create(
        job=job, job_key=job.key, status="running", scheduled_time=now, started_at=now, **values
    )


@pytest.mark.parametrize("first", [1, 60], ids=["as it grows", "as it loses its start"])
def test_a_log_keeps_the_selection_the_focus_and_the_place(page, first):
    page.goto(url(start(make_job(), log=lines(1, 200))))
    log = page.locator("#quartz-log pre")
    log.focus()
    log.evaluate("box => box.scrollTop = box.scrollHeight / 2")
    log.evaluate(SELECT, "step 110.")
    place = log.evaluate(PLACE_OF_SELECTION)

    # A traceback puts a section before the log.
    Execution.objects.update(log=lines(first, 300), error="Traceback", progress={"done": 1, "total": 2})

    expect(log).to_contain_text("step 300.")
    expect(log).to_be_focused()
    assert log.text_content() == lines(first, 300)
    assert page.evaluate(SELECTED) == "step 110."
    assert log.evaluate(PLACE_OF_SELECTION) == pytest.approx(place, abs=2)


def test_a_log_is_followed_except_while_text_in_it_is_selected(page):
    page.goto(url(start(make_job(), log=lines(1, 200))))
    log = page.locator("#quartz-log pre")

    Execution.objects.update(log=lines(150, 400))
    expect(log).to_contain_text("step 400.")
    assert log.evaluate(FROM_END) < 2

    log.evaluate(SELECT, "step 399.")
    place = log.evaluate(PLACE_OF_SELECTION)
    Execution.objects.update(log=lines(150, 500), status="succeeded", finished_at=timezone.now())
    expect(log).to_contain_text("step 500.")
    assert page.evaluate(SELECTED) == "step 399."
    assert log.evaluate(PLACE_OF_SELECTION) == pytest.approx(place, abs=2)


def test_a_button_keeps_its_focus_and_its_run_when_other_runs_come_and_go(page):
    first, second = start(make_job(name="first")), start(make_job(name="second"))
    page.goto(url("overview"))
    button = page.locator(f"[formaction='{url(second, 'stop')}']")
    button.focus()

    Execution.objects.filter(pk=first.pk).update(status="failed", finished_at=timezone.now())
    start(make_job(name="third"))

    expect(page.locator("#quartz-running")).to_contain_text("third")
    expect(page.locator("#quartz-running")).not_to_contain_text("first")
    expect(button).to_be_focused()


def test_open_details_stay_open_and_the_rest_is_as_it_was_sent(page):
    html = "<details><summary>More</summary>{}</details>"
    answers = [html.format("one") + "<p>last</p>"]
    page.route("**/live/*", lambda route: route.fulfill(body=answers[-1]))
    page.goto(url("overview"))
    page.get_by_text("More", exact=True).click()

    answers.append("<p>new</p> " + html.format("two"))

    expect(page.get_by_text("two")).to_be_visible()
    assert page.locator("#quartz-live").inner_html() == answers[-1].replace("<details>", '<details open="">')
