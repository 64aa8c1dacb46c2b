"""What pages and health checks make of a wait for a slot."""

import pytest
from django.urls import reverse

from django_quartz import schedule
from django_quartz.health import Cluster, TriggerStatus
from django_quartz.models import Execution, JobDetail, Node, Trigger
from tests.store.by_hand import HandNode
from tests.support import START, at, nothing


@pytest.fixture
def full(scheduler):
    """The only node that runs the group. It has run "a" for five minutes, and "b" waits."""
    Node.objects.update(excluded_groups=["partner"])
    for name in "ab":
        schedule(nothing, START, group="partner", name=name)
    node = HandNode(scheduler, name="limited", group_limits={"partner": 1})
    node.poll()
    node.wait(minutes=5)
    scheduler.jump()
    return node


def state():
    return TriggerStatus.of(Trigger.objects.get(name="b"), Cluster()).state


def problems():
    return [problem.kind for problem in Cluster().problems()]


def test_a_wait_for_a_slot_is_explained_and_is_no_trouble(full):
    run = Execution.objects.get()
    sentence = "It waits for a slot: the group partner is limited to 1 run at once."
    assert state() == ("waiting", f"{sentence} Run #{run.pk} has held one the longest.", False, run.pk)
    assert problems() == []


def test_the_moment_between_two_runs_is_no_trouble_but_a_slot_that_stays_free_is(full, scheduler):
    full.end("a", claiming=False)
    assert state().sentence == "It waits its turn for a slot of the group partner."
    assert problems() == []
    scheduler.jump(minutes=2)
    full.member.beat(in_standby=False)
    assert problems() == ["overdue"]


def test_a_full_group_hides_no_other_trouble(full):
    JobDetail.objects.filter(name="b").update_locked(target="another.release")
    assert "No live node has the code" in state().sentence
    assert problems() == ["overdue"]


def test_a_slot_that_a_stuck_run_or_a_silent_node_holds_is_alarming(full, scheduler):
    Execution.objects.update(stuck_at=START)
    assert state().is_alarming
    assert "holds one and is stuck" in state().sentence
    HandNode(scheduler, group_limits={"partner": 1})
    Node.objects.filter(name="limited").update(last_heartbeat=START)
    assert state().is_alarming
    assert "The node limited has been silent" in state().sentence


def test_a_group_that_every_node_excludes_is_a_problem_though_their_threads_are_busy(scheduler):
    Node.objects.update(excluded_groups=["partner"], threads=0)
    schedule(nothing, at(seconds=1), group="partner", name="b")
    scheduler.jump(minutes=2)
    assert state().sentence == "No live node with its code runs the group partner."
    assert problems() == ["overdue"]


def test_the_nodes_pages_show_exclusions_and_slots(full, admin_client):
    page = admin_client.get(reverse("admin:django_quartz_node_changelist")).text
    assert "All but partner" in page
    assert "partner: 1 of 1" in page
    assert "differs" not in page
    own = admin_client.get(reverse("admin:django_quartz_node_change", args=[full.member.id])).text
    assert "partner: 1 of 1" in own


def test_the_nodes_page_tells_of_limits_that_differ(full, scheduler, admin_client):
    HandNode(scheduler)
    page = admin_client.get(reverse("admin:django_quartz_node_changelist")).text
    assert page.count("Its limit for partner differs") == 2
