import pytest

from django_quartz import Every, TriggerListener, schedule
from tests.support import START, at, nothing, statuses


def history(runs):
    return [(run.status, run.scheduled_time) for run in runs]


def test_after_four_days_down_a_daily_job_runs_once_with_its_own_time(scheduler):
    schedule(nothing, "0 0 13 * * ?")
    scheduler.jump(days=4)
    runs = scheduler.run_due()
    assert history(runs) == [("missed", at(hours=1)), ("succeeded", at(days=3, hours=1))]
    assert runs[0].reason.startswith("3 fires from 2027-01-04 13:00:00 to 2027-01-06 13:00:00 UTC")
    assert runs[1].started_at == at(days=4)


@pytest.mark.parametrize(
    ("policy", "expected"),
    [
        ("skip", [("missed", START)]),
        ("fire_all", [("succeeded", at(hours=hour)) for hour in range(3)]),
    ],
)
def test_the_other_policies(scheduler, policy, expected):
    trigger = schedule(nothing, Every(hours=1), misfire=policy)
    scheduler.jump(minutes=150)
    assert history(scheduler.run_due()) == expected
    trigger.refresh_from_db()
    assert trigger.next_fire_time == at(hours=3)


@pytest.mark.parametrize("when", ["* * * * * ?", Every(seconds=1)])
def test_a_year_of_seconds_is_settled_in_one_step(scheduler, when):
    schedule(nothing, when)
    scheduler.jump(days=365)
    assert history(scheduler.run_due()) == [("missed", START), ("succeeded", at(days=365))]


def test_until_the_threshold_fires_simply_run_late(scheduler):
    schedule(nothing, Every(seconds=20), misfire="skip")
    scheduler.jump(seconds=60)
    assert statuses(scheduler.run_due()) == ["succeeded"] * 4


@pytest.mark.parametrize(("policy", "runs"), [("fire_once", 1), ("fire_all", 3)])
def test_listeners_hear_of_a_misfire_once(scheduler, policy, runs):
    heard = []

    class Listener(TriggerListener):
        def trigger_misfired(self, trigger):
            heard.append(trigger.key)

    scheduler.add_listener(Listener(), jobs="DEFAULT.late")
    for name in ("late", "other"):
        schedule(nothing, Every(hours=1), name=name, misfire=policy)
    scheduler.jump(minutes=125)
    assert statuses(scheduler.run_due()).count("succeeded") == 2 * runs
    assert heard == ["DEFAULT.late:late"]
