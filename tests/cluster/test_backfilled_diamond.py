"""A whole pipeline, run again for a month on nodes that are being killed."""

from datetime import UTC, timedelta

import pytest

from django_quartz import After, Cron
from django_quartz.models import Arrival, Execution, Trigger
from tests.cluster.harness import soon
from tests.cluster.site import jobs
from tests.support import make_job, wait_until

pytestmark = [pytest.mark.slow, pytest.mark.timeout(300)]

FOLLOWED = {"a": "", "b": "a", "c": "a", "d": "bc"}


def make_diamond(days):
    """Each step fails on some days, and hangs on one until its node is killed. Returns the top's trigger."""
    for number, (name, followed) in enumerate(FOLLOWED.items()):
        data = {"seconds": 0.03, "fails_every": 4 + number, "hangs_for": days[3 + 7 * number].isoformat()}
        options = {"retries": 9, "retry_delay": 0.05, "process": name == "c", "recover": name in "ab"}
        nightly = Cron(f"0 {days[0].hour} * * *", tz="UTC")
        when = After(*(f"etl.{each}" for each in followed)) if followed else nightly
        make_job(jobs.step, name, group="etl", data=data, **options).add_trigger(when)
    return Trigger.objects.get(job__name="a")


def is_settled():
    waiting = Trigger.objects.extra_fires().live().values("pk")
    return not waiting.union(Execution.objects.running().values("pk"))


def test_each_step_succeeds_once_for_each_day_after_those_that_it_follows(cluster):
    # Half a day ago, so that no regular fire comes during the test.
    last_night = soon(-12 * 3600).astimezone(UTC).replace(minute=0, second=0, microsecond=0)
    days = [last_night - timedelta(days=ago) for ago in reversed(range(30))]
    nightly, journal = make_diamond(days), cluster.journal
    nodes = {node.name: node for node in cluster.start_all(["node-0", "node-1", "node-2"])}
    killed = set()

    def kill_node_of(entry):
        name = Execution.objects.get(pk=entry.run).node_name
        if name in nodes:
            nodes.pop(name).kill()
            killed.add(name)
            successor = cluster.start(f"node-{len(cluster.nodes)}")
            nodes[successor.name] = successor

    assert nightly.backfill(days[0], days[-1]) == 30
    # In the middle of a run, and in the moment when an ending and its follow-ups are being stored.
    for number, name in enumerate(FOLLOWED):
        kill_node_of(cluster.wait_for("hanging", job=name)[0])
        if name in "ab":
            kill_node_of(cluster.wait_for("end", job=name, scheduled=days[7 + 7 * number])[-1])
    wait_until(is_settled, "the end of the backfill", 200)

    rows = Execution.objects.in_bulk()
    successes = [row for row in rows.values() if row.status == "succeeded"]
    fires = [(name, day) for name in FOLLOWED for day in days]
    assert sorted((row.job_key, row.scheduled_time) for row in successes) == [
        (f"etl.{name}", day) for name, day in fires
    ]
    lost = [row for row in rows.values() if row.status == "lost"]
    assert {row.job_key for row in lost} == {f"etl.{name}" for name in FOLLOWED}
    assert {row.node_name for row in lost} <= killed
    assert {row.status for row in rows.values()} == {"succeeded", "failed", "lost"}
    assert all(row.in_process == (row.job_key == "etl.c") for row in rows.values())

    # A run that is killed between its last line and its ending is lost, and has to be repeated.
    ends = [end for end in journal.read("end", fails=False) if rows[end.run].status != "lost"]
    assert sorted((end.job, end.scheduled) for end in ends) == fires
    assert {end.run for end in ends} == {row.pk for row in successes}
    end_of = {(end.job, end.scheduled): end for end in ends}
    starts = journal.read("start")
    assert len({(start.job, start.scheduled, start.attempt) for start in starts}) == len(starts)
    for start in starts:
        before = [end_of[name, start.scheduled] for name in FOLLOWED[start.job]]
        assert start.upstream == {
            f"etl.{end.job}": [end.run, "succeeded", f"made by {end.run}"] for end in before
        }
        assert all(end.at < start.at for end in before)
        assert start.run <= end_of[start.job, start.scheduled].run
    order_at_the_top = [start.scheduled for start in starts if start.job == "a"]
    assert order_at_the_top == sorted(order_at_the_top)
    assert not Arrival.objects.filter(dependency__trigger__job__name="d", is_waiting=True).exists()
    assert cluster.complaints == []
