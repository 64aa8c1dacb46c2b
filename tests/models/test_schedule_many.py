"""schedule_many() with much data, with names that are taken, and beside another caller."""

import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext

import pytest
from django.core.exceptions import ValidationError
from django.db import connection, transaction

from django_quartz import Cron, Every, schedule, schedule_many, unschedule
from django_quartz.db import batching
from django_quartz.models import Calendar, JobDetail, Trigger
from tests.processes import environment
from tests.support import START, at, make_job, nothing, wait_until

FAR = at(days=9000)


def items(numbers, **more):
    for number in numbers:
        yield {"target": nothing, "when": FAR, "name": f"n{number}", "replace": True, **more}


def rows():
    return list(JobDetail.objects.order_by("pk").values()), list(Trigger.objects.order_by("pk").values())


def test_it_stores_what_schedule_stores(scheduler):
    Calendar.objects.create(name="c", exclude_weekdays=["TUE"])
    arguments = {
        "target": nothing,
        "when": Cron("0 9 * * *", tz="Asia/Tokyo"),
        "name": "ünï😀\"'\\",
        "description": "a\nb",
        "data": {"text": "😀\n", "nested": [1.5, None, {"a": True}]},
        "start_at": at(microseconds=7),
        "end_at": at(days=9),
        "calendar": "c",
        "on_excluded": "next",
        "timeout": 0.5,
        "overlap": "skip",
    }
    schedule(**arguments, group="one")
    schedule_many([{**arguments, "group": "many"}])
    for one, many in rows():
        assert {key for key in one if one[key] != many[key]} <= {"id", "job_id", "group", "job_group"}


@pytest.mark.parametrize("when", [at(days=2), at(minutes=1), Every(hours=1, repeat=1), "@daily"])
def test_an_unchanged_list_takes_a_few_queries_a_batch(scheduler, django_assert_max_num_queries, when):
    Calendar.objects.create(name="c")
    arguments = {"when": when, "calendar": "c", "data": {"a": 1}, "retries": 2}
    schedule_many(items(range(5), **arguments))
    scheduler.advance(hours=3)
    schedule_many(items(range(1200), **arguments))
    before = rows()
    with django_assert_max_num_queries(40):
        assert schedule_many(items(range(1200), **arguments)) == 1200
    assert rows() == before


def test_a_changed_list_takes_a_few_queries_a_batch_too(scheduler, django_assert_max_num_queries):
    schedule_many(items(range(1200)))
    with django_assert_max_num_queries(45):
        schedule_many(items(range(1200), when=at(days=1), data={"a": 1}))
    assert (
        Trigger.objects.filter(due_at=at(days=1), job__data__a=1, version=1, job__version=1).count() == 1200
    )


@pytest.mark.parametrize(
    "change",
    [{"when": at(days=1)}, {"data": {"a": True}}, {"retries": 1}, {"priority": 1}, {"end_at": at(days=9999)}],
)
def test_any_change_is_stored_as_schedule_would(scheduler, change):
    schedule_many(items([1, 2], data={"a": 1}))
    schedule(**next(items([1], **{"data": {"a": 1}, **change})))
    schedule_many(items([2], **{"data": {"a": 1}, **change}))
    for one, many in rows():
        assert {key for key in one if repr(one[key]) != repr(many[key])} <= {"id", "job_id", "name"}
    assert JobDetail.objects.get(name="n2").version + Trigger.objects.get(name="n2").version > 0


def test_the_same_definition_revives_what_was_unscheduled_and_ends_other_triggers(scheduler):
    schedule_many(items([1, 2]))
    unschedule("n1")
    JobDetail.objects.get(name="n2").add_trigger("@daily", name="other")
    schedule_many(items([1, 2]))
    assert {t.name: t.state for t in Trigger.objects.all()} == {
        "n1": "waiting",
        "n2": "waiting",
        "other": "complete",
    }


def test_the_last_item_of_a_name_wins_even_if_it_is_what_was_stored(scheduler):
    schedule_many(items([1]))
    schedule_many([*items([1], priority=9), *items([1])])
    assert Trigger.objects.get().priority == 5


def test_it_never_takes_over_a_durable_job_without_triggers(scheduler):
    make_job(name="n1")
    with pytest.raises(ValidationError, match="durable"):
        schedule_many(items([0, 1]))
    assert not Trigger.objects.exists()


def test_items_without_names_run_in_their_order(scheduler):
    schedule_many({"target": nothing, "when": START, "data": {"n": n}} for n in range(20))
    assert [run.data["n"] for run in scheduler.run_due()] == list(range(20))


def test_an_unknown_calendar_is_blamed_on_its_item(scheduler):
    with pytest.raises(ValidationError, match="Item 2: calendar"):
        schedule_many([*items([2]), *items([1], calendar="nope")])


@pytest.mark.parametrize("in_atomic", [False, True])
@pytest.mark.parametrize("existing", [range(0), range(0, 150, 2), range(150)])
def test_callers_with_the_same_names_in_opposite_orders_both_succeed(
    transactional_db, monkeypatch, existing, in_atomic
):
    monkeypatch.setattr(batching, "BATCH_SIZE", 20)
    schedule_many(items(existing))
    together = threading.Barrier(2)

    def store(numbers, caller):
        try:
            together.wait(30)
            with transaction.atomic() if in_atomic else nullcontext():
                return schedule_many(items(numbers, data={"caller": caller}))
        finally:
            connection.close()

    with ThreadPoolExecutor(2) as pool:
        # The batches of the two begin at different names.
        counts = list(pool.map(store, [range(150), range(149, 6, -1)], "ab"))
    assert counts == [150, 143]
    assert Trigger.objects.count() == 150
    shared = JobDetail.objects.exclude(name__in=[f"n{number}" for number in range(7)])
    assert len({job.data["caller"] for job in shared}) == 1


@pytest.mark.skipif(connection.vendor == "sqlite", reason="SQLite has one lock.")
def test_it_locks_jobs_in_the_order_in_which_a_pause_does(transactional_db):
    for item in items([2, 1]):
        schedule(**item)
    if connection.vendor == "postgresql":
        waiters = "SELECT count(*) FROM pg_locks WHERE pg_backend_pid() = ANY(pg_blocking_pids(pid))"
    else:
        waiters = (
            "SELECT count(*) FROM information_schema.processlist "
            "WHERE db = DATABASE() AND time_ms > 200 AND id <> CONNECTION_ID() AND info IS NOT NULL"
        )

    def is_waited_for():
        with connection.cursor() as cursor:
            cursor.execute(waiters)
            return cursor.fetchone()[0]

    def store():
        try:
            with transaction.atomic():
                return schedule_many(items([1, 2]))
        finally:
            connection.close()

    with ThreadPoolExecutor(1) as pool, transaction.atomic():
        JobDetail.objects.filter(name="n2").pause()  # As far as a pause of both has come.
        storing = pool.submit(store)
        wait_until(is_waited_for)
        JobDetail.objects.pause()
    assert storing.result() == 2
    assert JobDetail.objects.filter(paused=True).count() == 2


LARGE = """
import django
django.setup()
from django_quartz import schedule_many
from tests.support import at, nothing
for letter in "aab":
    item = {"target": nothing, "when": at(days=9000), "data": {"text": letter * 990_000}, "replace": True}
    schedule_many({**item, "name": str(number)} for number in range(60))
print(open("/proc/self/status").read().partition("VmHWM:")[2].split()[0])
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="It reads the peak memory from /proc.")
def test_large_data_takes_little_memory_even_with_debug_on(transactional_db):
    done = subprocess.run(
        [sys.executable, "-c", LARGE], env=environment(DEBUG=True), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-2000:]
    assert int(done.stdout) < 200_000
    assert JobDetail.objects.count() == 60
    assert JobDetail.objects.get(name="59").data == {"text": "b" * 990_000}
