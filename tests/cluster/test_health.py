"""`quartz health` and the health view."""

import json

import pytest

from django_quartz import Every, schedule
from django_quartz.models import Node
from tests.cluster.harness import TIMEOUT, outage, trap, wait_for_heartbeats
from tests.cluster.marks import needs_server
from tests.cluster.site import jobs
from tests.support import make_job, wait_until

pytestmark = pytest.mark.urls("tests.cluster.site.urls")


@pytest.fixture
def cluster(cluster, settings):
    # Long enough that a node on a loaded machine still looks alive.
    cluster.quartz |= {"NODE_TIMEOUT": 2 * TIMEOUT, "MISFIRE_THRESHOLD": 1}
    settings.QUARTZ = {"MISFIRE_THRESHOLD": 1}
    return cluster


@pytest.fixture
def problems(client):
    def problems(**query):
        response = client.get("/health/", query)
        found = response.json()["problems"]
        assert (response.status_code, response.json()["healthy"]) == ((503, False) if found else (200, True))
        return found

    return problems


@pytest.mark.django_db
def test_the_view_needs_no_login_and_is_never_cached(client, settings, problems):
    settings.MIDDLEWARE = [*settings.MIDDLEWARE, "django.contrib.auth.middleware.LoginRequiredMiddleware"]

    assert problems() == ["No node is alive."]
    assert problems(node="<b>\0") == ["No node of that name is alive."]
    assert "no-store" in client.head("/health/")["Cache-Control"]
    assert client.post("/health/").status_code == 405


@pytest.mark.slow
def test_health_follows_a_node_from_its_start_to_its_death(cluster, problems):
    node = cluster.start("a")

    assert problems() == problems(node="a") == []
    assert problems(node="b") == ["No node of that name is alive."]
    assert cluster.manage("quartz", "health").stdout == "Healthy, with 1 live node(s).\n"
    assert cluster.manage("quartz", "health", "--node", "b").returncode == 1

    node.kill()

    assert wait_until(problems) == ["No node is alive."]
    result = cluster.manage("quartz", "health", "--json")
    assert (result.returncode, json.loads(result.stdout)["nodes"]) == (1, 0)


@pytest.mark.slow
def test_a_stalled_dispatcher_fails_the_check_of_its_node_until_it_goes_on(cluster, problems):
    cluster.start("stalled", quartz=trap("django_quartz_trigger", "hang", "quartz-dispatcher"))
    cluster.start("sound")

    cluster.journal.open_gate("trap")

    assert wait_until(problems) == problems(node="stalled") == ["A node's dispatcher has stalled."]
    assert problems(node="sound") == []
    result = cluster.manage("quartz", "health", "--node", "stalled")
    assert result.returncode == 1
    assert "dispatcher has stalled" in result.stderr
    assert len(Node.objects.alive()) == 2
    cluster.journal.open_gate("release")
    wait_until(lambda: not problems())


@pytest.mark.slow
def test_a_node_whose_workers_are_all_busy_is_healthy(cluster, problems):
    cluster.start("a", "--threads", "2")
    for name in "xy":
        make_job(jobs.hold, name).run_now()
    cluster.wait_for("start", 2)
    waiting = schedule(jobs.tick, Every(seconds=1))

    wait_for_heartbeats(3 * TIMEOUT)

    assert not waiting.executions.exists()
    assert problems() == problems(node="a") == []
    assert cluster.manage("quartz", "health").returncode == 0


@pytest.mark.slow
def test_an_overdue_trigger_fails_the_check_and_only_the_command_names_it(cluster, problems):
    cluster.start("a", "--group", "mail")

    schedule(jobs.tick, Every(seconds=1), name="secret")

    assert wait_until(problems) == ["A trigger is overdue."]
    assert problems(node="a") == []
    assert "DEFAULT.secret:secret was due at" in cluster.manage("quartz", "health").stderr


@pytest.mark.slow
@needs_server
def test_a_database_that_is_down_fails_the_check_with_that_reason(cluster, server, problems):
    with outage(server):
        assert problems() == ["The database doesn't answer."]
        result = cluster.manage("quartz", "health")

    assert result.returncode == 1
    assert "Can't use the database" in result.stderr
