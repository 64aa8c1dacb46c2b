"""The database fails, and the nodes ride it out."""

import time

import pytest
from django.db import transaction

from django_quartz import After, Every, schedule
from django_quartz import db as database
from django_quartz.models import Execution, JobDetail, Trigger
from tests.cluster.harness import (
    TIMEOUT,
    drop_sessions,
    members,
    outage,
    trap,
    wait_for_heartbeats,
    wait_for_statuses,
)
from tests.cluster.marks import needs_server, needs_sqlite
from tests.cluster.site import jobs
from tests.support import make_job, wait_until

pytestmark = pytest.mark.slow

CLAIM, FINISH = "INSERT INTO django_quartz_execution", "UPDATE django_quartz_execution"


@pytest.mark.parametrize("action", ["drop", "drop_after_commit"])
@pytest.mark.parametrize(
    ("sql", "target"),
    [(CLAIM, jobs.tick), (FINISH, jobs.tick), (FINISH, jobs.count)],
    ids=["claim", "finish", "finish with data"],
)
def test_a_connection_lost_in_a_write_loses_and_repeats_nothing(cluster, sql, target, action):
    cluster.journal.open_gate("trap")
    node = cluster.start("a", quartz=trap(sql, action, "quartz-dispatcher"))

    trigger = schedule(target, Every(seconds=0.2, repeat=3))

    runs = wait_for_statuses(trigger.job, *["succeeded"] * 4)
    assert node.terminate() == 0
    assert cluster.journal.read("trapped")
    assert [entry.run for entry in cluster.journal.read("start")] == [run.pk for run in runs]
    assert JobDetail.objects.get().data == ({"count": 4} if target is jobs.count else {})
    assert node.output.count(" succeeded ") == 4


@pytest.mark.parametrize("action", ["drop", "drop_after_commit", pytest.param("cut_off", marks=needs_server)])
def test_a_connection_lost_while_a_failure_is_stored_leads_to_one_retry(cluster, action):
    cluster.journal.open_gate("trap")
    node = cluster.start("a", quartz=trap("INSERT INTO django_quartz_trigger", action))
    detail = make_job(jobs.fail, retries=1, retry_delay=0.1)

    detail.run_now()

    runs = wait_for_statuses(detail, "failed", "failed")
    assert node.terminate() == 0
    assert cluster.journal.read("trapped")
    assert [entry.run for entry in cluster.journal.read("start")] == [run.pk for run in runs]
    assert not Trigger.objects.filter(next_fire_time__isnull=False).exists()


def test_a_connection_lost_while_upstream_runs_are_read_costs_no_step(cluster):
    cluster.journal.open_gate("trap")
    cluster.start("a", quartz=trap("FROM django_quartz_execution", "drop", "quartz-worker"))
    first, second = make_job(jobs.step, "first"), make_job(jobs.step, "second")
    second.add_trigger(After(first.key))

    first.run_now()

    assert wait_until(second.executions.exclude(status="running").first).status == "succeeded"
    assert cluster.journal.read("trapped")
    assert [list(entry.upstream) for entry in cluster.journal.read("start")] == [[], [first.key]]


@pytest.mark.parametrize("crash", [False, pytest.param(True, marks=needs_server)], ids=["stop", "crash"])
def test_a_long_outage_kills_no_node_and_firing_resumes(cluster, server, crash):
    cluster.quartz |= {"NODE_TIMEOUT": TIMEOUT, "THREADS": 2}
    long = []
    for name in "ab":
        cluster.start(name, "--group", name, "--group", "DEFAULT")
        long.append(make_job(jobs.hold, group=name, recover=True))
        long[-1].run_now()
    cluster.wait_for("start", 2, job="job")
    for name in "ab":
        schedule(jobs.query, Every(seconds=0.5), name=f"query-{name}", group=name)
        cluster.wait_for("start", 2, job=f"query-{name}")
    before = members()

    with outage(server, crash=crash):
        time.sleep(3 * TIMEOUT)  # The length of the fault.
    back_at = database.now()

    wait_for_heartbeats(2 * TIMEOUT)
    assert members() == before
    for name in "ab":
        since = Execution.objects.filter(job__name=f"query-{name}", started_at__gt=back_at)
        assert set(since.exclude(status="running").values_list("status", flat=True)) == {"succeeded"}
        assert (since.earliest("started_at").started_at - back_at).total_seconds() < 2
    cluster.journal.open_gate()
    for detail in long:
        wait_for_statuses(detail, "succeeded")


def test_a_run_that_ends_during_an_outage_is_stored_afterwards_even_by_a_node_that_is_leaving(
    cluster, server
):
    node, detail = cluster.start("a"), make_job(jobs.hold)
    detail.run_now()
    cluster.wait_for("start")

    with outage(server):
        cluster.journal.open_gate()
        cluster.wait_for("end")
        node.wait_for("Failed to ")
        node.process.terminate()

    assert node.wait() == 0
    wait_for_statuses(detail, "succeeded")
    assert members() == []


@needs_sqlite
def test_a_jobs_long_write_transaction_only_delays_everything_else(cluster):
    cluster.start_all("ab", quartz={"NODE_TIMEOUT": TIMEOUT})
    before = members()
    bystander, writer = (
        make_job(jobs.hold, "bystander", recover=True),
        make_job(jobs.write_for_long, "writer"),
    )
    bystander.run_now()
    cluster.wait_for("start", job="bystander")
    with transaction.atomic():
        ticks = schedule(jobs.tick, Every(seconds=0.5, repeat=19)).job
        writer.run_now()
    cluster.wait_for("start", job="writer")

    time.sleep(3 * TIMEOUT)  # The length of the fault, which is also more than SQLite waits for a lock.
    cluster.journal.open_gate("commit")

    wait_for_statuses(writer, "succeeded")
    wait_for_statuses(ticks, *["succeeded"] * 20)
    wait_for_heartbeats(TIMEOUT)
    assert members() == before
    cluster.journal.open_gate()
    wait_for_statuses(bystander, "succeeded")


@needs_server
@pytest.mark.parametrize("dropped", ["between jobs", "during a job"])
def test_a_job_never_inherits_a_dropped_connection(cluster, dropped):
    cluster.start("a", "--threads", "1")
    first, second = make_job(jobs.hold_connection, "first"), make_job(jobs.query, "second")
    first.run_now()
    cluster.wait_for("start")
    if dropped == "during a job":
        drop_sessions()
    cluster.journal.open_gate()
    wait_for_statuses(first, "succeeded")
    if dropped == "between jobs":
        drop_sessions()

    second.run_now()

    [run] = wait_for_statuses(second, "succeeded")
    assert run.result == 2


def test_a_worker_keeps_its_connection_from_job_to_job(cluster):
    cluster.start("a", "--threads", "1")

    runs = wait_for_statuses(
        schedule(jobs.mark_session, Every(seconds=0.05, repeat=2)).job, *["succeeded"] * 3
    )

    assert [run.result for run in runs] == [1, 2, 3]


@needs_server
def test_an_ending_whose_trigger_is_locked_waits_and_delays_nothing_else(cluster):
    node = cluster.start("a")
    detail = make_job(jobs.unschedule_at_gate)
    trigger = detail.add_trigger(Every(hours=1))
    cluster.wait_for("start")
    schedule(jobs.tick, Every(seconds=0.1), name="other")

    with transaction.atomic():
        Trigger.objects.filter(pk=trigger.pk).locked().get()
        cluster.journal.open_gate()
        cluster.wait_for("end")
        cluster.wait_for_more("start", 5, job="other")
        # In the wrong order, which would deadlock with an ending that waited.
        JobDetail.objects.filter(pk=detail.pk).locked().get()

    wait_for_statuses(detail, "failed")
    assert Trigger.objects.get(pk=trigger.pk).unscheduled
    assert node.terminate() == 0
    assert cluster.complaints == []
