"""Each declared option and argument reaches every way of making a job."""

import pytest
from django.core.exceptions import ValidationError

from django_quartz import Job, schedule, schedule_many
from django_quartz.jobs.options import OPTION_NAMES, TRIGGER_ARGUMENTS, JobOptions
from django_quartz.jobs.targets.registry import registry
from django_quartz.models import JobDetail, Trigger
from tests.support import START, make_job, nothing


class Plain(Job):
    def execute(self, context): ...


def test_a_job_class_may_have_another_use_for_the_name_process(scheduler):
    class Rows:
        def process(self, row):
            return row * 2

    class Doubles(Job, Rows):
        def execute(self, context):
            return self.process(21)

    class Apart(Plain):
        process = True

    schedule(Doubles, START)
    assert [(run.result, run.in_process) for run in scheduler.run_due()] == [(42, False)]
    assert registry.resolve(Apart).options.process is True


@pytest.mark.parametrize("name", OPTION_NAMES)
def test_an_option_has_a_blank_field_a_default_for_classes_and_a_check(db, name):
    assert JobDetail._meta.get_field(name).null
    assert getattr(registry.resolve(Plain).options, name) == getattr(JobOptions(), name)
    with pytest.raises(ValidationError) as caught:
        schedule(nothing, START, **{name: object()})
    assert list(caught.value.message_dict) == [name]


@pytest.mark.parametrize("name", TRIGGER_ARGUMENTS)
def test_a_trigger_argument_has_a_field_and_is_checked_everywhere(db, name):
    assert Trigger._meta.get_field(name).editable
    with pytest.raises(ValidationError, match=name):
        make_job().add_trigger("@daily", **{name: object()})
    with pytest.raises(ValidationError, match=f"Item 1: {name}"):
        schedule_many([{"target": nothing, "when": "@daily", name: object()}])


def test_add_trigger_takes_no_other_field(db):
    with pytest.raises(ValidationError, match="Unknown argument 'declared'"):
        make_job().add_trigger("@daily", declared=True)
