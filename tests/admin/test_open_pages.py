"""What the live part of an open form reports of the form. The browser tests show it arriving."""

import pytest

from django_quartz import Every
from tests.admin.pages import url
from tests.support import make_job

pytestmark = pytest.mark.usefixtures("scheduler")


def refresh(visitor, page):
    [address] = [attrs["data-url"] for _tag, attrs in page.tags if attrs.get("id") == "quartz-live"]
    return visitor.open(address).html


@pytest.fixture
def trigger():
    return make_job().add_trigger(Every(minutes=1, repeat=5), name="counted")


@pytest.mark.parametrize("whose", [lambda trigger: trigger, lambda trigger: trigger.job])
@pytest.mark.parametrize(
    "change",
    [
        lambda trigger, scheduler: scheduler.advance(minutes=10),
        lambda trigger, scheduler: trigger.pause(),
        lambda trigger, scheduler: trigger.unschedule(),
        lambda trigger, scheduler: trigger.reschedule("@daily"),
    ],
)
def test_a_trigger_is_marked_once_it_has_changed_but_not_for_a_fire(root, scheduler, trigger, whose, change):
    page = root.open(url(whose(trigger)))
    scheduler.advance(minutes=1)
    assert "It has fired since" in refresh(root, page)
    assert "Out of date" not in refresh(root, page)

    change(trigger, scheduler)

    assert "from before this trigger changed" in refresh(root, page)
    assert "Out of date" not in refresh(root, root.open(url(whose(trigger))))


def test_added_and_deleted_triggers_are_reported(root, trigger):
    page, job = root.open(url(trigger.job)), trigger.job

    trigger.delete()
    assert "This trigger has been deleted" in refresh(root, page)
    assert "have been added" not in refresh(root, page)
    job.add_trigger("@daily")
    assert "have been added" in refresh(root, page)


def test_a_form_that_came_back_with_a_mistake_still_knows_what_it_first_showed(root, trigger):
    page = root.open(url(trigger.job))
    trigger.job.pause()

    assert "has been paused since" in refresh(root, page.submit(retries="many"))


def test_nothing_is_told_of_triggers_that_are_not_the_jobs_or_may_not_be_viewed(root, staff, trigger):
    query = {"paused": "0", "shown": [f"{trigger.pk}-0-0", "x-0-0", "9" * 30 + "-0-0", ""]}

    assert "Waiting" not in root.open(url(make_job(name="other"), "live"), **query).html
    assert "quartz-trigger-" not in staff("view_jobdetail").open(url(trigger.job, "live"), **query).html
