"""Wrong clocks, routers and poolers."""

import glob

import pytest
from django.db import transaction

from django_quartz import Every, schedule
from django_quartz.models import Execution, JobDetail, Node
from tests.cluster.harness import (
    TIMEOUT,
    database_settings,
    members,
    moved_to,
    private_database,
    soon,
    wait_for_heartbeats,
    wait_for_statuses,
    wait_until_frozen,
)
from tests.cluster.marks import needs_postgresql, needs_server
from tests.cluster.site import jobs
from tests.servers import PgBouncer
from tests.support import make_job, wait_until

pytestmark = pytest.mark.slow


def assert_each_fire_ran_once(cluster, trigger, count):
    runs = wait_for_statuses(trigger.job, *["succeeded"] * count)
    starts = cluster.journal.read("start", trigger=trigger.key)
    assert [entry.scheduled for entry in starts] == sorted({run.scheduled_time for run in runs})


@needs_server
def test_a_node_whose_clock_is_fast_and_then_steps_back_keeps_the_databases_time(cluster, tmp_path):
    libraries = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")
    assert libraries, "Run `apt-get install faketime`."
    offset = tmp_path / "offset"
    offset.write_text("+300")
    wrong_clock = {
        "LD_PRELOAD": libraries[0],
        "FAKETIME_TIMESTAMP_FILE": str(offset),
        "FAKETIME_NO_CACHE": "1",
        "FAKETIME_DONT_FAKE_MONOTONIC": "1",
        "FAKETIME_FORCE_MONOTONIC_FIX": "0",
    }
    cluster.quartz["NODE_TIMEOUT"] = TIMEOUT
    cluster.start("right")
    wrong = cluster.start("wrong", "--group", "DEFAULT", env=wrong_clock)
    before = members()
    later = schedule(jobs.tick, soon(200))
    triggers = [schedule(jobs.read_clocks, Every(seconds=0.25)) for _ in range(12)]

    wait_for_heartbeats(2 * TIMEOUT)
    assert round(clock_error(cluster.wait_for_more("start", pid=wrong.pid)[0]), -2) == 300
    (tmp_path / "new").write_text("+0")
    (tmp_path / "new").replace(offset)
    wait_for_heartbeats(2 * TIMEOUT)
    assert round(clock_error(cluster.wait_for_more("start", pid=wrong.pid)[0]), -2) == 0

    assert members() == before
    assert not later.executions.exists()
    starts = cluster.journal.read("start")
    assert all(entry.server_time >= entry.scheduled.timestamp() for entry in starts)
    for trigger in triggers:
        times = [(e.scheduled - trigger.start_at).total_seconds() for e in starts if e.trigger == trigger.key]
        assert times == [number / 4 for number in range(len(times))]
    assert not Execution.objects.filter(started_at__gt=soon()).exists()


def clock_error(entry):
    return entry.at - entry.server_time


def test_a_router_may_send_the_models_to_a_second_database(cluster, tmp_path):
    empty = {"ENGINE": "django.db.backends.sqlite3", "NAME": str(tmp_path / "empty.sqlite3")}
    cluster.start_all(
        "ab",
        DATABASES={"default": empty, "second": database_settings()},
        DATABASE_ROUTERS=["tests.cluster.site.routers.SecondDatabase"],
    )

    assert_each_fire_ran_once(cluster, schedule(jobs.count, Every(seconds=0.1, repeat=9)), 10)
    assert JobDetail.objects.get().data == {"count": 10}


def test_a_router_may_send_every_read_to_a_stale_replica(cluster, tmp_path):
    def add_trigger():
        return schedule(jobs.count, Every(seconds=0.1, repeat=9), name="counter")

    primary = database_settings()
    with private_database(tmp_path):
        add_trigger()  # The replica stands still at this, for ever due.
        replica = database_settings()
        cluster.start_all(
            "ab",
            DATABASES={"default": primary, "replica": replica},
            DATABASE_ROUTERS=["tests.cluster.site.routers.StaleReplica"],
        )
        with moved_to(**primary):
            assert_each_fire_ran_once(cluster, add_trigger(), 10)
            assert JobDetail.objects.get().data == {"count": 10}


@needs_postgresql
def test_nodes_work_through_a_transaction_pooler_and_beside_djangos_pool(cluster):
    cluster.quartz |= {"NODE_TIMEOUT": TIMEOUT, "THREADS": 8}
    with PgBouncer(database_settings()) as bouncer:
        cluster.start("plain", DATABASES={"default": bouncer.database})
        cluster.start("pooled", DATABASES={"default": bouncer.database | {"OPTIONS": {"pool": True}}})
        before = members()
        # Wherever they land, the pooled node has more of them than its pool has connections.
        long = [make_job(jobs.hold_connection, f"long-{number}") for number in range(14)]
        for detail in long:
            detail.run_now()
        cluster.wait_for("start", 14)

        schedule(jobs.count, soon(3600), name="edited")
        trigger = schedule(jobs.count, Every(seconds=0.2, repeat=19), name="edited", replace=True)
        wait_for_heartbeats(2 * TIMEOUT)
        JobDetail.objects.filter(name__startswith="long").stop()

        for detail in long:
            wait_for_statuses(detail, "stopped")
        assert_each_fire_ran_once(cluster, trigger, 20)
        assert members() == before
        assert [node.terminate() for node in cluster.nodes] == [0, 0]
        assert cluster.complaints == []


@needs_postgresql
def test_a_node_frozen_in_a_transaction_behind_a_pooler_loses_its_locks(cluster):
    cluster.quartz["NODE_TIMEOUT"] = TIMEOUT
    with PgBouncer(database_settings()) as bouncer:
        frozen = cluster.start("frozen", DATABASES={"default": bouncer.database})
        detail = make_job(jobs.freeze_in_transaction)
        detail.run_now()
        wait_until_frozen(frozen)

        cluster.start("other", DATABASES={"default": bouncer.database})

        wait_for_statuses(detail, "lost", "succeeded")


@needs_postgresql
def test_a_request_that_inherits_a_dead_nodes_session_from_a_pooler_is_left_alone(cluster):
    with PgBouncer(database_settings()) as bouncer:
        cluster.start(
            "killed",
            env=cluster.elsewhere(),
            quartz={"NODE_TIMEOUT": TIMEOUT},
            DATABASES={"default": bouncer.database},
        ).kill()
        wait_until(lambda: not Node.objects.alive())
        cluster.run_once()
        suspected_at = Node.objects.get().suspected_at

        # Some versions of PgBouncer leave the last client's application name on the session.
        with moved_to(**bouncer.database), transaction.atomic():
            wait_until(lambda: (soon(0) - suspected_at).total_seconds() > TIMEOUT / 2)
            cluster.run_once()

            assert not Node.objects.exists()
