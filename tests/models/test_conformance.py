"""Quartz's answers, through the models and the scheduler."""

from datetime import timedelta
from uuid import uuid4

import pytest
from django.core.exceptions import ValidationError

import django_quartz
from django_quartz import schedule
from django_quartz.models import Calendar
from django_quartz.testing import ManualScheduler
from tests.conformance import load
from tests.support import nothing

pytestmark = pytest.mark.django_db


def make_calendar(fields):
    return fields and Calendar.objects.create(
        **{**fields, "name": uuid4().hex, "base": make_calendar(fields["base"])}
    )


def make_trigger(case, **arguments):
    keywords = dict(case["schedule"])
    when = getattr(django_quartz, keywords.pop("type"))(**keywords)
    calendar = make_calendar(case["calendar"])
    return schedule(
        nothing, when, start_at=case["start_at"], end_at=case["end_at"], calendar=calendar, **arguments
    )


def test_triggers():
    for case in load("triggers"):
        with ManualScheduler(case["start_at"] - timedelta(hours=1)):
            if case["fires"]:
                trigger = make_trigger(case)
                trigger.refresh_from_db()
                assert trigger.preview(12) == case["fires"], case["line"]
            else:
                with pytest.raises(ValidationError):
                    make_trigger(case)


def test_misfires():
    for case in load("misfires"):
        with ManualScheduler(case["next_fire_time"]) as scheduler:
            trigger = make_trigger(case, misfire=case["misfire"])
            assert trigger.next_fire_time == case["next_fire_time"], case["line"]
            scheduler.jump(case["now"] - scheduler.now)
            fires = []
            if case["misfire"] != "fire_all":  # Its backlog may be huge, and its preview is what it runs.
                fires = [run.scheduled_time for run in scheduler.run_due() if run.status == "succeeded"]
                trigger.refresh_from_db()
            assert [*fires, *trigger.preview(8)][:8] == case["fires"], case["line"]
            trigger.job.delete()
