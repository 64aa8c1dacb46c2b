from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from django_quartz import dates
from tests.support import at, utc


@pytest.mark.parametrize(
    ("multiple", "after", "expected"),
    [(15, 0, 15), (15, 14.9, 15), (15, 15, 30), (15, 50, 60), (17, 52, 60), (0, 0, 60), (1, 59.5, 60)],
)
def test_next_given_second(multiple, after, expected):
    assert dates.next_given_second(multiple, at(seconds=after)) == at(seconds=expected)


def test_minutes_and_even_times():
    after = at(minutes=16, seconds=41.5)
    assert dates.next_given_minute(20, after) == at(minutes=20)
    assert dates.next_given_minute(17, at(minutes=52)) == at(hours=1)
    assert dates.even_second(after) == at(minutes=16, seconds=42)
    assert dates.even_minute(after) == at(minutes=17)
    assert dates.even_hour(after) == at(hours=1)


def test_an_even_hour_is_even_on_the_local_clock():
    after = datetime(2027, 1, 4, 9, 10, tzinfo=ZoneInfo("Asia/Kolkata"))
    assert dates.even_hour(after) == after.replace(hour=10, minute=0)


def test_a_repeated_hour_never_sends_time_back():
    after = datetime(2027, 10, 31, 2, 30, fold=1, tzinfo=ZoneInfo("Europe/Berlin"))
    assert dates.even_minute(after).astimezone(UTC) == utc(2027, 10, 31, 1, 31)


def test_the_default_follows_the_virtual_clock(scheduler):
    scheduler.jump(seconds=20)
    assert dates.next_given_second(15) == at(seconds=30)


def test_bad_input_is_named():
    with pytest.raises(ValueError, match="no time zone"):
        dates.even_hour(at().replace(tzinfo=None))
    with pytest.raises(ValueError, match="0 to 59"):
        dates.next_given_second(60)
