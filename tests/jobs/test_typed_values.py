"""What each annotation takes, and what arrives. No database."""

import enum
import functools
import json
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any, Literal, NewType, Optional
from uuid import UUID
from zoneinfo import ZoneInfo

import pytest
from django.core.exceptions import ValidationError
from django.db import models
from django.utils.safestring import mark_safe
from django.utils.translation import gettext_lazy

from django_quartz.jobs.data_types import WrittenNumber, data_type
from django_quartz.jobs.targets.adapters import function_target
from django_quartz.jobs.targets.target import clean_data_for
from django_quartz.jobs.values import storable_result

if TYPE_CHECKING:
    from fractions import Fraction

ID = UUID("0b9e4a52-7c1d-4f6a-8e3b-5d2c9a7f1e60")
BERLIN = ZoneInfo("Europe/Berlin")
DAY = date(2027, 1, 31)


class Plan(models.TextChoices):
    FREE = "free", gettext_lazy("Free")


class Level(models.IntegerChoices):
    LOW = 1


class Vat(enum.Enum):
    FULL = Decimal("0.190")
    NONE = 0


class Paper(enum.Enum):
    A4 = (210, 297)


class Right(enum.Flag):
    READ = 1
    WRITE = 2


class Frozen(datetime):
    pass


def target(annotation):
    def bill(it): ...

    bill.__annotations__["it"] = annotation
    return function_target(bill, "bill")


def arriving(code, **data):
    return code.annotations.read(json.loads(json.dumps(clean_data_for(code, data))))


@pytest.mark.parametrize(
    ("annotation", "values"),
    [
        (int, [0, 10**30]),
        (float, [2.5]),
        (bool, [False]),
        (str, [" null ", ""]),
        (UUID, [ID]),
        (Decimal, [Decimal("1.10"), Decimal("-0.00"), Decimal("1E+3"), Decimal("1." + "23" * 30)]),
        (date, [DAY, date.min]),
        (datetime, [datetime.combine(DAY, time(9, 0, 0, 1)), datetime(2027, 1, 31, 9, 0, 0, 999_999, UTC)]),
        (time, [time(9, 0, 0, 1), time(9, tzinfo=UTC)]),
        (timedelta, [timedelta(0), timedelta(days=-1, microseconds=3), timedelta.max]),
        (Plan, [Plan.FREE]),
        (Level, [Level.LOW]),
        (Vat, list(Vat)),
        (Paper, [Paper.A4]),
        (Right, [Right.READ | Right.WRITE]),
        (Literal["1", 1, Plan.FREE, None], ["1", 1, Plan.FREE, None]),
        (UUID | None, [ID, None]),
        (Optional["date"], [DAY, None]),
        (None | list[list[UUID | None]], [[[ID, None], []], None]),
        (list[Annotated[Decimal, {"unit": "EUR"}]], [[Decimal("1.10")]]),
        (NewType("OrderId", UUID), [ID]),
        (int | str, ["7", [1]]),
        (Any, ["7"]),
        (dict[str, int], [{"a": "x"}, 7]),
    ],
)
def test_a_value_arrives_as_it_was_given(annotation, values):
    assert repr([arriving(target(annotation), it=value)["it"] for value in values]) == repr(values)


@pytest.mark.parametrize(
    ("annotation", "givens", "expected"),
    [
        (int, ["7", " 007 ", 7.0], 7),
        (int, [Level.LOW], 1),
        (float, [7, "7", "7."], 7.0),
        (bool, ["Yes", "true", 1], True),
        (str, [7, mark_safe("7"), gettext_lazy("7")], "7"),
        (str, [Plan.FREE], "free"),
        (Decimal, [1.1, " 1.1"], Decimal("1.1")),
        (Decimal, [7], Decimal(7)),
        (UUID, [ID.hex.upper(), f"{ID}\n", mark_safe(str(ID))], ID),
        (
            datetime,
            ["2027-01-31 09:00Z", "2027-1-31 9:00Z", Frozen(2027, 1, 31, 9, tzinfo=UTC)],
            datetime(2027, 1, 31, 9, tzinfo=UTC),
        ),
        (
            datetime,
            [datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=BERLIN)],
            datetime(2027, 10, 31, 2, 30, tzinfo=timezone(timedelta(hours=1))),
        ),
        (date, ["2027-01-31", "2027-1-31"], DAY),
        (time, ["09:00", "9:00"], time(9)),
        (timedelta, ["P1DT2H30M"], timedelta(hours=26.5)),
        (Level, [1, "1"], Level.LOW),
        (list[int], [("1", 2)], [1, 2]),
    ],
)
def test_other_spellings_arrive_as_the_type(annotation, givens, expected):
    assert {repr(arriving(target(annotation), it=given)["it"]) for given in givens} == {repr(expected)}


@pytest.mark.parametrize(
    ("annotation", "givens", "takes"),
    [
        (int, ["seven", "", "null", 7.5, 1e30, True, None, Decimal(7), [7], "9" * 5000], "a whole number"),
        (int | None, ["null"], "a whole number"),
        (float, ["nan", float("inf"), 10**400, True, Decimal("1.5")], "a number"),
        (bool, ["maybe", 2], "true or false"),
        (str, [1.5, True, ID, None, b"x"], "text"),
        (Decimal, [Decimal("NaN"), Decimal("sNaN"), "Infinity", float("nan"), "1,10", True], "a Decimal"),
        (UUID, ["x", 7], "a UUID"),
        (date, [datetime(2027, 1, 31, tzinfo=UTC), "2027-02-30", "31.01.2027"], "a date"),
        (datetime, [DAY, 1_800_000_000, "2027-01-31 10.30", "2027-01-31+01:00"], "a datetime"),
        (time, ["10.30", "10:30.5", "9:00 pm", "25:00", ""], "a time"),
        (timedelta, [60, "60"], "a timedelta"),
        (Plan, ["FREE", Vat.FULL], "one of 'free'"),
        (Level, [2, True], "one of 1"),
        (Literal["a", "b"], ["c", ["a"]], "one of 'a', 'b'"),
        (list[str], ["ab", {"a"}, [None]], "a list, each item text"),
    ],
)
def test_what_does_not_fit_is_refused(annotation, givens, takes):
    for given in givens:
        with pytest.raises(ValidationError) as caught:
            arriving(target(annotation), it=given)
        assert caught.value.message_dict["data"][0].startswith(f"For 'it', bill takes {takes}")


def test_a_time_does_not_lose_its_zone():
    with pytest.raises(ValidationError, match="named zone"):
        arriving(target(time), it=time(9, tzinfo=BERLIN))


@pytest.mark.parametrize(
    ("annotation", "given", "expected"), [(Level, "1", 1), (Decimal, WrittenNumber("1.10"), 1.1)]
)
def test_a_number_reaches_a_task_as_a_number_if_its_queue_lacks_the_type(annotation, given, expected):
    kind = data_type(annotation, carried=())
    assert repr(kind.read(kind.write(given))) == repr(expected)


def test_each_annotation_is_resolved_alone_in_the_module_of_the_wrapped_function():
    def bill(share: "Fraction", due: "date", later: "DefinedBelow", limit: int = None, note=""): ...  # noqa: RUF013

    code = function_target(functools.lru_cache(bill), "bill")
    data = {"share": "1/2", "due": DAY, "later": ID, "limit": None, "note": "7"}
    assert arriving(code, **data) == data
    for key in ("share", "note"):
        with pytest.raises(ValidationError, match=r"isn't JSON.*annotate.*TYPE_CHECKING"):
            arriving(code, **{key: DAY})


DefinedBelow = UUID


def test_a_huge_list_is_refused_without_converting_it():
    with pytest.raises(ValidationError, match="exceeds"):
        arriving(target(list[list[UUID]]), it=[[ID] * 10**5] * 10**5)


def test_a_result_with_typed_values_is_json():
    result = {"total": Decimal("1.10"), DAY: (ID, Vat.FULL, Level.LOW), "name": gettext_lazy("x")}
    assert storable_result(result) == {"total": "1.10", "2027-01-31": [str(ID), "0.190", 1], "name": "x"}


def test_a_result_that_json_cannot_hold_is_its_repr():
    loop = [DAY]
    loop.append(loop)
    for result in ([DAY, {1}], {1: DAY}, {DAY: 1, "2027-01-31": 2}, loop, [DAY, b"x"], [float("nan")]):
        assert storable_result(result) == repr(result)
    assert storable_result([ID] * 30_000).startswith("[UUID(")
