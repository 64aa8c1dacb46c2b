"""Nodes that stand still, are taken for dead, and then go on."""

import signal

import pytest

from django_quartz import Every, schedule
from django_quartz.models import Calendar, JobDetail, Node
from tests.cluster.harness import (
    TIMEOUT,
    database_settings,
    freeze,
    members,
    thaw,
    trap,
    wait_for_heartbeats,
    wait_for_statuses,
    wait_until_frozen,
)
from tests.cluster.marks import needs_server
from tests.cluster.site import jobs
from tests.support import make_job, wait_until

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster(cluster):
    cluster.quartz["NODE_TIMEOUT"] = TIMEOUT
    return cluster


def names():
    return [name for name, _ in members()]


def test_a_thawed_node_stops_its_run_stores_nothing_and_rejoins(cluster):
    frozen, detail = cluster.start("frozen"), make_job(jobs.sign)
    detail.run_now()
    cluster.wait_for("start")
    freeze(frozen)
    other = cluster.start("other")
    wait_for_statuses(detail, "lost", "succeeded")
    assert names() == ["other"]

    thaw(frozen)

    frozen.wait_for("it stored nothing").wait_for("has joined again")
    assert [entry.event for entry in cluster.journal.read(attempt=1)] == ["start", "told", "refused"]
    assert [run.result for run in wait_for_statuses(detail, "lost", "succeeded")] == [None, 2]
    assert JobDetail.objects.get().data == {"at_end": 2, "checkpointed": 2}
    assert other.terminate() == 0
    schedule(jobs.tick, Every(hours=1), name="later")
    assert cluster.wait_for("start", job="later")[0].pid == frozen.pid


@needs_server
@pytest.mark.parametrize("aliases", [1, 2])
def test_a_node_frozen_in_a_jobs_transaction_loses_it_and_its_locks(cluster, aliases):
    if aliases == 2:  # Both on one server, and the worker has used the other first.
        databases = {"default": database_settings(), "second": database_settings()}
        routing = {"DATABASES": databases, "DATABASE_ROUTERS": ["tests.cluster.site.routers.SecondDatabase"]}
    else:
        routing = {}
    frozen = cluster.start("frozen", "--threads", "1", **routing)
    warm_up, detail = make_job(jobs.query, "warm-up"), make_job(jobs.freeze_in_transaction)
    warm_up.run_now()
    wait_for_statuses(warm_up, "succeeded")
    detail.run_now()
    wait_until_frozen(frozen)
    cluster.start("other", **routing)
    wait_for_statuses(detail, "lost", "succeeded")

    thaw(frozen)

    frozen.wait_for("it stored nothing").wait_for("has joined again")
    assert [run.result for run in wait_for_statuses(detail, "lost", "succeeded")] == [None, 2]
    assert JobDetail.objects.get(pk=detail.pk).data == {"checkpointed": 2}
    assert Calendar.objects.get().description == "attempt 2"


@needs_server
def test_a_node_frozen_in_a_claim_holds_the_trigger_up_only_until_it_is_taken_for_dead(cluster):
    cluster.journal.open_gate("trap")
    frozen = cluster.start("frozen", quartz=trap("INSERT INTO django_quartz_execution", "freeze"))
    schedule(jobs.tick, Every(seconds=0.2))
    wait_until_frozen(frozen)

    other = cluster.start("other")
    cluster.wait_for("start", 5, pid=other.pid)
    thaw(frozen)

    frozen.wait_for("has joined again")
    cluster.wait_for_more("start", 5)
    times = [entry.scheduled for entry in cluster.journal.read("start")]
    assert len(times) == len(set(times))


@needs_server
@pytest.mark.parametrize("other_starts", ["before", "after"])
def test_a_node_frozen_while_it_syncs_declarations_is_taken_for_dead(cluster, other_starts):
    def declaring(seconds):
        return {"JOBS": {"j": {"target": "tests.cluster.site.jobs.tick", "when": f"*/{seconds} * * * * ?"}}}

    other = cluster.start("other", quartz=declaring(1))
    if other_starts == "after":
        assert other.terminate() == 0
    cluster.journal.open_gate("trap")
    # Its first look at the declared job, which is under a lock.
    frozen = cluster.start(
        "frozen", wait=False, quartz=declaring(2) | trap("_jobdetail.* FOR .*UPDATE", "freeze")
    )
    wait_until_frozen(frozen)
    if other_starts == "after":
        cluster.start("other", quartz=declaring(3))

    wait_until(lambda: names() == ["other"])
    cluster.wait_for_more("start")


@needs_server
def test_a_node_frozen_while_it_leaves_keeps_nobody_from_being_taken_for_dead(cluster):
    cluster.journal.open_gate("trap")
    leaving = cluster.start("leaving", quartz=trap("DELETE FROM django_quartz_node", "freeze"))
    killed, _ = cluster.start_all(["killed", "other"])

    leaving.send(signal.SIGTERM)
    wait_until_frozen(leaving)
    killed.kill()

    wait_until(lambda: names() == ["other"])


def test_a_rejoin_whose_answer_is_lost_leaves_one_row(cluster):
    node = cluster.start("a", quartz=trap("INSERT INTO django_quartz_node", "drop_after_commit"))
    cluster.journal.open_gate("trap")

    Node.objects.all().delete()

    node.wait_for("has joined again")
    assert cluster.journal.read("trapped")
    assert names() == ["a"]


def test_a_suspect_that_is_heard_from_again_keeps_its_runs(cluster):
    # The mark must stand for half of the suspect's own timeout, and the other node looks more often.
    suspect = cluster.start("suspect", quartz={"NODE_TIMEOUT": 3 * TIMEOUT})
    detail = make_job(jobs.hold, recover=True)
    detail.run_now()
    cluster.wait_for("start")
    cluster.start("other")
    before = members()

    freeze(suspect)
    wait_until(Node.objects.filter(name="suspect", suspected_at__isnull=False).exists)
    thaw(suspect)

    wait_for_heartbeats(2 * TIMEOUT)
    assert members() == before
    cluster.journal.open_gate()
    wait_for_statuses(detail, "succeeded")
