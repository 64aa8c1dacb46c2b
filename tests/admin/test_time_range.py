from datetime import datetime, timedelta

import pytest
from django.core.exceptions import ValidationError
from django.utils import timezone

from django_quartz.schedules.time_range import read_range
from tests.support import START

pytestmark = pytest.mark.usefixtures("in_berlin")


@pytest.fixture
def in_berlin():
    """There it is 13:00 on Monday, 4 January 2027."""
    with timezone.override("Europe/Berlin"):
        yield


def instant(text):
    return datetime.fromisoformat(f"{text}Z")


@pytest.mark.parametrize(
    "typed",
    [
        *(
            "2027-01-03 14:00",
            " 2027-01-03  14:00:00 ",
            "2027-01-03T14:00",
            "2027/1/3 14:00",
            "3.1.2027, 14:00",
        ),
        *(
            "2027-01-03 14:00:00 CET",
            "2027-01-03 15:00 CEST",
            "2027-01-03T13:00:00.000Z",
            "2027-01-03 13:00 UTC",
        ),
        *("2027-01-03 08:00-05:00", "2027-01-03 18:30 +0530", "2027-01-03 22:00 Asia/Tokyo"),
        *(
            "3 Jan 2027 2pm",
            "January 3, 2027 at 2:00 PM",
            "Jan. 3, 2027, 2 p.m.",
            "3 Jan 14:00",
            "3.1. 14:00",
        ),
        *("yesterday 14:00", "Yesterday at 2 pm", "14:00 yesterday", "sunday 14:00", "14:00", "2pm"),
        *(
            "23 h ago",
            "23 hours ago",
            "last 23 hours",
            "-23h",
            "22 h 60 min ago",
            "“2027\u201101\u201103 14:00”",
        ),
    ],
)
def test_a_time_is_read_as_people_write_it(typed):
    assert read_range(typed, "", START) == (instant("2027-01-03 13:00"), None)


@pytest.mark.parametrize(
    ("start", "end", "first", "after_last"),
    [
        ("2027-01-02", "2027-01-02", "2027-01-01 23:00", "2027-01-02 23:00"),
        ("yesterday", "today", "2027-01-02 23:00", "2027-01-04 23:00"),
        ("24 Dec", "12/25/2026", "2026-12-23 23:00", "2026-12-25 23:00"),
        ("2:00", "3:00", "2027-01-04 01:00", "2027-01-04 02:01"),
        ("2:00", "3:00:00", "2027-01-04 01:00", "2027-01-04 02:00:01"),
        ("22:00", "6am", "2027-01-03 21:00", "2027-01-04 05:01"),
        ("2026-12-01 22:00", "06:00", "2026-12-01 21:00", "2026-12-02 05:01"),
        ("22:00", "2026-12-02 06:00", "2026-12-01 21:00", "2026-12-02 05:01"),
        # The clocks went back, so each of these came twice.
        ("2026-10-25 02:10", "2026-10-25 02:20", "2026-10-25 00:10", "2026-10-25 01:21"),
        ("2026-10-25 02:10 CET", "2026-10-25 02:20 CET", "2026-10-25 01:10", "2026-10-25 01:21"),
        ("2026-03-29", "2026-03-29", "2026-03-28 23:00", "2026-03-29 22:00"),
    ],
)
def test_a_range_takes_in_all_that_its_ends_name(start, end, first, after_last):
    assert read_range(start, end, START) == (instant(first), instant(after_last) - timedelta(microseconds=1))


@pytest.mark.parametrize(
    ("start", "end", "message"),
    [
        ("1/2/2027 9:00", "", "either number could be the month"),
        ("2027-01-03 9:00 PST", "", "“PST” isn't a zone"),
        ("2027-01-03", "2027-01-01", "ends before it begins"),
        *(
            ("", text, "can't be read as a time")
            for text in ("soon", "25:00", "2027-02-30", "9999-12-31", "\0")
        ),
        *(
            (text, "", "can't be read as a time")
            for text in ("0001-01-01", "999999 weeks ago", "9:00 +99", ".")
        ),
        ("9:00 Mars/Olympus", "", "can't be read as a time"),
    ],
)
def test_what_is_unclear_is_refused_with_its_cause(start, end, message):
    with pytest.raises(ValidationError, match=message):
        read_range(start, end, START)


@pytest.mark.parametrize(
    ("today", "start", "end", "first", "last"),
    [
        ("2026-12-31", "Monday", "Friday", "2026-12-28", "2027-01-01"),
        ("2026-12-31", "mon 9:00", "Friday 17:00", "2026-12-28", "2027-01-01"),
        ("2026-12-31", "Friday", "Monday", "2026-12-25", "2026-12-28"),
        ("2026-12-31", "24 Dec", "2 Jan", "2026-12-24", "2027-01-02"),
        ("2026-12-31", "yesterday", "2.1.", "2026-12-30", "2027-01-02"),
        ("2027-06-15", "1 Jan", "31 Dec", "2027-01-01", "2027-12-31"),
        ("2026-12-31", "24 Dec", "2026-01-02", "2025-12-24", "2026-01-02"),
        ("2027-01-04", "Monday", "yesterday", "2026-12-28", "2027-01-03"),
    ],
)
def test_a_weekday_or_a_day_without_a_year_suits_the_ranges_other_end(today, start, end, first, last):
    times = read_range(start, end, instant(f"{today} 12:00"))

    assert [str(timezone.localdate(each)) for each in times] == [first, last]


def test_days_in_the_wrong_order_are_not_taken_for_most_of_a_year():
    with pytest.raises(ValidationError, match="Swap"):
        read_range("3 Jan", "1 Jan", START)
