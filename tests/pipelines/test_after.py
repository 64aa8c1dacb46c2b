from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.db import connection
from django.test.utils import CaptureQueriesContext

from django_quartz import (
    After,
    AlreadyScheduled,
    InvalidSchedule,
    JobStopped,
    TriggerListener,
    job,
    schedule,
    schedule_many,
)
from django_quartz.models import Calendar, Dependency, Execution, JobDetail, Trigger
from django_quartz.schedules import schedule_from_json
from tests.pipelines.steps import diamond, last_run, make_step, set_data, step, story
from tests.support import START, at, make_job


def test_a_job_runs_after_another_for_that_ones_time(scheduler):
    make_step("a", "0 13 * * *", data={"seconds": 600})
    trigger = make_step("b", after="a").triggers.get()
    assert (trigger.state, trigger.next_fire_time, trigger.preview()) == ("waiting", None, [])

    first, second = scheduler.advance(hours=2)

    assert (second.scheduled_time, second.started_at) == (at(hours=1), at(hours=1, minutes=10))
    assert (second.trigger, second.kind, second.lateness) == (trigger, "chained", timedelta())
    assert second.result["from"] == second.upstream == {"etl.a": first.pk}
    assert story(scheduler.advance(days=2)) == "a b a b"
    trigger.refresh_from_db()
    assert (trigger.state, trigger.times_fired) == ("waiting", 3)
    assert trigger.previous_fire_time == at(days=2, hours=1)


def test_an_async_job_reads_the_result_before_it(scheduler):
    @job
    async def load(context):
        run = context.upstream["etl.a"]
        return [run.status, run.result["run"]]

    make_step("a", START)
    schedule(load, After("etl.a"))
    first, second = scheduler.run_due()
    assert second.result == ["succeeded", first.pk]


def test_a_run_now_is_told_that_it_follows_nothing(scheduler):
    @job
    def load(context):
        return context.upstream["etl.a"].result

    make_step("a")
    schedule(load, After("etl.a")).job.run_now()
    assert "No run of etl.a set this one off" in scheduler.run_due()[0].reason


def test_only_the_last_attempt_is_followed(scheduler):
    make_step("a", START, retries=2, data={"failing_attempts": 2})
    make_step("b", after="a")
    make_step("rescue", after="a", on="failed")
    assert story(scheduler.advance(hours=1)) == "a! a! a b"


@pytest.mark.parametrize(
    "fields", [{"data": {"failing_attempts": 9}}, {"data": {"seconds": 9}, "timeout": 1}]
)
def test_a_failure_for_good_is_followed_once(scheduler, fields):
    make_step("a", START, retries=1, **fields)
    make_step("x")
    make_step("b", after="a")
    make_step("rescue", after="ax", on="failed")
    runs = scheduler.advance(hours=1)
    assert story(runs) == "a! a! rescue"
    assert (runs[2].scheduled_time, runs[2].result["from"]) == (START, {"etl.a": runs[1].pk})


def test_a_lost_run_has_failed(scheduler):
    lost = make_step("a")
    make_step("rescue", after="a", on="failed")
    Execution.objects.create(
        job=lost, job_key=lost.key, status="running", scheduled_time=START, started_at=START, node_id=-1
    )
    assert story(scheduler.run_due()) == "a! rescue"


class Veto(TriggerListener):
    def veto_job_execution(self, context):
        return context.data["how"] == "vetoed"


@job(listeners=[Veto])
def interrupted(context, how):
    if how == "abandoned":
        Execution.objects.get(pk=context.execution_id).abandon()
    else:
        raise JobStopped


@pytest.mark.parametrize("how", ["stopped", "abandoned", "vetoed"])
def test_nothing_follows_a_run_that_neither_succeeded_nor_failed(scheduler, how):
    make_job(interrupted, "a", group="etl", data={"how": how}).add_trigger(START)
    make_step("b", after="a")
    make_step("rescue", after="a", on="failed")
    scheduler.advance(hours=1)
    assert list(Execution.objects.values_list("job_key", "status")) == [("etl.a", how)]


def test_a_follower_that_is_added_during_the_run_follows_it(scheduler):
    @job
    def extract():
        make_step("b", after="a")

    schedule(extract, START, group="etl", name="a")
    assert story(scheduler.run_due()) == "a b"


def test_retries_and_reruns_keep_the_runs_that_their_fire_followed(scheduler):
    first = make_step("a", START)
    first.add_trigger(START, name="twin")
    make_step("b", after="a", retries=1, data={"failing_attempts": 1})
    runs = scheduler.advance(hours=1)
    assert story(runs) == "a a b! b! b b"
    assert [run.result["from"] for run in runs[4:]] == [{"etl.a": runs[0].pk}, {"etl.a": runs[1].pk}]

    runs[4].run_again()
    assert scheduler.advance(hours=1)[-1].result["from"] == {"etl.a": runs[0].pk}


def test_it_never_misfires_and_is_never_skipped(scheduler):
    first = make_step("a")
    second = make_step("b", overlap="skip", data={"seconds": 7200})
    second.add_trigger(After("etl.a"), misfire="skip")
    first.run_now(), first.run_now()
    assert story(scheduler.advance(days=1)) == "a a b b"


def test_it_has_its_triggers_data_and_waits_for_its_start(scheduler):
    make_step("a", "0 13 * * *")
    make_step("b").add_trigger(After("etl.a"), data={"table": "sales"}, start_at=at(days=1))
    runs = scheduler.advance(days=2)
    assert (story(runs), runs[2].data) == ("a a b", {"table": "sales"})


@pytest.mark.parametrize("paused", ["trigger", "job"])
def test_a_pause_drops_the_fire_with_a_record(scheduler, paused):
    make_step("a", "0 13 * * *")
    second = make_step("b", after="a")
    row = second if paused == "job" else second.triggers.get()
    row.pause()
    assert second.triggers.get().state == "paused"
    (first,) = scheduler.advance(hours=2)

    record = last_run("b")
    assert (record.status, record.scheduled_time) == ("skipped", at(hours=1))
    assert record.reason == f"It was to follow run #{first.pk}, but its {paused} was paused."
    row.resume()
    assert scheduler.run_due() == []
    record.run_again()
    assert scheduler.run_due()[0].result["from"] == {"etl.a": first.pk}
    assert story(scheduler.advance(days=1)) == "a b"


def test_it_can_be_unscheduled_and_given_other_schedules(scheduler):
    first, other = make_step("a"), make_step("x")
    trigger = make_step("b", after="a").triggers.get()

    def runs_after(its_job):
        its_job.run_now()
        return story(scheduler.run_due())

    assert trigger.unschedule()
    assert (trigger.state, runs_after(first)) == ("complete", "a")
    trigger.reschedule(trigger.schedule)
    assert runs_after(first) == "a b"
    trigger.reschedule(After("etl.x"))
    assert (runs_after(first), runs_after(other)) == ("a", "x b")
    trigger.reschedule("0 13 * * *")
    assert (runs_after(other), trigger.next_fire_time) == ("x", at(hours=1))
    Trigger.objects.filter(pk=trigger.pk).update(schedule=After("etl.a"))
    assert (runs_after(first), scheduler.advance(days=1)) == ("a b", [])


def test_schedule_treats_it_as_live(scheduler):
    make_step("a"), make_step("x", START)
    schedule(step, After("etl.a"), group="etl", name="b")
    with pytest.raises(AlreadyScheduled):
        schedule(step, After("etl.x"), group="etl", name="b")
    schedule(step, After("etl.x"), group="etl", name="b", replace=True)
    assert story(scheduler.run_due()) == "x b"


def test_schedule_many_takes_a_pipeline_in_any_order(scheduler):
    whens = {"a": After("etl.b"), "b": After("etl.c"), "c": START}
    schedule_many(
        {"target": step, "group": "etl", "name": name, "when": when} for name, when in whens.items()
    )
    assert story(scheduler.run_due()) == "c b a"


class TestSeveralJobs:
    def test_it_waits_for_all_of_them_for_one_time(self, scheduler):
        make_step("a", "0 13,14 * * *"), make_step("b", "0 14,15 * * *"), make_step("c", after="ab")
        runs = scheduler.advance(hours=4)
        assert story(runs) == "a a b c b"
        assert runs[3].scheduled_time == at(hours=2)
        assert runs[3].result["from"] == {"etl.a": runs[1].pk, "etl.b": runs[2].pk}

    def test_mending_one_side_completes_it(self, scheduler):
        left = diamond()[1]
        set_data(left, failing_attempts=1)
        assert story(scheduler.advance(hours=2)) == "a b! c"
        set_data(left)
        last_run("b").run_again()
        assert story(scheduler.run_due()) == "b d"
        assert last_run("d").scheduled_time == at(hours=1)

    def test_a_rerun_of_one_side_flows_down(self, scheduler):
        diamond()
        scheduler.advance(hours=2)
        last_run("c").run_again()
        assert story(scheduler.run_due()) == "c d"

    def test_a_rerun_of_the_top_reaches_the_bottom_once_and_last(self, scheduler):
        make_step("a", START), make_step("b", after="a"), make_step("c", after="b")
        make_step("d", after="ac")
        assert story(scheduler.run_due()) == "a b c d"
        last_run("a").run_again()
        runs = scheduler.run_due()
        assert story(runs) == "a b c d"
        assert runs[3].upstream == {"etl.a": runs[0].pk, "etl.c": runs[2].pk}

    def test_an_old_success_doesnt_stand_in_for_a_rerun_that_failed(self, scheduler):
        right = diamond()[2]
        scheduler.advance(hours=2)
        set_data(right, failing_attempts=1)
        last_run("a").run_again()
        assert story(scheduler.run_due()) == "a b c!"


class TestSize:
    def reads_to_end(self, scheduler, its_job):
        its_job.run_now()
        with CaptureQueriesContext(connection) as captured:
            scheduler.run_due()
        return sum("django_quartz_arrival" in query["sql"] for query in captured)

    def test_more_followers_and_more_jobs_to_follow_take_no_more_looks(self, scheduler):
        top = make_step("a")
        make_step("x")
        counts = []
        for names in ("bc", "defgh"):
            for name in names:
                make_step(name).add_trigger(After("etl.a"), jitter=86400)
                make_step(f"{name}-join", after="ax")
            counts.append(self.reads_to_end(scheduler, top))
        assert counts[0] == counts[1]

    def test_keys_of_very_many_groups_are_looked_up_at_once(self, db):
        found = make_job(step, "a", group="g1")
        make_job(step, "b", group="g1")
        keys = ["other.b", *(f"g{number}.a" for number in range(1200))]
        assert list(JobDetail.objects.with_keys(keys)) == [found]


class TestUpstreamChanges:
    @pytest.mark.parametrize("how", ["save", "update"])
    def test_a_renamed_job_is_still_followed_under_the_key_that_was_given(self, scheduler, how):
        first = make_step("a", START)
        make_step("b", after="a")
        if how == "save":
            first.name = "z"
            first.save()
        else:
            JobDetail.objects.filter(name="a").update(name="z")
        runs = scheduler.run_due()
        assert (story(runs), runs[1].upstream) == ("z b", {"etl.a": runs[0].pk})

    @pytest.mark.parametrize("on", ["succeeded", "failed"])
    def test_a_job_that_takes_the_key_of_another_that_is_followed_stands_for_both(self, scheduler, on):
        first, other = make_step("a", START, data={"failing_attempts": int(on == "failed")}), make_step("b")
        make_step("c", after="ab", on=on)
        other.delete()
        first.name = "b"
        first.save()
        before, after = scheduler.run_due()
        assert after.upstream == {"etl.a": before.pk, "etl.b": before.pk}

    def test_giving_it_the_new_key_keeps_the_success_that_waits(self, scheduler):
        _, left, right, bottom = diamond()
        set_data(right, failing_attempts=1)
        scheduler.advance(hours=2)
        JobDetail.objects.filter(pk=left.pk).update(name="z")
        bottom.triggers.get().reschedule(After("etl.z", "etl.c"))
        set_data(right)
        last_run("c").run_again()
        mended, last = scheduler.run_due()
        assert last.result["from"] == {"etl.z": last_run("b").pk, "etl.c": mended.pk}

    def test_an_earlier_fire_has_its_run_under_the_new_key_once_that_is_given(self, scheduler):
        @job
        def load(context):
            return [list(context.upstream), context.upstream["etl.a"].pk]

        make_step("a", START)
        trigger = schedule(load, After("etl.a"))
        first, second = scheduler.run_due()
        JobDetail.objects.filter(name="a").update(name="z")
        trigger.reschedule(After("etl.z"))
        second.run_again()
        assert scheduler.run_due()[0].result == [["etl.z"], first.pk]

    def test_a_job_that_is_renamed_while_it_runs_is_followed(self, scheduler):
        @job
        def extract():
            JobDetail.objects.filter(name="a").update(name="z")

        schedule(extract, START, group="etl", name="a")
        make_step("b", after="a")
        assert story(scheduler.run_due()) == "z b"

    def test_a_job_that_is_deleted_and_made_again_is_still_followed(self, scheduler):
        first = make_step("a")
        make_step("b", after="a")
        first.delete()
        make_step("a", START)
        assert story(scheduler.run_due()) == "a b"


class TestBadInput:
    def test_an_unknown_key_stores_nothing(self, db):
        make_step("extract")
        with pytest.raises(ValidationError, match=r"no job extract to follow. Did you mean 'etl.extract'"):
            schedule(step, After("extract"))
        with pytest.raises(ValidationError, match=r"etl.b: .*no job etl.nope"):
            schedule_many([{"target": step, "when": After("etl.nope"), "group": "etl", "name": "b"}])
        assert (JobDetail.objects.count(), Trigger.objects.count()) == (1, 0)

    def test_a_cycle_is_named(self, db):
        first = make_step("a")
        make_step("b", after="a"), make_step("c", after="b", on="failed")
        with pytest.raises(ValidationError, match=r"etl.a → etl.b → etl.c → etl.a"):
            first.add_trigger(After("etl.c"))
        with pytest.raises(ValidationError, match=r"etl.a → etl.a"):
            first.add_trigger(After("etl.a"))
        assert (first.triggers.count(), Dependency.objects.count()) == (0, 2)

    def test_neither_rescheduling_nor_renaming_makes_a_cycle(self, db):
        first = make_step("a")
        old = make_step("b", after="a").triggers.get()
        old.unschedule()
        first.add_trigger(After("etl.b"))
        with pytest.raises(ValidationError, match="for ever"):
            old.reschedule(old.schedule)

        third = make_step("c", after="a")
        old.job.delete()
        third.name = "b"
        with pytest.raises(ValidationError, match="for ever"):
            third.save()

    def test_it_takes_no_calendar_and_no_end(self, db):
        make_step("a")
        second = make_step("b", after="a")
        for limit in ({"calendar": Calendar.objects.create(name="days")}, {"end_at": at(days=9999)}):
            with pytest.raises(ValidationError, match="no times of its own"):
                second.add_trigger(After("etl.a"), **limit)
            with pytest.raises(ValidationError, match="no times of its own"):
                second.triggers.update(**limit)

    @pytest.mark.parametrize("keys", [(), ("",), (["etl.a"],), (step,), ("a\0",), [*map(str, range(101))]])
    def test_keys_are_text(self, keys):
        with pytest.raises(InvalidSchedule, match="job_keys"):
            After(*keys)

    def test_on_is_an_outcome(self):
        with pytest.raises(InvalidSchedule, match="'succeeded' or 'failed', not 'success'"):
            After("etl.a", on="success")


def test_the_value_describes_itself_and_is_stored_whole():
    both, either = After(" etl.a", "etl.b", "etl.a"), After("etl.a", "etl.b", on="failed")
    assert both.describe() == "After etl.a and etl.b have succeeded"
    assert either.describe() == "After etl.a or etl.b has failed"
    assert repr(either) == "After('etl.a', 'etl.b', on='failed')"
    assert both == After("etl.b", "etl.a") != either == schedule_from_json(either.to_json())
