"""Each way in holds data against the target's annotations, and none minds what is already stored."""

import logging
from datetime import date
from decimal import Decimal
from io import StringIO
from uuid import UUID

import pytest
from django.core.exceptions import ValidationError
from django.core.management import CommandError, call_command
from django.db.models import JSONField, Value

from django_quartz import After, Every, job, schedule, schedule_many
from django_quartz.conf import load_config
from django_quartz.declared.collect import collect
from django_quartz.declared.sync import sync
from django_quartz.jobs.secrets import MASK
from django_quartz.jobs.targets.registry import registry
from django_quartz.models import Execution, JobDetail, Node, Trigger
from django_quartz.models.masked_runs import masked_runs
from django_quartz.store.membership import end_orphans
from tests.support import START, at, declarations, make_job, nothing

ID = UUID("0b9e4a52-7c1d-4f6a-8e3b-5d2c9a7f1e60")
TYPED = {"total": Decimal("1.10"), "due": date(2027, 1, 31)}
STORED = {"total": "1.10", "due": "2027-01-31"}
ARRIVED = "Decimal('1.10') datetime.date(2027, 1, 31)"


@job
def bill(total: Decimal = Decimal(0), due: date | None = None):
    return f"{total!r} {due!r}"


class Books:
    def close(self, total: "Decimal", due: "date"):
        return bill(total, due)


def with_trigger():
    return make_job(bill).add_trigger(START)


def save(row, data):
    row.data = data
    row.full_clean()
    row.save()


WAYS = {
    "schedule": lambda data: schedule(bill, START, data=data),
    "schedule_many": lambda data: schedule_many([{"target": bill, "when": START, "data": data}]),
    "create": lambda data: make_job(bill, data=data).run_now(),
    "add_trigger": lambda data: make_job(bill).add_trigger(START, data=data),
    "run_now": lambda data: make_job(bill).run_now(data),
    "job.save": lambda data: save(with_trigger().job, data),
    "trigger.save": lambda data: save(with_trigger(), data),
    "jobs.update": lambda data: with_trigger() and JobDetail.objects.update(data=data),
    "triggers.update": lambda data: with_trigger() and Trigger.objects.update(data=data),
    "with a target": lambda data: make_job().run_now() and JobDetail.objects.update(target=bill, data=data),
}


@pytest.mark.parametrize("way", WAYS)
def test_each_way_in_takes_typed_values_and_refuses_misfits(scheduler, way):
    with pytest.raises(ValidationError, match=r"For 'total', .*bill takes a Decimal"):
        WAYS[way]({"total": "much"})
    assert not JobDetail.objects.filter(data__has_key="total")
    assert not Trigger.objects.filter(data__has_key="total")
    JobDetail.objects.all().delete()

    WAYS[way](TYPED)
    assert [run.result for run in scheduler.run_due()] == [ARRIVED]


def test_update_checks_expressions_and_each_rows_own_target(scheduler):
    make_job(bill)
    make_job(nothing, name="untyped")
    with pytest.raises(ValidationError, match="takes a Decimal"):
        JobDetail.objects.update(data=Value({"total": "much"}, JSONField()))
    with pytest.raises(ValidationError, match="isn't JSON"):
        JobDetail.objects.update(data=TYPED)
    assert [detail.data for detail in JobDetail.objects.all()] == [{}, {}]


def test_a_stored_misfit_is_passed_as_it_is_and_holds_nothing_up(scheduler):
    trigger = make_job(bill).add_trigger(Every(hours=1))
    for model in (JobDetail, Trigger):
        model.objects.update_locked(data={"total": "much"})
        row = model.objects.get()
        row.pause()
        row.resume()
        save(row, {"total": "much", "due": date(2027, 1, 3)})
        model.objects.update(**{"description": "Invoices"} if model is JobDetail else {"priority": 9})
        for due in ("2027-01-04", date(2027, 1, 4)):  # Unlike save(), update() gives every key anew.
            with pytest.raises(ValidationError, match="takes a Decimal"):
                model.objects.update(data={"total": "much", "due": due})
    trigger.reschedule(Every(hours=2))
    (first,) = scheduler.run_due()
    first.run_again()
    trigger.job.run_now()
    runs = scheduler.advance(minutes=1)
    assert trigger.backfill(START, at(minutes=1), again=True) == 1
    runs += scheduler.run_due()
    assert [run.result for run in [first, *runs]] == ["'much' datetime.date(2027, 1, 3)"] * 4


def test_retries_reruns_and_chained_fires_get_typed_values(scheduler):
    @job(retries=1)
    def flaky(context, total: Decimal, due: date):
        assert context.attempt > 1
        assert dict(context.data) == STORED
        return bill(total, due)

    make_job(flaky).add_trigger(START, data=TYPED)
    make_job(bill, name="next").add_trigger(After("DEFAULT.job"), data=TYPED)
    _, retry, chained = scheduler.advance(minutes=1)
    chained.run_again()
    assert [run.result for run in [retry, chained, *scheduler.run_due()]] == [ARRIVED] * 3


def test_a_recovery_gets_typed_values(scheduler):
    @job(recover=True)
    def lost(context, total: Decimal, due: date):
        if not context.recovering:
            Node.objects.update(dead=True)
            end_orphans()
        return bill(total, due)

    make_job(lost, data={"total": TYPED["total"]}).add_trigger(START, data={"due": TYPED["due"]})
    scheduler.run_due()
    scheduler.run_due()
    assert Execution.objects.get(recovering=True).result == ARRIVED


def save_target(detail):
    detail.target = bill
    detail.save()


@pytest.mark.parametrize("change", [save_target, lambda _: JobDetail.objects.update(target=bill)])
@pytest.mark.parametrize("holder", [JobDetail, Trigger])
def test_a_new_target_must_take_the_stored_values(scheduler, holder, change):
    make_job().add_trigger(START)
    holder.objects.update(data={"total": "much"})
    with pytest.raises(ValidationError, match="takes a Decimal"):
        change(JobDetail.objects.get())
    assert JobDetail.objects.get().code.source is nothing

    holder.objects.update(data=STORED)
    change(JobDetail.objects.get())
    assert [run.result for run in scheduler.run_due()] == [ARRIVED]


def test_replacing_with_the_same_typed_data_changes_nothing(scheduler):
    versions = {schedule(bill, at(days=1), name="a", data=TYPED, replace=True).job.version for _ in "12"}
    assert versions == {0}


def test_a_declaration_is_synced_once(scheduler, settings):
    entry = {"target": f"{__name__}.Books.close", "when": Every(hours=1), "data": TYPED}
    try:
        assert [change.action for change in sync(declarations(settings, books=entry), retire=False)] == [
            "create"
        ]
        assert sync(declarations(settings, books=entry), retire=False) == []
        assert JobDetail.objects.get(name="books").data == STORED
        assert [run.result for run in scheduler.run_due()] == [ARRIVED]
    finally:
        registry.discard(entry["target"])


def test_a_decorator_that_declares_a_misfit_is_an_error():
    @job(when="@daily", data={"count": "seven"})
    def count(count: int): ...

    (error,) = collect(load_config()).errors
    assert error.endswith("count takes a whole number.")


def test_without_the_code_only_json_is_taken(scheduler):
    make_job(bill)
    JobDetail.objects.update(target="elsewhere.bill")
    detail = JobDetail.objects.get()
    assert detail.run_now({"total": "much"}).data == {"total": "much"}
    with pytest.raises(ValidationError, match="isn't JSON"):
        detail.run_now(TYPED)


def test_the_command_checks_its_data_and_keeps_a_numbers_digits(scheduler):
    make_job(bill)
    with pytest.raises(CommandError, match="takes a date"):
        call_command("quartz", "run", "DEFAULT.job", "--data", '{"due": "soon"}')
    call_command(
        "quartz", "run", "DEFAULT.job", "--data", '{"total": 12345678901234567.10}', stdout=StringIO()
    )
    assert scheduler.run_due()[0].result == "Decimal('12345678901234567.10') None"


def test_a_typed_secret_is_in_no_refusal_and_no_log(scheduler):
    @job
    def call(api_key: UUID):
        logging.getLogger(__name__).warning("Using %s", api_key)
        raise ValueError(repr(api_key))

    with pytest.raises(ValidationError) as caught:
        schedule(call, START, data={"api_key": "hunter2-hunter2"})
    assert "hunter2" not in str(caught.value)
    schedule(call, START, data={"api_key": ID.hex.upper()})
    (run,) = scheduler.run_due()
    assert "Using ••••" in run.log
    assert str(ID) not in run.log + run.error + run.reason


def test_a_typed_secret_is_masked_in_a_result(scheduler):
    @job
    def echo(api_key: UUID, password: int):
        return {"used": api_key, "with": f"{password}"}

    schedule(echo, START, data={"api_key": ID.hex, "password": "001234567"})
    (run,) = masked_runs(scheduler.run_due())
    assert run.result == {"used": MASK, "with": MASK}
