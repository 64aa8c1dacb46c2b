"""The first release let the models change what code declares. A sync puts that back."""

import pytest

from django_quartz import Every
from django_quartz.conf import load_config
from django_quartz.declared.collect import collect
from django_quartz.declared.sync import sync
from django_quartz.models import Calendar, JobDetail, Trigger
from tests.support import at, nothing


@pytest.mark.parametrize(
    ("model", "values", "detail"),
    [
        (JobDetail, {"retries": 5}, "retries"),
        (JobDetail, {"target": "else.where"}, "target"),
        (Trigger, {"schedule": Every(hours=1)}, "when"),
        (Trigger, {"calendar": None}, "calendar"),
        (Trigger, {"end_at": at(days=5), "priority": 1}, "trigger"),
    ],
)
def test_a_row_that_departs_from_its_declaration_is_listed_and_repaired(scheduler, model, values, detail):
    def rows():
        jobs, triggers = JobDetail.objects.filter(name="j"), Trigger.objects.filter(job__name="j")
        return jobs if model is JobDetail else triggers

    Calendar.objects.create(name="c")
    entry = {"target": nothing, "when": "@daily", "calendar": "c", "end_at": at(days=90), "timeout": 5}
    declared = collect(load_config(jobs={"j": entry})).to_json()
    sync(declared)
    before = rows().values(*values).get()
    rows().update_locked(**values)

    assert [str(change) for change in sync(declared, dry_run=True)] == [f"update job DEFAULT.j: {detail}"]
    sync(declared)
    assert rows().values(*values).get() == before
    assert sync(declared) == []


@pytest.mark.parametrize(
    ("given", "changes"), [({}, []), ({"process": False}, ["update job DEFAULT.j: process"])]
)
def test_an_option_that_an_older_release_lacked_is_no_change_while_it_is_blank(scheduler, given, changes):
    older = collect(load_config(jobs={"j": {"target": nothing}})).to_json()
    for job in older["jobs"]:
        del job["process"]
    sync(older)

    newer = collect(load_config(jobs={"j": {"target": nothing, **given}})).to_json()

    assert [str(change) for change in sync(newer, dry_run=True)] == changes
