import re
from datetime import date
from decimal import Decimal

import pytest
from django.core.exceptions import ValidationError

from django_quartz import JobDataMap
from django_quartz.jobs.values import clean_data, same_json


@pytest.mark.parametrize(
    ("getter", "value", "expected"),
    [
        ("get_int", "0", 0),
        ("get_int", " 42 ", 42),
        ("get_int", 3.0, 3),
        ("get_float", "2.5", 2.5),
        ("get_bool", "False", False),
        ("get_bool", "yes", True),
        ("get_bool", 0, False),
        ("get_str", 7, "7"),
    ],
)
def test_getters_convert_text(getter, value, expected):
    assert repr(getattr(JobDataMap({"key": value}), getter)("key")) == repr(expected)


@pytest.mark.parametrize(
    ("getter", "value"),
    [("get_int", "x"), ("get_int", 2.5), ("get_float", "nan"), ("get_bool", "maybe"), ("get_str", [1])],
)
def test_getters_name_the_key_that_they_cannot_convert(getter, value):
    with pytest.raises(ValueError, match="'key'"):
        getattr(JobDataMap({"key": value}), getter)("key")


def test_a_missing_key_needs_a_default():
    assert JobDataMap().get_int("key", 5) == 5
    with pytest.raises(KeyError):
        JobDataMap().get_int("key")


def nested(depth):
    return [nested(depth - 1)] if depth else 0


@pytest.mark.parametrize(
    ("data", "expected"),
    [
        ({"a": {1}}, r"data\['a'\] is of type set"),
        ({"a": [date(2027, 1, 1)]}, r"\[0\] is of type date"),
        ({"a": Decimal(1)}, "Decimal"),
        ({"a": float("inf")}, "inf"),
        ({"a": "x\0"}, "x00"),
        ({"\ud800": 1}, "ud800"),
        ({1: 1}, "keys must be text"),
        ({"a": nested(40)}, "nested"),
        ({"a": "x" * 1_000_001}, "exceeds 1,000,000 bytes"),
        ({"a": "é" * 600_000}, "exceeds"),
        ({"a": 10**5000}, "can't be written"),
        ([1], "Must be a dict"),
    ],
)
def test_data_that_is_not_json_is_refused(data, expected):
    with pytest.raises(ValidationError) as caught:
        clean_data(data)
    assert re.search(expected, caught.value.message_dict["data"][0])


def test_values_are_compared_as_json():
    assert not same_json({"a": [1]}, {"a": [True]})
    assert same_json({"a": 1e23, "b": (1,)}, {"a": 10**23, "b": [1]})
