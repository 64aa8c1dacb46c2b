"""How a run ends, whatever the job does."""

import logging
import sys
from contextlib import suppress

import django
import pytest
from django.db import IntegrityError, connection, transaction

from django_quartz import Every, Job, JobExecutionError, job, schedule
from django_quartz.dates import next_given_second
from django_quartz.models import JobDetail, Trigger
from django_quartz.testing import ManualScheduler
from testproject.shop.jobs import BadJob1, BadJob2
from testproject.shop.models import Member
from tests.support import START, at, make_job, statuses

logger = logging.getLogger(__name__)


def classic_pair(scheduler, first, second):
    start = next_given_second(15)
    make_job(first, "badJob1", group="group1", data={"flag": "0"}).add_trigger(
        Every(seconds=10), start_at=start
    )
    make_job(second, "badJob2", group="group1").add_trigger(Every(seconds=5), start_at=start)
    runs = scheduler.advance(seconds=15 + 55)
    return [[run for run in runs if run.job.name == name] for name in ("badJob1", "badJob2")]


def test_one_bad_job_refires_and_the_other_unschedules_itself(scheduler):
    first, second = classic_pair(scheduler, BadJob1, BadJob2)
    assert [(run.status, run.refire_count) for run in first] == [("succeeded", 1)] + [("succeeded", 0)] * 5
    assert "ZeroDivisionError" in first[0].log
    assert statuses(second) == ["failed"]
    assert scheduler.metadata.jobs_executed == 8
    assert JobDetail.objects.get(name="badJob1").data == {"flag": "1"}


def test_jobs_that_swallow_their_errors_run_on_every_fire(scheduler):
    @job
    def swallows(context):
        try:
            return 1 / context.data.get_int("flag", 0)
        except ZeroDivisionError:
            return None

    first, second = classic_pair(scheduler, swallows, swallows)
    assert (statuses(first), statuses(second)) == (["succeeded"] * 6, ["succeeded"] * 12)
    assert {trigger.state for trigger in Trigger.objects.all()} == {"waiting"}


def test_refires_use_one_instance_and_end_at_the_limit(db):
    class Stubborn(Job):
        calls = 0

        def execute(self, context):
            self.calls += 1
            raise JobExecutionError(
                f"call {self.calls}", refire_immediately=True, unschedule_all_triggers=True
            )

    with ManualScheduler(START, max_refires=3) as scheduler:
        trigger = schedule(Stubborn, Every(hours=1))
        [run] = scheduler.run_due()
    assert (run.status, run.refire_count, run.reason) == ("failed", 3, "JobExecutionError: call 4")
    assert Trigger.objects.get(pk=trigger.pk).next_fire_time == at(hours=1)


def test_the_context_tells_of_the_fire(scheduler):
    seen = []
    schedule(
        job(lambda context: seen.append(context)), Every(seconds=10), name="n", group="g", data={"secret": 1}
    )
    _, run = scheduler.advance(seconds=10)
    context = seen[1]
    assert (context.job_key, context.trigger_key, context.execution_id) == ("g.n", "g.n:n", run.pk)
    assert (context.previous_fire_time, context.next_fire_time) == (START, at(seconds=20))
    assert context.scheduled_time == context.nominal_time == at(seconds=10)
    assert (context.attempt, context.refire_count, context.recovering) == (1, 0, False)
    assert "secret" not in repr(context)


class Unprintable(Exception):
    def __str__(self):
        raise RuntimeError

    __repr__ = __str__


def raises(error):
    raise error


def nests_a_set(context):
    context.job_data.update(good=1, bad=[])
    context.job_data["bad"].append({1})


def leaves_atomic_open(context):
    transaction.atomic().__enter__()
    Member.objects.create(name="uncommitted")


def fails_a_query(context):
    with connection.cursor() as cursor:
        cursor.execute("SELECT * FROM no_such_table")


@pytest.mark.parametrize(
    "mode",
    [
        pytest.param("savepoints", marks=pytest.mark.django_db),
        pytest.param("transactions", marks=pytest.mark.django_db(transaction=True)),
    ],
)
@pytest.mark.parametrize(
    ("misbehave", "status", "expected"),
    [
        (lambda context: raises(ValueError("a\0b\ud800")), "failed", r"ValueError: a\x00b\ud800"),
        (lambda context: raises(ValueError("x" * 10**6)), "failed", "ValueError: xxx"),
        (lambda context: raises(Unprintable()), "failed", "Unprintable"),
        (lambda context: raises(KeyboardInterrupt()), "failed", "KeyboardInterrupt"),
        (lambda context: sys.exit(), "failed", "sys.exit()"),
        (lambda context: context.job_data.update(a={1}), "failed", "of type set"),
        (lambda context: context.progress(float("nan")), "failed", "nan"),
        (nests_a_set, "failed", "job_data['bad'][0] is of type set"),
        (leaves_atomic_open, "failed", "left a transaction open"),
        (fails_a_query, "failed", "no_such_table"),
        (lambda context: float("nan"), "succeeded", "nan"),
        (lambda context: {1}, "succeeded", "{1}"),
        (lambda context: "a\0", "succeeded", r"a\x00"),
        (lambda context: Unprintable(), "succeeded", "Unprintable object"),
    ],
)
def test_a_misbehaving_job_ends_with_a_readable_cause(scheduler, caplog, mode, misbehave, status, expected):
    caplog.set_level(logging.CRITICAL, "django.quartz")  # pytest can't report a lone surrogate.
    schedule(job(lambda context: misbehave(context)), Every(seconds=1))
    runs = scheduler.advance(seconds=1)
    assert statuses(runs) == [status, status]
    assert expected in (runs[0].reason if status == "failed" else runs[0].result)
    assert len(runs[0].error) <= 64 * 1024
    assert not Member.objects.exists()


def test_in_a_test_case_a_job_that_swallows_a_failed_query_does_not_seem_to_succeed(scheduler):
    @job
    def swallows():
        Member.objects.create(name="first")
        with suppress(IntegrityError):
            Member.objects.create(name="first")

    schedule(swallows, START)
    [run] = scheduler.run_due()
    assert (run.status, Member.objects.count()) == ("failed", 0)
    assert "rolled back" in run.reason


def test_the_keys_that_can_be_stored_are(scheduler):
    schedule(job(lambda context: nests_a_set(context)), START)
    scheduler.run_due()
    assert JobDetail.objects.get().data == {"good": 1}


@pytest.mark.django_db(transaction=True)
@pytest.mark.parametrize(
    "begin", [lambda: transaction.set_autocommit(False), lambda: connection.cursor().execute("BEGIN")]
)
def test_a_transaction_begun_by_hand_is_rolled_back(scheduler, begin):
    @job
    def forgets_to_commit():
        begin()
        Member.objects.create(name="uncommitted")

    schedule(forgets_to_commit, START)
    assert statuses(scheduler.run_due()) == ["failed"]
    assert (transaction.get_autocommit(), Member.objects.count()) == (True, 0)


def test_a_run_keeps_its_progress_and_the_last_of_its_log(scheduler):
    @job
    def chatty(context):
        for number in range(3000):
            logger.info("line %s é\0", number)
            context.progress(number + 1, 3000, "working")

    schedule(chatty, START)
    logger.warning("not in a run")
    [run] = scheduler.run_due()
    assert run.progress == {"done": 3000, "total": 3000, "message": "working"}
    assert run.log.endswith(f"INFO {__name__}: line 2999 é\\x00\n")
    assert 64 * 1024 - 4 < len(run.log.encode()) <= 64 * 1024


def test_a_failure_is_mailed_to_the_admins_without_its_data(scheduler, settings, mailoutbox, caplog):
    settings.ADMINS = [("Ops", "ops@example.com")] if django.VERSION < (6,) else ["ops@example.com"]

    @job
    def charge(card):
        raise RuntimeError("declined")

    schedule(charge, START, name="charge", data={"card": "4111-1111"})
    [run] = scheduler.run_due()
    [mail], [record] = mailoutbox, caplog.records
    assert f"Job DEFAULT.charge failed (run #{run.pk}): RuntimeError: declined" in mail.subject
    assert "in charge" in mail.body
    assert (record.levelname, record.exc_info[0]) == ("ERROR", RuntimeError)
    assert "4111-1111" not in mail.body + repr(vars(record))
