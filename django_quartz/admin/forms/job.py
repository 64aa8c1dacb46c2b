from typing import Any

from django import forms
from django.db.models import BLANK_CHOICE_DASH
from django.utils.translation import gettext_lazy as _

from django_quartz.admin.forms.data import DataField
from django_quartz.admin.forms.edit_form import EditForm
from django_quartz.admin.targets import default_labels, offered_targets
from django_quartz.jobs.options import OPTION_NAMES
from django_quartz.jobs.secrets import holds_mask
from django_quartz.jobs.targets.registry import registry
from django_quartz.models import JobDetail


class JobForm(EditForm):
    stop_execution = forms.BooleanField(
        label=_("Stop execution"),
        help_text=_(
            "Saving asks every run of this job to stop, cancels its retries and backfills, and pauses it."
        ),
        required=False,
    )
    target = forms.ChoiceField(
        label=_("Target"), error_messages={"invalid_choice": _("“%(value)s” isn't a registered target.")}
    )
    data = DataField()  # type: ignore[assignment]

    class Meta:
        model = JobDetail
        fields = ("paused", "name", "group", "description", "durable", *OPTION_NAMES)
        widgets = {"description": forms.Textarea({"rows": 2, "class": "vLargeTextField"})}
        help_texts = {
            "paused": _("No trigger fires. A run or a backfill that has started goes on."),
            "overlap": _("What a fire does while this job is running."),
            "persist_data": _("Store what a run changes in the job's data."),
            "recover": _("Run again what was lost with its node."),
            "retries": _("How often to try a failed run again."),
            "retry_delay": _("Seconds before the first retry. It doubles with each."),
            "timeout": _("Seconds after which a run is asked to stop."),
            "process": _("Give each run a process, which is killed if it doesn't stop when asked."),
            "keep_successes": _("How many of its latest successful runs stay in the history."),
            "alert_after": _("How many fires in a row must fail for an alert to open."),
            "expect_every": _("Seconds without a success after which an alert opens."),
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if "target" in self.fields:
            choices = {target.path: target.path for target in offered_targets()}
            # A stored job keeps its target, also where this process lacks the code.
            if not self.instance._state.adding:
                choices = {path: path for path in (self.initial["target"], self.instance.target)} | choices
            self.fields["target"].choices = [*BLANK_CHOICE_DASH, *sorted(choices.items())]  # type: ignore[attr-defined]
        path = self["target"].value() if "target" in self.fields else self.instance.target
        for name, default in default_labels(registry.get(path)).items():
            if name not in self.fields:
                continue
            widget = self.fields[name].widget
            if isinstance(widget, forms.Select):
                (blank, _label), *others = widget.choices
                widget.choices = [(blank, default), *others]
            else:
                widget.attrs["placeholder"] = default

    def prepare(self) -> None:
        self.initial["target"] = self.initial.get("target") or self.instance.target
        if self.instance._state.adding or not self.page.may_operate:
            self.drop("stop_execution")

    def edited_values(self) -> dict[str, Any]:
        values = super().edited_values()
        if self.cleaned_data.get("stop_execution"):
            values.pop("paused", None)
        return values

    def save_instance(self) -> None:
        # The page may move a key between the job and its triggers, which are saved after it.
        self.instance.save_before_triggers()

    def check_stored(self) -> None:
        if {"target", "data"} & set(self.changed_data):
            with self.refusing():
                self.instance.check_triggers(is_new_target="target" in self.changed_data)


class RunNowForm(forms.Form):
    data = DataField()  # type: ignore[assignment]

    def clean_data(self) -> Any:
        if holds_mask(self.cleaned_data["data"]):
            raise forms.ValidationError(
                _("Dots aren't a secret's value. Type the value, or leave the key out to use the job's.")
            )
        return self.cleaned_data["data"]
