"""What the children of jobs get of their node's connections."""

import socket

import psutil
import pytest
from django.db import connection

from django_quartz.models import Calendar
from tests.cluster.harness import sessions, wait_for_statuses
from tests.db.sessions_site import jobs
from tests.support import make_job, wait_until

pytestmark = pytest.mark.slow


def test_children_query_on_connections_of_their_own_and_disturb_none_of_the_nodes(cluster):
    node = cluster.start("node")
    make_job(jobs.write_often, "writer").run_now()
    detail = make_job(jobs.fork_and_query)
    detail.run_now()

    [run] = wait_for_statuses(detail, "succeeded")

    cluster.journal.open_gate()
    assert run.result == {"statuses": [0] * 6, "counts": [6] * 4, "kept its session": True}
    assert Calendar.objects.count() == 6
    assert node.terminate() == 0
    assert cluster.complaints == []


@pytest.mark.parametrize("way", ["fork", "program"])
def test_a_child_that_outlives_its_node_keeps_nothing_of_it_open(cluster, way):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    metrics = {"class": "django_quartz.contrib.prometheus.PrometheusPlugin", "port": port}
    node = cluster.start("node", quartz={"NODE_TIMEOUT": 3600, "PLUGINS": {"metrics": metrics}})
    detail = make_job(jobs.leave_child, data={"way": way})
    detail.run_now()
    [started] = cluster.wait_for("child")
    child = psutil.Process(started.child)
    try:
        wait_until(lambda: child.net_connections("inet") == [])
        node.process.kill()
        node.process.wait()

        if connection.vendor != "sqlite":
            wait_until(lambda: not sessions())
        cluster.run_once()
        wait_for_statuses(detail, "lost")
        assert child.is_running()
    finally:
        child.kill()
