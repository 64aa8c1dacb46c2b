from datetime import timedelta

import pytest

from django_quartz.schedules import At, BusinessDay, Cron, DailyWindow, Every, Recurrence, shortest_gap

from .helpers import BERLIN, at


@pytest.mark.parametrize(
    ("schedule", "gap"),
    [
        (Cron("0 30 2 * * ?", BERLIN), timedelta(days=1)),
        (Cron("0 0/25 * * * ?"), timedelta(minutes=10)),
        (Cron("0 0 0,23 1,31 * ?"), timedelta(hours=1)),
        (Cron("0 0,1 0 29 2 ? 2040"), timedelta(minutes=1)),
        (DailyWindow("00:00", "23:30", minutes=47), timedelta(minutes=30)),
        (Every(seconds=0.5, repeat=1), timedelta(seconds=0.5)),
        (Every(years=1, tz=BERLIN), timedelta(days=365)),
        (BusinessDay(1, of="week"), timedelta(weeks=1)),
        (Recurrence("FREQ=HOURLY;INTERVAL=5", BERLIN), timedelta(hours=5)),
        (Recurrence("DTSTART:22000101\nFREQ=MONTHLY;BYMONTHDAY=1,-1"), timedelta(days=1)),
        (Recurrence("FREQ=SECONDLY;COUNT=1"), None),
        (Cron("0 0 0 30 2 ?"), None),
        (At(at("2027-06-01")), None),
    ],
    ids=repr,
)
def test_the_shortest_gap_is_by_the_wall_clock(schedule, gap):
    assert shortest_gap(schedule, at("2027-01-01")) == gap
