"""A fault in planning, starting or ending one run is that run's. Other jobs keep their times."""

import math
import tracemalloc
from contextlib import contextmanager

import pytest
from django.db import connection
from django.utils import timezone

from django_quartz import Every, SchedulerError, job, schedule
from django_quartz.db import private
from django_quartz.log import logger
from django_quartz.models import Execution, JobDetail, Trigger
from django_quartz.testing import ManualScheduler
from tests.support import START, ended, make_job, nothing, statuses, wait_until


@job(retries=1)
def counts_and_fails(context):
    context.job_data["n"] = 1
    raise RuntimeError("no")


@pytest.fixture
def beside_a_sound_job(make_scheduler):
    """Runs a node with one thread until a job that fires after all others has run three times."""

    def run():
        schedule(nothing, Every(seconds=0.01, repeat=2), name="sound")
        make_scheduler(threads=1).start()
        wait_until(lambda: Execution.objects.filter(job__name="sound", status="succeeded").count() == 3)
        return list(Execution.objects.exclude(job__name="sound").order_by("pk"))

    return run


@pytest.mark.parametrize("timeout", [1e300, 1e12])
def test_an_endless_timeout_is_none(beside_a_sound_job, timeout):
    make_job().run_now()
    JobDetail.objects.update(timeout=timeout)
    assert statuses(beside_a_sound_job()) == ["succeeded"]


def test_a_retry_that_cannot_be_scheduled_is_told_of_and_the_data_is_kept(beside_a_sound_job):
    make_job(counts_and_fails).run_now()
    JobDetail.objects.update(retry_delay=1e12)
    [run] = beside_a_sound_job()
    assert run.status == "failed"
    assert run.reason.startswith("RuntimeError: no (nothing follows it) retry_delay: Must be a number")
    assert run.job.data == {"n": 1}


@pytest.mark.parametrize("delay", ["inf", "-inf", "nan"])
def test_a_delay_that_is_no_number_does_not_keep_a_late_attempt_from_running(beside_a_sound_job, delay):
    if connection.vendor == "mysql":
        pytest.skip("It can't store one.")
    make_job(retries=9).run_now()
    JobDetail.objects.update(retry_delay=float(delay))
    Trigger.objects.update_locked(attempt=5)
    [run] = beside_a_sound_job()
    assert (run.status, run.attempt) == ("succeeded", 5)
    assert run.retry_after is None or math.isfinite(run.retry_after)


@pytest.mark.parametrize("model", [JobDetail, Trigger])
def test_stored_data_that_is_no_map_fails_its_run(beside_a_sound_job, model):
    make_job().run_now()
    model.objects.update_locked(data=[1])
    [run] = beside_a_sound_job()
    assert (run.status, "data must be a dict" in run.reason) == ("failed", True)


@pytest.mark.parametrize("value", [None, "logging.ini"])
def test_logging_may_be_configured_in_any_way(beside_a_sound_job, settings, value):
    settings.LOGGING_CONFIG = None
    settings.LOGGING = value
    make_job().run_now()
    assert statuses(beside_a_sound_job()) == ["succeeded"]


@pytest.mark.parametrize("step", ["capture_logging", "decide", "storable_result"])
def test_a_fault_of_our_own_fails_one_run(beside_a_sound_job, monkeypatch, step):
    def fail_once(*arguments):
        monkeypatch.undo()
        raise MemoryError

    monkeypatch.setattr(f"django_quartz.runtime.attempt.{step}", fail_once)
    make_job().run_now()
    [run] = beside_a_sound_job()
    assert (run.status, run.reason) == ("failed", "MemoryError")


@contextmanager
def refusing(table, condition):
    """The database refuses the rows of which `condition` is true."""
    table = f"django_quartz_{table}"
    with connection.cursor() as cursor:
        if connection.vendor == "sqlite":
            for event in ("INSERT", "UPDATE"):
                body = "BEGIN SELECT RAISE(ABORT, 'refused'); END"
                cursor.execute(
                    f"CREATE TRIGGER no_{event} BEFORE {event} ON {table} WHEN NEW.{condition} {body}"
                )
            undo = ["DROP TRIGGER no_INSERT", "DROP TRIGGER no_UPDATE"]
        else:
            cursor.execute(f"ALTER TABLE {table} ADD CONSTRAINT refusal CHECK (NOT ({condition}))")
            undo = [f"ALTER TABLE {table} DROP CONSTRAINT refusal"]
        try:
            yield
        finally:
            for statement in undo:
                cursor.execute(statement)


def test_a_claim_that_the_database_refuses_waits(beside_a_sound_job, caplog):
    trigger = make_job(name="refused").run_now()
    with refusing("execution", "job_key = 'DEFAULT.refused'"):
        assert beside_a_sound_job() == []
        wait_until(lambda: f"Failed to claim the fire of {trigger.key}" in caplog.text)
        assert Trigger.objects.get(pk=trigger.pk).state == "waiting"


def test_text_that_the_database_refuses_is_escaped_and_the_data_is_kept(beside_a_sound_job):
    @job
    def accented(context):
        context.job_data["n"] = 1
        raise RuntimeError("é")

    make_job(accented).run_now()
    with refusing("execution", "reason = 'RuntimeError: é'"):
        [run] = beside_a_sound_job()
    assert run.reason.startswith("RuntimeError: \\xe9 The database refused")
    assert run.job.data == {"n": 1}


def test_a_run_whose_data_the_database_refuses_has_failed(beside_a_sound_job):
    detail = make_job(job(lambda context: context.job_data.update(n=1)))
    detail.run_now()
    with refusing("jobdetail", f"version > {JobDetail.objects.get().version}"):
        [run] = beside_a_sound_job()
    assert (run.status, "its data wasn't stored" in run.reason) == ("failed", True)


def test_a_manual_scheduler_survives_a_refusal_inside_a_test_case(scheduler):
    trigger = schedule(counts_and_fails, START)
    [first] = scheduler.run_due()
    Trigger.objects.filter(kind="retry").update_locked(name="waiting")
    trigger.job.add_trigger(Every(days=1), name=f"retry-of-{first.pk + 1}", start_at=START.replace(year=2030))
    JobDetail.objects.update(retries=2)
    [second] = scheduler.advance(hours=1)
    assert (second.status, "nothing follows it" in second.reason) == ("failed", True)


def test_large_data_is_read_a_few_triggers_at_a_time(make_scheduler):
    @job(overlap="allow")
    def measures(context):
        return len(context.data["job"]), len(context.data["trigger"])

    size, count = 200_000, 100
    detail = make_job(measures, data={"job": "j" * size})
    for _ in range(count):
        detail.run_now({"trigger": "t" * size})
    tracemalloc.start()
    try:
        make_scheduler(threads=2).start()
        wait_until(lambda: Execution.objects.filter(status="succeeded").count() == count)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < size * count
    assert all(run.result == [size, size] for run in ended(count))


def test_a_manual_scheduler_refuses_outside_tests(db, monkeypatch):
    monkeypatch.setattr(private, "is_testing", lambda: False)
    with pytest.raises(SchedulerError, match="outside_tests=True"):
        ManualScheduler()
    with ManualScheduler(outside_tests=True) as scheduler:
        schedule(nothing, timezone.now())
        assert statuses(scheduler.advance(minutes=1)) == ["succeeded"]


def test_a_log_filter_that_raises_stops_nothing(beside_a_sound_job, monkeypatch):
    def needs_a_request(record):
        if "given up on" in record.msg:
            raise AttributeError("request")
        return True

    monkeypatch.setattr(logger, "filters", [needs_a_request])
    make_job(job(lambda: Execution.objects.abandon())).run_now()
    assert statuses(beside_a_sound_job()) == ["abandoned"]
