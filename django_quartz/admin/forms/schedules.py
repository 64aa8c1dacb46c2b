"""ScheduleField as the trigger editor has it: with one more kind, and beside a preview."""

from typing import Any

from django import forms
from django.utils.translation import gettext_lazy as _

from django_quartz.forms import ScheduleField, ScheduleWidget
from django_quartz.forms.editor import Editor
from django_quartz.forms.inputs import INPUTS, ZoneField, lines
from django_quartz.forms.kinds import KINDS, Kind, Values
from django_quartz.models import JobDetail
from django_quartz.schedules import After, Recurrence, Schedule


def text_input(example: str, **attrs: str) -> forms.Widget:
    return forms.TextInput({"class": "vTextField", "placeholder": example, "spellcheck": "false", **attrs})


def _read_after(job_keys: str, on: str, tz: Any) -> Schedule:
    """A name may have a comma in it, so a line that is a job's key stays whole."""
    typed = [line.strip(" ,") for line in job_keys.splitlines()]
    whole = {job.key for job in JobDetail.objects.with_keys(typed).only("group", "name")}
    keys = [key for line in typed for key in ([line] if line in whole else line.split(","))]
    return After(*filter(str.strip, keys), on=on or "succeeded")


def _write_after(schedule: After) -> Values:
    return {"job_keys": "\n".join(schedule.job_keys), "on": "failed" if schedule.on == "failed" else ""}


class TriggerEditor(Editor):
    known_kinds = {
        "cron": KINDS["cron"],
        **KINDS,
        "rule": KINDS["rule"]._replace(read=Recurrence),  # It may count from the start that is on this form.
        "after": Kind(_("After other jobs"), ("job_keys", "on"), After, _read_after, _write_after),
    }
    known_inputs = {
        "job_keys": forms.CharField(
            label=_("Jobs"),
            help_text=_("Their keys, each on a line or with commas between them."),
            max_length=40_000,
            widget=lines("etl.extract", 2),
        ),
        "on": forms.ChoiceField(
            label=_("When"),
            choices=[("", _("All have succeeded")), ("failed", _("Any has failed for good"))],
            required=False,
        ),
        **INPUTS,
        # A job's page has a dozen editors, which share one list of zones.
        "tz": ZoneField(
            label=_("Time zone"),
            required=False,
            max_length=200,
            widget=text_input("Europe/Berlin", list="quartz-zones"),
        ),
    }


class TriggerScheduleWidget(ScheduleWidget):
    editor_class = TriggerEditor

    def summary(self, entry: Any) -> dict[str, Any]:
        return {}


class TriggerScheduleField(ScheduleField):
    widget = TriggerScheduleWidget({"autocomplete": "off"})  # For the reason that UnrestoredField gives.

    def check_new(self, schedule: Schedule) -> None:
        """Left to the trigger, which knows its start and calendar, and to the question before a save."""
