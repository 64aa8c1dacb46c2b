from itertools import islice

import pytest

from django_quartz.schedules import Cron, Fire, InvalidSchedule, schedule_from_json
from tests.conformance import load, timeline_of

from .helpers import fires_from, times


@pytest.mark.parametrize("name", ["cron", "cron_dst"])
def test_cron_fire_times(name):
    for case in load(name):
        cron, instant, found = Cron(case["expr"], tz=case["tz"]), case["after"], []
        while len(found) < 8 and (instant := cron.next_after(instant)):
            found.append(instant)
        assert found == case["next"], case


def test_invalid_expressions_are_refused():
    for case in load("cron_invalid"):
        with pytest.raises(InvalidSchedule) as refusal:
            pytest.fail(f"{Cron(case['expr'])!r} was accepted: {case['why']}")
        assert refusal.value.field == "expression"


def test_trigger_fire_times():
    for case in load("triggers"):
        assert times(timeline_of(case), 12) == case["fires"], case


def test_misfires():
    for case in load("misfires"):
        line, due = timeline_of(case), case["next_fire_time"]
        run, _, following = line.settle_misfire(Fire(due, due), case["now"], case["misfire"])
        fires = [run] * bool(run) + list(islice(fires_from(line, following), 8))
        assert [fire.time for fire in fires[:8]] == case["fires"], case


def test_schedules_survive_json():
    for case in load("triggers"):
        schedule = schedule_from_json(case["schedule"])
        assert schedule_from_json(schedule.to_json()) == schedule
