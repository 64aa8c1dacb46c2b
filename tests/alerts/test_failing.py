from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.db import DataError, IntegrityError, connection, transaction

from django_quartz import Every, job, schedule
from django_quartz.jobs.targets.registry import registry
from django_quartz.models import Alert, Execution, JobDetail, Tally
from django_quartz.store.prune import prune
from django_quartz.testing import ManualScheduler
from tests.alerts.jobs import flaky, mended, open_alerts
from tests.support import START, at, make_job

FLAKY = "tests.alerts.jobs.flaky"


def fire(scheduler, detail, *outcomes):
    for fails in outcomes:
        detail.run_now({"fail": fails})
        scheduler.advance(seconds=1)


def test_a_failing_job_has_one_alert_and_one_mail_until_it_is_mended(scheduler, heard, mailoutbox):
    detail = make_job(flaky)
    detail.add_trigger(Every(minutes=1), start_at=at(minutes=1))
    runs = scheduler.advance(minutes=5)
    [alert], [mail] = Alert.objects.all(), mailoutbox
    assert (alert.subject, alert.opened_at, alert.resolved_at) == (detail.key, at(minutes=1), None)
    assert "5 times in a row since 2027-01-04" in alert.message
    assert alert.execution_id == runs[-1].pk
    assert "DEFAULT.job failed once, at 2027-01-04" in mail.subject
    assert "RuntimeError: declined" in mail.subject
    assert f"/admin/django_quartz/execution/{runs[0].pk}/change/" in mail.body
    assert "in flaky" in mail.body
    assert "INSTALLED_APPS" not in mail.body

    mended.set()
    scheduler.advance(hours=2)
    assert Alert.objects.get().resolved_at == at(minutes=6)
    assert heard == [("failing", "opened"), ("failing", "resolved")]
    assert (len(mailoutbox), Tally.objects.count()) == (1, 0)


def test_only_failures_in_a_row_count(scheduler):
    detail = make_job(flaky, alert_after=3)
    fire(scheduler, detail, True, True, False, True, True)
    assert not Alert.objects.exists()
    fire(scheduler, detail, True)
    assert "3 times in a row" in Alert.objects.open().get().message


def test_a_fire_counts_once_and_only_when_no_attempt_is_left(scheduler):
    detail = make_job(flaky, retries=2, retry_delay=10)
    detail.run_now()
    assert len(scheduler.advance(seconds=15)) == 2
    assert not Alert.objects.exists()
    scheduler.advance(seconds=15)
    assert "failed once" in Alert.objects.get().message


def test_a_timeout_counts_and_a_stop_does_not(scheduler):
    @job
    def slow(context):
        if context.data.get("stop"):
            Execution.objects.running().stop()
        context.sleep(10)

    make_job(slow, "stopped", data={"stop": True}).run_now()
    make_job(slow, "slow", timeout=1).run_now()
    assert sorted(run.status for run in scheduler.advance(minutes=1)) == ["stopped", "timed_out"]
    assert open_alerts() == [("failing", "DEFAULT.slow")]


def test_one_offs_share_their_target(scheduler, mailoutbox):
    for _ in range(20):
        schedule(flaky, START)
    scheduler.run_due()
    assert (open_alerts(), len(mailoutbox)) == ([("failing", FLAKY)], 1)
    schedule(flaky, START, data={"fail": False})
    scheduler.run_due()
    assert open_alerts() == []


def test_flapping_one_offs_send_one_mail_an_hour_and_make_few_rows(scheduler, heard, mailoutbox):
    for number in range(30):
        schedule(flaky, at(seconds=number), data={"fail": number % 2 == 0})
    scheduler.advance(hours=3)
    assert heard == [("failing", "opened"), ("failing", "resolved")] * 15
    assert (len(mailoutbox), Alert.objects.count(), open_alerts()) == (1, 10, [])


def test_an_alert_that_reopened_within_the_hour_is_told_after_it(scheduler, mailoutbox):
    fire(scheduler, make_job(flaky), True, False, True, False, True, True)
    scheduler.advance(minutes=59)
    assert len(mailoutbox) == 1
    scheduler.advance(days=1)
    assert len(mailoutbox) == 2
    assert "2 times in a row" in mailoutbox[1].subject


def test_the_database_admits_one_open_alert_for_a_kind_and_subject(db):
    def add(kind="failing", subject="a", **fields):
        Alert.objects.create(kind=kind, subject=subject, opened_at=START, **fields)

    for fields in ({}, {"kind": "silent"}, {"subject": "A"}, {"resolved_at": START}, {"resolved_at": START}):
        add(**fields)
    with pytest.raises(IntegrityError), transaction.atomic():
        add()


@pytest.mark.parametrize(
    ("end", "why"),
    [
        (lambda jobs: jobs.delete(), "deleted"),
        (lambda jobs: jobs.update_locked(retired=True), "retired"),
    ],
)
def test_alerts_end_with_their_job(scheduler, end, why):
    make_job(flaky, expect_every=60).run_now()
    scheduler.advance(minutes=2)
    end(JobDetail.objects.all())
    scheduler.run_due()
    assert [why in alert.resolution for alert in Alert.objects.all()] == [True, True]
    assert not Tally.objects.exists()


def test_an_alert_ends_with_the_last_one_off_of_its_target(scheduler):
    schedule(flaky, START)
    scheduler.run_due()
    JobDetail.objects.all().delete()
    scheduler.run_due()
    assert "No one-off job" in Alert.objects.get().resolution


def test_an_alert_follows_its_job_to_a_new_name(scheduler, heard):
    detail = make_job(flaky)
    fire(scheduler, detail, True)
    JobDetail.objects.update(name="other")
    fire(scheduler, detail, True)
    assert "DEFAULT.other has failed 2 times" in Alert.objects.get(subject="DEFAULT.other").message
    assert heard == [("failing", "opened")]


def test_an_alert_follows_its_target_to_a_new_path(scheduler):
    def old():
        raise ValueError

    path = registry.resolve(job(old)).path
    schedule(old, START)
    scheduler.run_due()
    registry.discard(path)

    @job(aliases=[path])
    def new(): ...

    schedule(new, START)
    scheduler.run_due()
    assert Alert.objects.values_list("subject", "resolution").get() == (
        registry.resolve(new).path,
        "A run succeeded.",
    )


def test_a_failure_with_no_fire_to_come_lapses_with_the_history_and_is_pruned(scheduler):
    yearly, paused = make_job(flaky, "yearly"), make_job(flaky, "paused")
    for detail in (yearly, paused):
        detail.add_trigger(Every(days=365), start_at=START)
    schedule(flaky, START)
    scheduler.run_due()
    paused.pause()
    scheduler.advance(days=29)
    assert len(open_alerts()) == 3
    scheduler.advance(days=2)
    assert open_alerts() == [("failing", "DEFAULT.yearly")]
    list(prune(scheduler.now))
    assert Alert.objects.count() == 3
    list(prune(scheduler.now + timedelta(seconds=1)))
    assert Alert.objects.get().subject == "DEFAULT.yearly"


def test_a_count_survives_a_restart(db):
    detail = make_job(flaky, alert_after=2)
    for expected in (0, 1):
        with ManualScheduler(START) as scheduler:
            fire(scheduler, detail, True)
        assert Alert.objects.count() == expected


def test_an_alert_quotes_no_secret_and_its_mail_has_one_subject_line(scheduler, mailoutbox):
    @job
    def leaky(api_key):
        raise ValueError(f"{api_key}\u2028Bcc: x\rTo: y 100%s amqp://me:" + "hunter2@broker")

    make_job(leaky, data={"api_key": "sk-very-private"}).run_now()
    scheduler.run_due()
    alert, [mail] = Alert.objects.get(), mailoutbox
    text = alert.message + alert.detail + mail.subject + mail.body
    assert "sk-very-private" not in text
    assert "me:hunter2" not in text
    assert mail.subject.isprintable()
    assert "100%s" in mail.subject
    assert mail.message()["Bcc"] is None


@pytest.mark.parametrize("option", [{"alert_after": 0}, {"alert_after": 1.5}, {"expect_every": -1}])
def test_a_bad_option_is_refused(db, option):
    with pytest.raises(ValidationError, match=next(iter(option))):
        schedule(flaky, "@daily", **option)


def test_a_letter_that_the_database_refuses_does_not_cost_the_alert(scheduler):
    def refuse(execute, sql, parameters, *rest):
        if "django_quartz_alert" in sql and not str(parameters).isascii():
            raise DataError("The character set lacks that letter.")
        return execute(sql, parameters, *rest)

    make_job(job(lambda: int("é"))).run_now()
    with connection.execute_wrapper(refuse):
        scheduler.run_due()
    assert "\\xe9" in Alert.objects.get().message
