"""A run's row keeps little of its data and no credential, while further attempts still get all of it."""

import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext

from django_quartz import After, Cron, Every, job, schedule
from django_quartz.jobs.secrets import MASK
from django_quartz.models import DataCopy, Execution, Node, Trigger
from django_quartz.models.masked_runs import masked_runs
from django_quartz.store.membership import end_orphans
from django_quartz.store.prune import prune
from tests.support import START, at, make_job, statuses

LARGE = "x" * 100_000
WHOLE = {"feed": "prices", "catalogue": LARGE, "api_key": "sk-12345"}
SHOWN = {"feed": "prices", "api_key": MASK}
COLUMNS = ("data", "overridden", "trigger_data", "superseded", "published", "omissions")

seen = []


@pytest.fixture(autouse=True)
def _forget():
    seen.clear()


@job
def looks(context):
    seen.append(dict(context.data))


@job(retries=1)
def fails_at_first(context):
    seen.append(dict(context.data))
    if context.attempt == 1:
        raise RuntimeError


@job(recover=True)
def is_lost_at_first(context):
    seen.append(dict(context.data))
    if context.attempt == 1:
        Trigger.objects.filter(name="t").update(data={"feed": "edited"})
        Node.objects.update(dead=True)
        end_orphans()


def stored(run):
    row = Execution.objects.values_list(*COLUMNS).get(pk=run.pk)
    return "".join(json.dumps(value) for value in row if value)


def test_the_row_never_has_a_large_value_and_says_which_it_left_out(scheduler):
    @job
    def reads_its_row(context):
        return [len(context.data["catalogue"]), Execution.objects.get().data]

    make_job(reads_its_row, data=WHOLE).run_now()
    [run] = scheduler.run_due()
    assert run.result == [len(LARGE), SHOWN]
    assert (run.data, run.job_data, run.left_out, run.left_out_count) == (SHOWN, SHOWN, ["catalogue"], 1)
    assert not DataCopy.objects.exists()


def test_data_of_nearly_4_kb_is_kept_whole(scheduler):
    data = {"text": "x" * 4000, "n": 1}
    make_job(data=data).run_now()
    [run] = scheduler.run_due()
    assert (run.data, run.left_out, run.left_out_count) == (data, [], 0)


@pytest.mark.parametrize(
    "data",
    [
        {f"k{number}": number for number in range(20_000)},
        {f"{number}{'🔑' * 5000}": 1 for number in range(30)},
        {f"k{number}": "é" * 200 for number in range(8)},
        {f"password_{number}": 1 for number in range(150)},
        {"rows": [[number] for number in range(5000)]},
    ],
    ids=["tiny keys", "huge keys", "wide letters", "masks that are longer", "nested"],
)
@pytest.mark.parametrize("owner", ["job", "trigger"])
def test_data_of_any_shape_stays_within_4_kb(scheduler, data, owner):
    make_job(data=data if owner == "job" else {}).run_now(data if owner == "trigger" else {})
    [run] = scheduler.run_due()
    assert len(stored(run)) <= 4096
    assert run.left_out
    assert len(run.data) + run.left_out_count == len(data)


@pytest.mark.parametrize("size", [1900, 2000, 2030, 3900])
def test_a_triggers_values_count_for_both_of_their_columns(scheduler, size):
    make_job().run_now({"text": "x" * size, "token": "t"})
    [run] = scheduler.run_due()
    assert len(stored(run)) <= 4096


def test_no_credential_is_copied_into_the_row(scheduler):
    data = {"password": "of-job", "db": {"url": "postgres://app:of-job@db/shop"}}
    make_job(looks, data=data).run_now({"password": "of-trigger"})
    [run] = scheduler.run_due()
    assert run.data == {"password": MASK, "db": {"url": f"postgres://app:{MASK}@db/shop"}}
    assert run.job_data == run.data
    assert "of-job" not in stored(run)
    assert "of-trigger" not in stored(run)
    run.run_again()
    scheduler.run_due()
    assert seen == [data | {"password": "of-trigger"}] * 2


def test_a_job_value_does_not_stand_in_for_a_trigger_value_that_is_left_out(scheduler):
    make_job(data={"rows": "few"}).run_now({"rows": LARGE})
    [run] = scheduler.run_due()
    assert (run.data, run.job_data, run.left_out) == ({}, {"rows": "few"}, ["rows"])


def test_rows_for_fires_that_did_not_run_are_small_too(scheduler):
    @job(overlap="skip")
    def slow(context):
        context.sleep(90)

    make_job(slow, data=WHOLE).add_trigger(Every(minutes=1), data={"more": LARGE}, misfire="skip")
    runs = scheduler.advance(minutes=2)
    scheduler.jump(hours=1)
    runs += scheduler.run_due()
    assert {"skipped", "missed"} < set(statuses(runs))
    assert all(len(stored(run)) < 1000 for run in runs)


def test_the_runs_of_a_trigger_share_one_copy_of_its_large_data(scheduler):
    make_job().add_trigger(Every(seconds=1), data=WHOLE)
    runs = scheduler.advance(seconds=5)
    assert [(run.data, run.trigger_data) for run in runs] == [(SHOWN, SHOWN)] * 6
    assert [copy.data for copy in DataCopy.objects.all()] == [WHOLE]


@pytest.mark.parametrize("owner", ["job", "trigger"])
def test_a_retry_gets_all_of_its_data_and_leaves_no_copy_in_its_trigger(scheduler, owner):
    detail = make_job(fails_at_first, data=WHOLE if owner == "job" else {})
    trigger = detail.add_trigger(START, data=WHOLE if owner == "trigger" else {})
    scheduler.run_due()
    Trigger.objects.filter(pk=trigger.pk).update(data={})
    assert statuses(scheduler.advance(minutes=1)) == ["succeeded"]
    assert seen == [WHOLE] * 2
    assert [each.data for each in Trigger.objects.all()] == [{}] * (2 if owner == "job" else 1)


def test_a_recovery_gets_the_data_that_its_trigger_had(scheduler):
    make_job(is_lost_at_first).add_trigger(START, name="t", data=WHOLE)
    scheduler.run_due()
    scheduler.advance(minutes=1)
    assert statuses(Execution.objects.order_by("pk")) == ["lost", "succeeded"]
    assert seen == [WHOLE] * 2


@pytest.mark.parametrize("change", ["edited", "deleted"])
def test_run_again_gets_the_data_that_its_trigger_had(scheduler, change):
    trigger = make_job(looks).add_trigger(START, data=WHOLE)
    [run] = scheduler.run_due()
    if change == "edited":
        Trigger.objects.update(data={"catalogue": LARGE + "y"})
    else:
        trigger.delete()
    scheduler.advance(days=1)
    list(prune(at(days=-1)))
    run.run_again()
    scheduler.run_due()
    assert seen == [WHOLE] * 2


@pytest.mark.parametrize("data", [WHOLE, {"api_key": "sk-12345"}], ids=["large", "secret"])
def test_superseded_work_keeps_its_data_out_of_the_row_and_still_has_it(scheduler, data):
    @job(retries=1)
    def replaces_itself(context):
        seen.append(dict(context.data))
        if context.attempt == 1 and len(seen) == 1:
            schedule(replaces_itself, at(days=9), name="n", data={"feed": "new"}, replace=True)
            context.checkpoint(cursor=7)
            raise RuntimeError

    schedule(replaces_itself, START, name="n", data=data)
    first, retry = scheduler.advance(minutes=1)
    list(prune(at(days=-1)))
    scheduler.advance(days=1)
    list(prune(at(days=-1)))
    first.run_again()
    retry.run_again()
    scheduler.run_due()
    retry.run_again()
    scheduler.run_due()
    assert seen == [data] + [data | {"cursor": 7}] * 4
    assert all(len(row) < 1000 and "sk-" not in row for row in map(stored, Execution.objects.all()))


def test_a_copy_goes_with_the_last_run_that_needs_it(scheduler):
    detail = make_job()
    detail.run_now({"old": LARGE})
    scheduler.advance(days=2)
    detail.run_now({"new": LARGE})
    scheduler.advance(days=1)
    list(prune(at(days=-1)))
    assert DataCopy.objects.count() == 2
    list(prune(at(days=1)))
    assert [list(copy.data) for copy in DataCopy.objects.all()] == [["new"]]


def test_a_copy_stays_for_an_older_run_and_for_a_newer_one(scheduler):
    detail = make_job()

    def run():
        detail.run_now({"token": "same"})
        return scheduler.run_due()[0]

    def copies_without(*runs):
        Execution.objects.filter(pk__in=[each.pk for each in runs]).delete()
        scheduler.advance(hours=1)
        list(prune(at(days=-1)))
        return DataCopy.objects.count()

    first, second = run(), run()
    assert (copies_without(), copies_without(second)) == (1, 1)
    third = run()
    assert (copies_without(first), copies_without(third)) == (1, 0)


def test_pruning_finds_a_copys_run_without_reading_the_whole_history(scheduler, monkeypatch):
    monkeypatch.setattr("django_quartz.store.prune._PAGE", 2)
    detail = make_job()
    for data in ({"token": "old"}, *[{}] * 10):
        detail.run_now(data)
    oldest, *_ = scheduler.advance(hours=1)
    list(prune(at(days=-1)))
    oldest.delete()
    detail.run_now({"token": "new"})
    scheduler.advance(hours=1)
    with CaptureQueriesContext(connection) as queries:
        list(prune(at(days=-1)))
    assert sum("whole" in query["sql"] for query in queries) == 2
    assert [copy.data for copy in DataCopy.objects.all()] == [{"token": "new"}]


def test_a_chained_fire_leaves_no_copy_in_its_trigger(scheduler):
    first = make_job(name="first")
    first.add_trigger(Every(seconds=1))
    make_job(looks).add_trigger(After(first.key), data=WHOLE)
    scheduler.advance(seconds=2)
    assert seen == [WHOLE] * 3
    assert (Trigger.objects.count(), DataCopy.objects.count()) == (2, 1)


def test_a_backfills_runs_share_one_copy(scheduler):
    trigger = make_job(looks).add_trigger(Cron("0 * * * *"), data=WHOLE)
    trigger.backfill(at(days=-1), at(days=-1, hours=2))
    scheduler.run_due()
    assert seen[:3] == [WHOLE] * 3
    assert DataCopy.objects.count() == 1


def test_a_result_that_repeats_its_triggers_secret_is_shown_without_it(scheduler):
    @job
    def repeats(token):
        return f"Used {token}"

    make_job(repeats).run_now({"token": "sk-12345"})
    assert [run.result for run in masked_runs(scheduler.run_due())] == [f"Used {MASK}"]


def test_a_copy_that_a_claim_is_about_to_use_is_not_pruned(scheduler):
    make_job().run_now({"rows": LARGE})
    scheduler.run_due()
    Execution.objects.all().delete()
    list(prune(at(days=1)))
    assert DataCopy.objects.exists()


def test_a_run_can_end_after_its_job_and_its_copy_are_gone(scheduler):
    @job
    def outlives(context):
        detail.delete()
        DataCopy.objects.all().delete()
        context.job_data["n"] = 1

    detail = make_job(outlives)
    detail.run_now({"rows": LARGE})
    assert statuses(scheduler.run_due()) == ["succeeded"]


def test_a_jobs_data_and_a_triggers_ordinary_data_cost_a_claim_no_query(scheduler):
    make_job(data=WHOLE).run_now({"author": "b"})
    with CaptureQueriesContext(connection) as queries:
        assert statuses(scheduler.run_due()) == ["succeeded"]
    assert not [
        query for query in queries if "quartz_datacopy" in query["sql"] or "quartz_thinning" in query["sql"]
    ]
