import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from django_quartz import Every, job, schedule
from django_quartz.jobs.targets.registry import registry
from django_quartz.models import Alert, JobDetail
from tests.alerts.jobs import flaky, mended, open_alerts
from tests.support import START, at, make_job, nothing


def test_it_opens_on_time_as_the_clock_advances_and_a_success_resolves_it(scheduler, heard, mailoutbox):
    detail = make_job(expect_every=3 * 3600)
    detail.add_trigger(Every(hours=1), start_at=START, end_at=at(hours=2))
    detail.add_trigger(at(hours=9))
    scheduler.advance(hours=10)
    assert Alert.objects.values_list("opened_at", "resolved_at").get() == (at(hours=5), at(hours=9))
    assert heard == [("silent", "opened"), ("silent", "resolved")]
    [mail] = mailoutbox
    assert "DEFAULT.job has had no success since 2027-01-04" in mail.subject
    assert f"/jobdetail/{detail.pk}/change/" in mail.body


def test_a_job_that_succeeds_just_as_often_as_expected_is_not_silent(scheduler):
    make_job(expect_every=60).add_trigger(Every(minutes=1))
    scheduler.advance(minutes=5)
    assert not Alert.objects.exists()


def test_failures_are_no_sign_of_life(scheduler):
    make_job(flaky, expect_every=150, alert_after=99).add_trigger(Every(minutes=1))
    scheduler.advance(minutes=3)
    assert open_alerts() == [("silent", "DEFAULT.job")]
    mended.set()
    scheduler.advance(minutes=1)
    assert open_alerts() == []


def test_downtime_counts(scheduler):
    make_job(expect_every=60)
    scheduler.jump(minutes=2)
    scheduler.run_due()
    assert open_alerts() == [("silent", "DEFAULT.job")]


@pytest.mark.parametrize("wait", ["advance", "jump"])
def test_a_pause_resolves_it_and_the_time_counts_from_the_resume(scheduler, wait):
    detail = make_job(expect_every=60)
    scheduler.advance(minutes=1)
    assert len(open_alerts()) == 1
    detail.pause()
    getattr(scheduler, wait)(days=9)
    detail.resume()
    scheduler.advance(seconds=59)
    assert open_alerts() == []
    scheduler.advance(seconds=1)
    assert len(open_alerts()) == 1


@pytest.mark.parametrize("value", [None, 3600])
def test_removing_or_raising_the_option_resolves_it(scheduler, value):
    make_job(expect_every=60)
    scheduler.advance(minutes=2)
    JobDetail.objects.update(expect_every=value)
    scheduler.run_due()
    assert Alert.objects.get().resolved_at == scheduler.now


def test_the_option_may_be_the_codes_also_for_a_node_that_lacks_it(scheduler):
    @job(expect_every=60)
    def report(): ...

    make_job(report)
    make_job(report, "patient", expect_every=3600)
    scheduler.run_due()
    registry.discard(registry.resolve(report).path)
    scheduler.advance(minutes=2)
    assert open_alerts() == [("silent", "DEFAULT.job")]


@pytest.mark.parametrize("in_code", [True, False])
def test_a_job_that_is_not_durable_is_expected_while_it_has_a_fire_to_come(scheduler, in_code):
    @job(expect_every=60 if in_code else None)
    def remind(): ...

    schedule(remind, at(minutes=5), expect_every=None if in_code else 60)
    scheduler.advance(minutes=2)
    assert open_alerts() == [("silent", registry.resolve(remind).path)]
    scheduler.advance(days=1)
    assert Alert.objects.get().resolved_at == at(minutes=5)


def test_a_job_that_keeps_succeeding_costs_advance_no_query_for_each_run(scheduler):
    make_job(nothing, expect_every=90).add_trigger(Every(minutes=1))
    with CaptureQueriesContext(connection) as queries:
        assert len(scheduler.advance(minutes=50)) >= 50
    assert sum('FROM "django_quartz_lookout"' in each["sql"].replace("`", '"') for each in queries) <= 6
