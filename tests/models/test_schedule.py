"""schedule(), schedule_many() and unschedule(), as views use them."""

from datetime import timedelta

import pytest
from django.core.exceptions import ValidationError
from django.db import transaction

from django_quartz import AlreadyScheduled, At, Cron, Every, job, schedule, schedule_many, unschedule
from django_quartz.models import Calendar, Execution, JobDetail, Trigger
from tests.support import START, at, make_job, nothing, statuses


def test_it_makes_a_job_that_holds_the_data_and_one_trigger(scheduler):
    trigger = schedule(nothing, at(days=2), name="r", group="mail", data={"id": 7}, retries=2, priority=9)
    detail = JobDetail.objects.get()
    assert (detail.key, detail.data, detail.durable, detail.retries) == ("mail.r", {"id": 7}, False, 2)
    assert (trigger.key, trigger.schedule, trigger.priority) == ("mail.r:r", At(at(days=2)), 9)
    [run] = scheduler.advance(days=30)
    assert (run.scheduled_time, run.trigger_key, run.attempt) == (at(days=2), "mail.r:r", 1)
    trigger.refresh_from_db()
    assert (trigger.state, trigger.times_fired, trigger.previous_fire_time) == ("complete", 1, at(days=2))


def test_a_rollback_stores_and_runs_nothing(scheduler):
    with transaction.atomic():
        schedule(nothing, START)
        transaction.set_rollback(True)
    assert scheduler.advance(days=1) == []
    assert not JobDetail.objects.exists()


@pytest.mark.parametrize(
    ("arguments", "field"),
    [
        ({"when": "L 30 * * * ?"}, "schedule"),
        ({"when": "0 0 0 30 2 ?"}, "schedule"),
        ({"when": "0 0 0 1 1 ? 2020"}, "schedule"),
        ({"when": START.replace(tzinfo=None)}, "schedule"),
        ({"when": START.date()}, "schedule"),
        ({"when": None}, "schedule"),
        ({"start_at": START.replace(tzinfo=None)}, "start_at"),
        ({"when": at(hours=1), "start_at": at(hours=2)}, "start_at"),
        ({"end_at": at(minutes=1)}, "end_at"),
        ({"end_at": "tomorrow"}, "end_at"),
        ({"target": "os.system"}, "target"),
        ({"target": print}, "target"),
        ({"data": {"a": object()}}, "data"),
        ({"name": "x" * 201}, "name"),
        ({"name": " "}, "name"),
        ({"name": "a\0"}, "name"),
        ({"name": 7}, "name"),
        ({"group": "a.b"}, "group"),
        ({"calendar": "nope"}, "calendar"),
        ({"misfire": "later"}, "misfire"),
        ({"priority": "high"}, "priority"),
        ({"jitter": -1}, "jitter"),
        ({"retries": 1.5}, "retries"),
        ({"overlap": True}, "overlap"),
    ],
)
def test_bad_input_names_its_field_stores_nothing_and_spares_the_transaction(scheduler, arguments, field):
    with pytest.raises(ValidationError) as caught:
        schedule(**{"target": nothing, "when": "@daily", **arguments})
    assert list(caught.value.message_dict) == [field]
    assert not JobDetail.objects.exists()


def test_an_unknown_argument_gets_a_suggestion(db):
    with pytest.raises(ValidationError, match="Did you mean 'priority'"):
        schedule(nothing, "@daily", priorty=1)


def test_a_live_name_is_refused_unless_replaced(scheduler):
    schedule(nothing, at(days=1), name="r", data={"v": 1})
    with pytest.raises(AlreadyScheduled, match="replace=True"):
        schedule(nothing, at(days=2), name="r", data={"v": 2})
    assert JobDetail.objects.get().data == {"v": 1}
    schedule(nothing, at(days=3), name="r", data={"v": 3}, replace=True)
    assert [(run.scheduled_time, run.data) for run in scheduler.advance(days=9)] == [(at(days=3), {"v": 3})]


def test_replacing_with_the_same_definition_changes_nothing(scheduler):
    @job
    def count(context):
        context.job_data["n"] += 1

    def put():
        return schedule(count, Every(hours=1, repeat=2), name="c", data={"n": 0}, replace=True)

    put()
    for minutes in (30, 180):
        scheduler.advance(minutes=minutes)
        before = list(Trigger.objects.values()), list(JobDetail.objects.values())
        put()
        assert (list(Trigger.objects.values()), list(JobDetail.objects.values())) == before
    assert JobDetail.objects.get().data == {"n": 3}


def test_replacing_keeps_an_operators_pause(scheduler):
    schedule(nothing, at(days=1), name="r").job.pause()
    assert schedule(nothing, at(days=2), name="r", replace=True).state == "paused"


@pytest.mark.parametrize("replace", [True, False])
def test_a_one_off_that_has_fired_stays_fired(scheduler, replace):
    due = at(hours=1)
    trigger = schedule(nothing, due, name="r", replace=True)
    assert len(scheduler.advance(days=1)) == 1

    assert schedule(nothing, due, name="r", data={"new": 1}, replace=replace).state == "complete"
    trigger.priority = 1
    trigger.start_at = START - timedelta(days=1)
    trigger.save()
    trigger.pause()
    trigger.resume()
    trigger.unschedule()
    trigger.reschedule(due)
    assert scheduler.advance(days=1) == []


def test_a_name_fires_once_for_each_instant_however_it_moves(scheduler):
    for hours in (1, 2, 1, 2):
        schedule(nothing, at(hours=hours), name="r", replace=True)
        scheduler.advance(days=1)
    assert sorted(Execution.objects.values_list("scheduled_time", flat=True)) == [at(hours=1), at(hours=2)]


def test_a_one_off_in_the_past_fires_at_once_unless_it_is_older_than_the_history(scheduler):
    schedule(nothing, at(days=-31))
    schedule(nothing, at(days=-29))
    assert statuses(scheduler.run_due()) == ["missed", "succeeded"]


def test_unschedule_tells_whether_it_was_scheduled(scheduler):
    schedule(nothing, at(days=1), name="r", group="g")
    assert [unschedule("r"), unschedule("r", group="g"), unschedule("r", group="g")] == [False, True, False]
    assert scheduler.advance(hours=12) == []
    schedule(nothing, at(days=1), name="r", group="g", replace=True)
    assert len(scheduler.advance(days=1)) == 1


def test_it_never_takes_over_a_durable_job(scheduler):
    make_job(name="billing", data={"cursor": 5})
    with pytest.raises(ValidationError, match="durable"):
        schedule(nothing, START, name="billing", replace=True)
    assert JobDetail.objects.get().data == {"cursor": 5}


def test_names_that_look_alike_are_different_names(scheduler):
    names = ["job", "JOB", "jöb", "job ", "job😀", "job😁"]
    for name in names:
        schedule(nothing, at(days=1), name=name)
    assert unschedule("JOB")
    assert sorted(run.job.name for run in scheduler.advance(days=1)) == sorted(set(names) - {"JOB"})


def test_it_takes_a_few_queries(scheduler, django_assert_max_num_queries):
    with django_assert_max_num_queries(8):
        schedule(nothing, at(days=1), name="r")


def test_schedule_many_takes_queries_by_the_batch(scheduler, django_assert_max_num_queries):
    Calendar.objects.create(name="weekdays", exclude_weekdays=["SAT", "SUN"])
    items = ({"target": nothing, "when": Cron("@daily"), "calendar": "weekdays"} for _ in range(1100))
    with django_assert_max_num_queries(100):
        assert schedule_many(items) == 1100
    assert Trigger.objects.filter(due_at=at(hours=12), calendar__name="weekdays").count() == 1100


def test_schedule_many_follows_the_rules_of_schedule(scheduler):
    def item(name, hours, **more):
        return {"target": nothing, "when": at(hours=hours), "name": name, **more}

    schedule(**item("old", 1))
    schedule_many([item("old", 2, replace=True), item("new", 3), item("new", 4, replace=True)])
    with pytest.raises(AlreadyScheduled):
        schedule_many([item("other", 5), item("old", 6)])
    with pytest.raises(ValidationError, match="Item 2: priority"):
        schedule_many([item("other", 5), item("bad", 6, priority=None)])
    with pytest.raises(ValidationError, match=r"DEFAULT\.never"):
        schedule_many([item("other", 5), item("never", 6, when="0 0 0 30 2 ?")])
    assert [run.scheduled_time for run in scheduler.advance(days=1)] == [at(hours=2), at(hours=4)]


@pytest.mark.parametrize("during_the_run", [False, True])
def test_a_retry_keeps_its_work_when_its_name_is_given_other_work(scheduler, during_the_run):
    def schedule_next():
        schedule(nothing, at(days=7), name="r", data={"template": "final"})

    @job(retries=2)
    def remind(context, template="first"):
        if during_the_run and context.attempt == 1:
            schedule_next()
        context.checkpoint(tries=context.job_data.get("tries", 0) + 1)
        assert context.attempt == 3
        return template

    schedule(remind, START, name="r")
    scheduler.run_due()
    if not during_the_run:
        schedule_next()
    assert [(run.attempt, run.data, run.result) for run in scheduler.advance(days=8)] == [
        (2, {"tries": 1}, None),
        (3, {"tries": 2}, "first"),
        (1, {"template": "final"}, None),
    ]


def test_a_job_that_schedules_itself_again_keeps_its_cursor(scheduler):
    @job
    def poll(context):
        context.checkpoint(cursor=context.job_data.get("cursor", 0) + 1)
        schedule(poll, context.scheduled_time + timedelta(hours=1), name="p")
        return context.job_data["cursor"]

    schedule(poll, START, name="p")
    assert [run.result for run in scheduler.advance(hours=3)] == [1, 2, 3, 4]


def test_a_name_that_is_over_starts_afresh(scheduler):
    @job
    def once(context):
        context.job_data["done"] = True

    detail = schedule(once, START, name="r").job
    scheduler.run_due()
    detail.stop()
    schedule(once, at(hours=1), name="r")
    assert [run.data for run in scheduler.advance(hours=1)] == [{}]


def test_any_live_trigger_holds_the_name(scheduler):
    make_job(name="x", durable=False).add_trigger(at(hours=1), name="other")
    with pytest.raises(AlreadyScheduled):
        schedule(nothing, at(hours=2), name="x")
    schedule(nothing, at(hours=2), name="x", replace=True)
    assert [run.scheduled_time for run in scheduler.advance(days=1)] == [at(hours=2)]


def test_replacing_without_a_start_starts_now(scheduler):
    schedule(nothing, "@daily", name="r", start_at=at(days=300))
    assert schedule(nothing, "@daily", name="r", replace=True).next_fire_time == at(hours=12)


def test_a_one_off_that_never_ran_can_be_scheduled_again(scheduler):
    Calendar.objects.create(name="c")
    schedule(nothing, at(days=1), name="excluded", calendar="c")
    Calendar.objects.update(exclude_dates=["2027-01-05"])
    schedule(nothing, at(days=1), name="excluded")
    ended = schedule(nothing, at(days=1))
    for end in (at(hours=1), None):
        ended.end_at = end
        ended.save()
    assert statuses(scheduler.advance(days=2)) == ["succeeded"] * 2
