"""Jobs that one entry of JOBS can't express."""

import pytest

from django_quartz import Cron
from tests.convert.helpers import bean, cron, cron_bean, job, quartz_file, spring_file

NINE, TEN = "0 0 9 * * ?", "0 0 10 * * ?"
EXCLUSIVE = bean("job", "MethodInvokingJobDetailFactoryBean", staticMethod="a.B.c", concurrent="false")


@pytest.mark.parametrize(
    ("difference", "key"),
    [
        ({"priority": 7}, "priority"),
        ({"misfire_instruction": "MISFIRE_INSTRUCTION_DO_NOTHING"}, "misfire"),
        ({"start_time": "2027-03-01T09:00:00Z"}, "start_at"),
        ({"job_data_map": "<entry><key>k</key><value>v</value></entry>"}, "data"),
    ],
)
def test_triggers_that_differ_become_jobs_of_their_own(convert, adopt, difference, key):
    converted = convert(quartz_file(job(), cron("a", NINE), cron("b", NINE, **difference), cron("c", TEN)))
    jobs = adopt(converted)
    assert {name: (entry["when"], key in entry) for name, entry in jobs.items()} == {
        "job": ([Cron(NINE), Cron(TEN)], False),
        "job-b": (Cron(NINE), True),
    }
    assert "it became the jobs 'job', 'job-b', which can overlap" in converted.notes


def test_a_schedule_given_twice_still_fires_twice(convert, adopt):
    jobs = adopt(convert(quartz_file(job(), cron("a"), cron("b"))))
    assert [entry["when"] for entry in jobs.values()] == [Cron(NINE), Cron(NINE)]


def test_a_job_that_must_not_overlap_stays_one_job_at_the_cost_of_a_policy(convert, adopt):
    converted = convert(spring_file(EXCLUSIVE, cron_bean("a"), cron_bean("b", TEN, misfireInstruction=2)))
    assert adopt(converted) == {
        "job": {"target": "tests.support.nothing", "when": [Cron(NINE), Cron(TEN)], "overlap": "wait"}
    }
    assert "the trigger 'b' takes its misfire from 'a'" in converted.notes


def test_a_job_that_must_not_overlap_is_split_rather_than_fire_at_other_times(convert):
    converted = convert(spring_file(EXCLUSIVE, cron_bean("a"), cron_bean("b", TEN, calendarName="holidays")))
    assert [entry.get("calendar") for entry in converted.jobs.values()] == [None, "holidays"]
    assert "can overlap each other" in converted.notes


def test_a_made_up_name_never_takes_a_real_one(convert, adopt):
    converted = convert(quartz_file(job("x", group="a"), job("x", group="b"), job("x-b", group="c")))
    assert {name: entry["group"] for name, entry in adopt(converted).items()} == {
        "x": "a",
        "x-b-2": "b",
        "x-b": "c",
    }
    assert "Job 'x': it became 'x-b-2'" in converted.notes


def test_values_past_our_limits_are_cut_or_left_out_with_a_note(convert, adopt):
    data = f"<entry><key>big</key><value>{'x' * 1_000_001}</value></entry><entry><key>k</key><value/></entry>"
    converted = convert(
        quartz_file(job("n" * 201, group="g" * 101, description="d" * 10_001, job_data_map=data))
    )
    ((name, entry),) = adopt(converted).items()
    assert (len(name), len(entry["group"]), len(entry["description"])) == (190, 100, 10_000)
    assert entry["data"] == {"k": None}
    for note in ["at most 200 characters", "100 characters at most", "cut to 10,000", "'big' is left out"]:
        assert note in converted.notes


def test_long_data_is_printed_over_lines(convert):
    data = {f"key{number}": "value" * 4 for number in range(9)}
    entries = "".join(f"<entry><key>{key}</key><value>{value}</value></entry>" for key, value in data.items())
    converted = convert(quartz_file(job(job_data_map=entries)))
    assert converted.jobs["job"]["data"] == data
    assert max(map(len, converted.python.splitlines())) < 90
