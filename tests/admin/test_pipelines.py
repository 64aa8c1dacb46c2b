from io import StringIO

import pytest
from django.core.management import call_command
from django.db import connection
from django.test.utils import CaptureQueriesContext

from django_quartz import After, Every
from django_quartz.admin.lanes import draw
from django_quartz.health import Cluster, job_statuses, selecting
from django_quartz.models import Execution, JobDetail, Trigger
from tests.admin.pages import url
from tests.pipelines.steps import diamond, last_run, make_step, set_data
from tests.support import START, at

pytestmark = pytest.mark.usefixtures("scheduler")


def state(name):
    return job_statuses([JobDetail.objects.get(name=name)], Cluster())[0].state


def links_to(page, row):
    return url(row, "change") in page.html


class TestWhyItIsntRunning:
    def test_it_names_what_it_waits_for(self):
        diamond()
        make_step("rescue", after="bc", on="failed")
        assert state("b") == ("waiting", "It waits for etl.a to succeed.", False, None)
        assert state("d").sentence == "It waits for etl.b and etl.c to succeed."
        assert state("rescue").sentence == "It waits for etl.b or etl.c to fail."
        output = StringIO()
        call_command("quartz", "list", stdout=output)
        assert "It waits for etl.a to succeed." in output.getvalue()

    def test_it_names_the_side_that_has_failed(self, scheduler):
        set_data(diamond()[2], failing_attempts=1)
        scheduler.advance(hours=2)
        failed = last_run("c").pk
        assert state("d").execution_id == failed
        assert state("d").sentence.endswith(
            "it has a success of etl.b, and waits for etl.c to succeed. "
            f"The last run of etl.c, #{failed}, didn't fire it: failed."
        )

    @pytest.mark.parametrize("status", ["stopped", "abandoned", "vetoed", "missed", "skipped"])
    def test_it_names_a_run_that_nothing_follows(self, status):
        top = diamond()[0]
        Execution.objects.create(job=top, job_key=top.key, status=status, scheduled_time=START)
        assert state("b").sentence.endswith(f"didn't fire it: {status}.")

    def test_it_names_a_start_that_is_still_to_come(self):
        make_step("a")
        make_step("b").add_trigger(After("etl.a"), start_at=at(days=1))
        assert state("b").sentence.startswith("It follows no run that ends before its start, 2027-01-05")

    def test_it_says_what_has_become_of_the_job_before_it(self):
        top = diamond()[0]
        top.pause()
        assert state("b").sentence.endswith("etl.a is paused.")
        top.resume(), top.unschedule()
        assert state("b").sentence.endswith("etl.a has no fire to come.")
        JobDetail.objects.filter(pk=top.pk).update_locked(retired=True)
        assert state("b").is_alarming
        assert "etl.a, which is retired" in state("b").sentence
        top.delete()
        assert state("b").is_alarming
        assert "etl.a, which has been deleted" in state("b").sentence

    def test_an_interval_from_the_end_waits_for_its_retry(self, scheduler):
        when = Every(minutes=1, from_end=True)
        its_job = make_step("a", when, retries=1, retry_delay=600, data={"failing_attempts": 1})
        scheduler.advance(minutes=5)
        cluster = Cluster()
        assert cluster.obstacle(its_job.triggers.regular().get()).sentence.endswith("at its last fire.")
        assert cluster.problems() == []

    def test_the_filters_agree(self):
        _, left, right, _ = diamond()
        left.pause(), right.unschedule()
        cluster = Cluster()
        jobs, triggers = selecting.jobs_by_state(cluster), selecting.triggers_by_state(cluster)
        for of_job, of_trigger, names in [("waiting", "waiting", "ad"), ("paused", "paused", "b")]:
            assert {row.name for row in JobDetail.objects.filter(jobs[of_job])} == set(names)
            assert {row.job.name for row in Trigger.objects.filter(triggers[of_trigger])} == set(names)
        assert Trigger.objects.get(triggers["complete"]).job == right == JobDetail.objects.get(jobs["idle"])

    def test_a_list_takes_no_query_for_each(self, root):
        def queries():
            with CaptureQueriesContext(connection) as captured:
                root.open(url("jobdetail")), root.open(url("trigger"))
            return len(captured)

        diamond()
        few = queries()
        for number in range(5):
            make_step(f"e{number}", after="bd")
        assert queries() == few


def test_a_jobs_page_shows_its_neighbours(root, scheduler):
    top, left, right, bottom = diamond()
    set_data(right, failing_attempts=1)
    scheduler.advance(days=2)

    page = root.open(url(left, "change"))
    assert "Follows: etl.a" in page.text
    assert "Followed by: etl.d" in page.text
    assert [links_to(page, row) for row in (top, right, bottom)] == [True, False, True]
    text = root.open(url(bottom, "change")).text
    assert "For 2027-01-04" in text
    assert "For 2027-01-05" in text
    assert "Pipeline" not in root.open(url(make_step("alone"), "change")).text


def test_a_run_links_to_the_runs_before_and_after_it(root, scheduler):
    diamond()
    runs = scheduler.advance(days=2)
    page = root.open(url(runs[1], "change"))
    assert [links_to(page, run) for run in runs[:1] + runs[2:]] == [True, False, True, *[False] * 4]
    assert f"Followed: {runs[0]}" in page.text
    assert f"Caused: {runs[3]}" in page.text

    Execution.objects.filter(pk=runs[0].pk).delete()
    assert "of etl.a, which is no longer in the history" in root.open(url(runs[1], "change")).text


def test_a_run_shows_what_it_has_caused_that_hasnt_started(root, scheduler):
    make_step("a", START)
    make_step("b").add_trigger(After("etl.a"), jitter=86400)
    (run,) = scheduler.run_due()
    page = root.open(url(run, "change"))
    assert "Caused: etl.b ○ Waiting" in page.text
    chained = Trigger.objects.get(kind="chained")
    assert "After etl.a, for 2027-01-04" in root.open(url(chained.job, "change")).text
    assert root.open(url(chained, "change")).response.status_code == 200
    call_command("quartz", "list", stdout=(output := StringIO()))
    assert "After etl.a, for 2027-01-04" in output.getvalue()


def test_deleting_a_job_names_those_that_follow_it(root):
    top = diamond()[0]
    assert "will wait in vain: etl.b etl.c" in root.open(url(top, "delete")).text


class TestEditor:
    @pytest.fixture
    def blank(self, root):
        make_step("a"), make_step("b"), make_step("x, y")
        return root.open(url("trigger", "add"), job=make_step("c").pk)

    @pytest.mark.parametrize(
        ("typed", "schedule"),
        [
            ({"kind": "after", "job_keys": " etl.a,etl.b , "}, After("etl.a", "etl.b")),
            (
                {"kind": "after", "job_keys": "etl.a,\r\n\r\netl.b", "on": "failed"},
                After("etl.a", "etl.b", on="failed"),
            ),
            ({"kind": "after", "job_keys": "etl.x, y"}, After("etl.x, y")),
            ({"kind": "after", "job_keys": "etl.a, etl.b\netl.x, y"}, After("etl.a", "etl.b", "etl.x, y")),
            ({"kind": "every", "interval": "5 min", "from_end": True}, Every(minutes=5, from_end=True)),
        ],
    )
    def test_what_is_typed_is_stored_and_stays(self, root, blank, typed, schedule):
        assert blank.submit(**typed).errors == {}
        trigger = Trigger.objects.get()
        assert root.open(url(trigger, "change")).submit(priority="7").errors == {}
        assert root.open(url(trigger.job, "change")).submit().errors == {}
        trigger.refresh_from_db()
        assert (trigger.schedule, trigger.priority, trigger.state) == (schedule, 7, "waiting")

    @pytest.mark.parametrize(
        ("typed", "field", "words"),
        [
            ({"job_keys": "a"}, "job_keys", "Did you mean 'etl.a'?"),
            ({"job_keys": "etl.c"}, "job_keys", "etl.c → etl.c"),
            ({"job_keys": "etl.a", "end_at": "2030-01-01"}, "end_at", "no times of its own"),
        ],
    )
    def test_bad_input_shows_at_its_field_and_stores_nothing(self, blank, typed, field, words):
        assert words in str(blank.submit(kind="after", **typed).errors[field])
        assert not Trigger.objects.exists()


def test_the_timeline_has_steps_that_ran_for_a_time_long_past(scheduler):
    top = diamond("0 2 * * *")[0]
    top.triggers.get().backfill(at(days=-2), at(days=-1))
    scheduler.run_due()
    assert [lane.name for lane in draw(Cluster(), "1h", []).lanes] == ["etl.a", "etl.b", "etl.c", "etl.d"]
