import subprocess
import sys

import pytest
from django.core.checks import run_checks
from django.core.exceptions import ImproperlyConfigured

from django_quartz import Cron, Scheduler, job
from tests.support import utc

NOTHING = "tests.support.nothing"


def messages():
    return [message.msg for message in run_checks(tags=["quartz"])]


def test_the_defaults_pass():
    assert messages() == []


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ({"THREAD": 4}, "Unknown setting 'THREAD'. Did you mean 'THREADS'?"),
        ({"threads": 4}, "Did you mean 'THREADS'?"),
        ({"THREADS": 0}, "THREADS: Must be a whole number from 1"),
        ({"THREADS": "4"}, "not '4'"),
        ({"POLL_INTERVAL": float("nan")}, "POLL_INTERVAL"),
        ({"MULTICAST_ADDRESS": "127.0.0.1:80"}, "multicast group"),
        ({"LISTENERS": "a.B"}, "Must be a list"),
        ({"LISTENERS": ["tests.support.Nope"]}, "Nope"),
        ({"LISTENERS": [NOTHING]}, "isn't a listener class"),
        ({"PLUGINS": {"p": {"class": "django_quartz.SchedulerPlugin", "prot": 1}}}, "prot"),
        ({"LISTENERS": [{"class": "django_quartz.JobListener", "job": "a.*"}]}, "job"),
        ({"LISTENERS": [{"class": "django_quartz.JobListener", "jobs": 5}]}, "must be a pattern"),
        ({"GROUP_LIMITS": {"partner": 0}}, "GROUP_LIMITS['partner']: Must be a whole number from 1"),
        ({"GROUP_LIMITS": {"partner": 1.5}}, "not 1.5"),
        ({"GROUP_LIMITS": {"partner": "3"}}, "not '3'"),
        ({"GROUP_LIMITS": {"partner": True}}, "not True"),
        ({"GROUP_LIMITS": {"partner.call": 3}}, "A group in GROUP_LIMITS: Can't contain a dot"),
        ({"GROUP_LIMITS": {" ": 3}}, "Can't be blank"),
        ({"GROUP_LIMITS": {3: "partner"}}, "Must be text, not 3"),
        ({"GROUP_LIMITS": 3}, 'Must be a dict such as {"partner": 3}'),
        ({"JOBS": []}, "Must be a dict"),
        ([], "must be a dict"),
    ],
)
def test_a_bad_setting_is_named(settings, value, expected):
    settings.QUARTZ = value
    [message] = messages()
    assert expected in message


def test_naive_time_is_refused(settings):
    settings.USE_TZ = False
    assert "USE_TZ" in messages()[0]


def test_a_scheduler_refuses_unknown_keywords():
    with pytest.raises(ImproperlyConfigured, match="Did you mean 'THREADS'"):
        Scheduler(thread=4)


@pytest.mark.parametrize(
    ("entry", "expected"),
    [
        ({"when": "@daily"}, "target: Is missing"),
        ({"target": "tests.support.nope"}, "nope"),
        ({"target": "no_such_module.run"}, "no_such_module"),
        ({"target": "command:clearsesions"}, "Did you mean 'clearsessions'?"),
        ({"target": "command:clearsessions", "when": "@daily", "data": {"args": ["--x"]}}, "--x"),
        ({"target": NOTHING, "when": "61 * * * *"}, "61"),
        ({"target": NOTHING, "when": "0 0 0 30 2 ?"}, "never fire"),
        ({"target": NOTHING, "when": ["@daily", "@daily"]}, "twice"),
        ({"target": NOTHING, "wen": "@daily"}, "Did you mean 'when'?"),
        ({"target": NOTHING, "overlap": "no"}, "overlap"),
        ({"target": NOTHING, "data": {"a": {1}}}, "set"),
        ({"target": NOTHING, "when": "@daily", "calendar": "nope"}, "'nope'"),
        ({"target": NOTHING, "when": "@daily", "on_excluded": "later"}, "on_excluded"),
        ({"target": "testproject.shop.jobs.send_reminder", "when": "@daily"}, "needs 'order_id'"),
        ("tests.support.nothing", "Must be a dict"),
    ],
)
def test_each_bad_declaration_is_reported_by_name_without_a_database(settings, entry, expected):
    settings.QUARTZ = {"JOBS": {"first": entry, "good": {"target": NOTHING}, "second": entry}}
    first, second = messages()
    assert "['first']" in first
    assert "['second']" in second
    assert expected in first


def test_a_declaration_whose_time_has_passed_is_not_bad(settings):
    settings.QUARTZ = {
        "JOBS": {
            "once": {"target": NOTHING, "when": utc(2020, 1, 1)},
            "ended": {"target": NOTHING, "when": "@daily", "end_at": utc(2020, 1, 1)},
            "year": {"target": NOTHING, "when": Cron("0 0 0 1 1 ? 2020")},
        }
    }
    assert messages() == []


def test_bad_calendars_are_reported(settings):
    settings.QUARTZ = {"CALENDARS": {"loop": {"base": "loop"}, "typo": {"exclude_weekdays": ["SUX"]}}}
    loop, typo = messages()
    assert "leads back" in loop
    assert "SUX" in typo


def test_a_bad_decorator_declaration_names_its_target():
    @job(when="0 0 25 * * ?")
    def too_late(): ...

    [message] = messages()
    assert "too_late" in message
    assert "25" in message


def test_importing_is_safe_before_django_is_set_up():
    program = "from django_quartz import Cron, Every, Job, job; import django_quartz.dates; Cron('@daily')"
    subprocess.run([sys.executable, "-c", program], env={}, check=True)
