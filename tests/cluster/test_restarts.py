"""A node whose process has provably ended is taken for dead at once. Here silence would take an hour."""

from datetime import timedelta

import pytest
from django.db import connection

from django_quartz.models import Execution, Node
from tests.cluster.harness import freeze, members, wait_for_statuses
from tests.cluster.marks import needs_server
from tests.cluster.site import jobs
from tests.support import make_job

pytestmark = pytest.mark.slow


@pytest.fixture
def cluster(cluster):
    cluster.quartz["NODE_TIMEOUT"] = 3600
    return cluster


def start_holding(cluster, **options):
    detail = make_job(jobs.hold, **options)
    detail.run_now()
    node = cluster.start("first")
    cluster.wait_for("start")
    return detail, node


def test_a_restart_retries_a_lost_run_at_once_and_leaves_the_downtime_out(cluster):
    detail, node = start_holding(cluster, retries=3, retry_delay=3600)
    node.kill()
    cluster.journal.open_gate()
    started = Execution.objects.get().started_at - timedelta(days=1)
    Execution.objects.update(started_at=started)
    Node.objects.update(last_heartbeat=started + timedelta(seconds=5))

    node = cluster.start("first")

    assert len(members()) == 1
    lost, retry = wait_for_statuses(detail, "lost", "succeeded")
    assert (lost.reason, lost.duration.total_seconds()) == ("The process of its node, first, ended.", 5)
    assert (retry.attempt, retry.recovering, retry.scheduled_time) == (2, False, lost.scheduled_time)
    assert node.terminate() == 0
    assert not list(cluster.journal.folder.glob("django-quartz-nodes-*/*"))


def test_neighbours_leave_a_frozen_node_alone_and_take_over_when_it_ends(cluster):
    detail, node = start_holding(cluster, recover=True)
    freeze(node)
    cluster.start("neighbour")
    assert (Execution.objects.get().status, len(members())) == ("running", 2)

    node.kill()
    cluster.journal.open_gate()

    wait_for_statuses(detail, "lost", "succeeded")


def test_a_node_with_the_same_name_but_files_of_its_own_knows_nothing(cluster):
    _, node = start_holding(cluster, recover=True)
    node.kill()

    cluster.run_once(env=cluster.elsewhere())

    assert Execution.objects.get().status == "running"


@needs_server
def test_the_statement_that_a_dead_node_left_running_is_ended(cluster):
    sleep = "SELECT pg_sleep(600)" if connection.vendor == "postgresql" else "SELECT SLEEP(600)"
    detail = make_job(jobs.wait_in_transaction, data={"statement": sleep}, retries=1)
    detail.run_now()
    node = cluster.start("first")
    cluster.wait_for("waiting")

    node.kill()
    cluster.start("second")

    lost, _ = wait_for_statuses(detail, "lost", "succeeded")
    assert lost.reason == "The process of its node, first, ended."


def test_a_node_without_the_jobs_code_still_gives_it_its_retry(cluster):
    detail = make_job(jobs.hold_with_retry)
    detail.run_now()
    node = cluster.start("first")
    cluster.wait_for("start")
    node.kill()

    cluster.run_once(INSTALLED_APPS=["django_quartz"], ROOT_URLCONF=None)

    assert Execution.objects.get().status == "lost"
    assert detail.triggers.filter(kind="retry", next_fire_time__isnull=False).count() == 1


def test_a_run_that_a_shutdown_stops_uses_a_retry(cluster):
    detail = make_job(jobs.hold, retries=1, retry_delay=3600)
    detail.run_now()

    for attempt in (1, 2):
        node = cluster.start("node", "--grace", "0")
        cluster.wait_for("start", attempt=attempt)
        assert node.terminate() == 0

    wait_for_statuses(detail, "stopped", "stopped")
    assert not detail.triggers.filter(next_fire_time__isnull=False).exists()
