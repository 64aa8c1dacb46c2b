"""Run now and Run again lead to their run, and queue it once."""

import re
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.contrib.admin.models import LogEntry
from django.db import connections
from django.test import Client

from django_quartz.models import Node, Trigger
from tests.admin.pages import url
from tests.support import make_job


def link_in(page):
    return re.search(r'<a href="([^"]+)">Follow the run', page.html)[1]


@pytest.fixture(params=["job", "list", "trigger", "run", "with data"])
def press(request, root, scheduler):
    """Presses one of the buttons that queue a run, on a page that was just opened unless a token is given."""
    job = make_job()
    trigger = job.add_trigger("@daily", data={"for": "trigger"})
    job.run_now({"for": "first"})
    [run] = scheduler.run_due()
    data = {"data-key": "size", "data-type": "number", "data-value": "2"}
    return {
        "job": lambda **token: root.press(job, "run_now", **token),
        "list": lambda **token: root.act("run_now", job, **token),
        "trigger": lambda **token: root.press(trigger, "run_now", **token),
        "run": lambda **token: root.press(run, "run_again", **token),
        "with data": lambda **token: root.press(job, "run", **data, **token),
    }[request.param]


def test_the_answer_leads_to_the_run_before_and_after_it_starts(root, scheduler, press):
    link = link_in(press())
    assert "It hasn't started." in root.open(link).text

    [run] = scheduler.run_due()

    assert url(run) in root.open(f"{link}live/").html
    assert root.client.get(link).url == url(run)


def test_a_second_click_queues_nothing_even_if_the_run_has_ended(scheduler, press):
    first = press()
    scheduler.advance(seconds=0.3)

    second = press()

    assert "wasn't queued twice" in second.text
    assert link_in(second) == link_in(first)
    assert (
        scheduler.advance(seconds=5),
        LogEntry.objects.filter(content_type__model="jobdetail").count(),
    ) == ([], 1)
    assert "Queued 1 run." in press().text
    assert len(scheduler.run_due()) == 1


def test_a_run_that_still_waits_is_not_joined_by_another(scheduler, press):
    press()
    scheduler.jump(seconds=30)

    press()

    assert len(scheduler.run_due()) == 1


def test_a_page_that_is_sent_again_later_queues_nothing(scheduler, press):
    first = press(csrfmiddlewaretoken="a" * 64)
    scheduler.advance(minutes=10)

    again = press(csrfmiddlewaretoken="a" * 64)

    assert "nothing more was queued" in again.text
    assert link_in(again) == link_in(first)
    assert scheduler.run_due() == []
    press(csrfmiddlewaretoken="b" * 64)
    assert len(scheduler.run_due()) == 1


def test_other_data_or_a_cancelled_run_is_no_reason_to_refuse(root, scheduler):
    job = make_job()
    link = link_in(root.press(job, "run_now"))
    job.stop()
    assert "Cancelled" in root.open(link).text

    root.press(job, "run_now")
    for kind, value in (("number", "1"), ("json", "true")):
        root.open(url(job, "run")).submit(data={"flag": (kind, value)})

    assert [repr(run.trigger_data) for run in scheduler.run_due()] == ["{}", "{'flag': 1}", "{'flag': True}"]


def test_the_awaited_run_says_why_it_waits_and_only_to_those_who_may_view_runs(root, staff, scheduler):
    job = make_job()
    link = link_in(root.press(job, "run_now"))
    Node.objects.all().delete()
    assert "No node is alive" in root.open(link).text

    operator = staff("view_jobdetail", "operate_jobdetail")
    assert url("execution") not in operator.press(job, "run_now").html
    assert {operator.client.get(address).status_code for address in (link, f"{link}live/")} == {403}

    job.delete()
    assert "no longer queued" in root.open(link).text


def test_clicks_that_arrive_together_queue_one_run(transactional_db, admin_user):
    job, together = make_job(), Barrier(4)

    def click(client):
        together.wait()
        try:
            return client.post(url(job, "run_now")).status_code
        finally:
            connections.close_all()

    clients = [Client() for _ in range(4)]
    for client in clients:
        client.force_login(admin_user)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(click, clients)) == [302] * 4
    assert Trigger.objects.count() == 1
