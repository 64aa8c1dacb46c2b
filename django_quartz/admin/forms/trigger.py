from copy import copy
from datetime import datetime, tzinfo
from typing import Any

from django import forms
from django.core.exceptions import ValidationError
from django.db.models import BLANK_CHOICE_DASH
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from django_quartz import db
from django_quartz.admin.forms import schedules, times
from django_quartz.admin.forms.data import DataField
from django_quartz.admin.forms.edit_form import EditForm
from django_quartz.admin.forms.schedules import FIELD_NAMES, FIELDS_OF, ScheduleFields, text_field
from django_quartz.models import Trigger
from django_quartz.models.forecast import Fate
from django_quartz.models.linking import keys_to_follow
from django_quartz.schedules import After, At, Every
from django_quartz.validation import invalid

_CONTROLS = ("paused", "unschedule", "reschedule")
_BOUNDS = ("start_at", "end_at")


class TimingForm(EditForm, ScheduleFields):
    """The fields on which a trigger's fire times depend."""

    start_at = text_field(_("Start"), "2027-12-24 18:00", _("In the trigger's time zone. Blank is now."))
    end_at = text_field(
        _("End"),
        "2027-12-24 18:00",
        _("In the trigger's time zone. A date alone includes that day. Blank is never."),
    )

    #: The zone that was typed, once the form is clean.
    zone: tzinfo | None = None
    _has_new_schedule = False
    #: Whether an interval goes on from its start, with the repeats that it has left, in another zone.
    _keeps_counting = False

    class Meta:
        model = Trigger
        fields = ("calendar", "on_excluded")

    @property
    def timing_fields(self) -> list[str]:
        return list(TimingForm.base_fields)

    def prepare(self) -> None:
        trigger = self.instance
        self._timing: dict[str, Any] = {}
        if calendar := self.fields.get("calendar"):
            # Left to itself, each form of a page would query them.
            calendar.choices = [*BLANK_CHOICE_DASH, *self.page.calendars]  # type: ignore[attr-defined]
            calendar.widget.can_delete_related = False
        self.initial["was_unscheduled"] = trigger.unscheduled
        if trigger._state.adding:
            self.initial |= schedules.blank_values() | dict.fromkeys(_BOUNDS, "")
            return
        zone = trigger.schedule.shown_zone
        self.initial |= schedules.values_of(trigger.schedule)
        self.initial["start_at"] = times.write_instant(trigger.start_at, zone)
        self.initial["end_at"] = times.write_end(trigger.end_at, zone)

    def implied_values(self) -> dict[str, Any]:
        if "tz" not in self.fields or not self.is_bound or self["kind"].data != "cron":
            return {}
        is_zone_typed = (self["tz"].data or "").strip() and self._differs("tz", self.initial)
        zone = schedules.pasted_zone(self["expression"].data or "")
        return {"tz": zone} if zone and not is_zone_typed else {}

    def rests_on(self, name: str) -> set[str]:
        if name == "tz" and self["tz"].data != str(self.instance.schedule.shown_zone):
            return {*FIELD_NAMES, *_BOUNDS}
        if name in FIELD_NAMES:
            return set(FIELD_NAMES)
        return {name, "tz"} if name in _BOUNDS else {name}

    def keeps_typed(self, edited: set[str], stored: dict[str, Any]) -> set[str]:
        """An edit of one kind of schedule would be lost in the hidden fields of another."""
        kind = self["kind"].data
        names = {"kind", *FIELDS_OF.get(kind, ())}
        return edited | names if kind != stored["kind"] and edited & names else edited

    def stored_in_words(self, name: str, value: Any) -> tuple[Any, str]:
        if name in FIELD_NAMES and name != "tz":
            return self.fields["kind"].label, self.instance.schedule.describe()
        return super().stored_in_words(name, value)

    def clean(self) -> dict[str, Any]:
        values = self.cleaned_data
        if not (self.instance._state.adding or set(self.changed_data) - set(_CONTROLS)):
            return values
        if "kind" not in values or not values.keys() >= {"tz", *FIELDS_OF[values["kind"]]}:
            return values
        try:
            self.zone = zone = schedules.read_zone(values["tz"])
        except ValidationError as error:
            self.report(error)
            return values
        for name in ("schedule", *_BOUNDS):
            try:
                self._timing |= self._schedule(zone) if name == "schedule" else self._bound(name, zone)
            except ValidationError as error:
                self.report(error)
        return values

    def edited_values(self) -> dict[str, Any]:
        return {k: v for k, v in super().edited_values().items() if k not in _BOUNDS} | self._timing

    @property
    def revives(self) -> bool:
        """A new schedule undoes an unscheduling, but only one that the page showed."""
        return bool(self.initial["was_unscheduled"]) and self._has_new_schedule

    def draft(self, now: datetime) -> Trigger:
        """The trigger as saving would leave it, without a write."""
        trigger: Trigger = self.instance
        before = copy(trigger)
        self.apply()
        if isinstance(trigger.schedule, After):
            keys_to_follow(trigger, trigger.schedule)
        if trigger._state.adding:
            trigger.begin(now)
        else:
            start_given_at = now if self._keeps_counting else None
            trigger.follow_edits(before, now, revive=self.revives, start_given_at=start_given_at)
        return trigger

    def save_instance(self) -> None:
        if self._keeps_counting:
            self.instance.save_edits(start_given_at=db.now())
        else:
            super().save_instance()

    def field_for(self, name: str) -> str:
        kind = self.data.get(self.add_prefix("kind"))
        return FIELDS_OF[kind][0] if name == "schedule" and kind in FIELDS_OF else name

    def _schedule(self, zone: tzinfo) -> dict[str, Any]:
        if self.instance._state.adding:
            return {"schedule": schedules.schedule_of(self.cleaned_data, zone)}
        edited = {"kind", "tz", *FIELDS_OF[self.cleaned_data["kind"]]}.intersection(self.changed_data)
        if not edited:
            return {}
        stored, is_only_rezoned = self.instance.schedule, edited == {"tz"}
        if is_only_rezoned and isinstance(stored, At):
            return {"schedule": At(self._rezoned("instant", stored.instant, zone), str(zone))}
        typed = schedules.schedule_of(self.cleaned_data, zone)
        if schedules.values_of(typed) == schedules.values_of(stored):
            return {}  # Spelt otherwise, and perhaps without the fraction of a second that isn't shown.
        self._has_new_schedule = typed != stored and not is_only_rezoned
        self._keeps_counting = is_only_rezoned and self.instance.is_counted and bool(self.instance.pending)
        return {"schedule": typed}

    def _bound(self, name: str, zone: tzinfo) -> dict[str, Any]:
        if name not in self.cleaned_data:
            return {}
        if name in self.changed_data:
            blank = db.now() if name == "start_at" else None
            return {name: self._read(name, zone) if self.cleaned_data[name] else blank}
        stored = getattr(self.instance, name)
        if stored and str(zone) != self.initial["tz"]:
            return {name: self._rezoned(name, stored, zone)}
        return {}

    def _rezoned(self, name: str, stored: datetime, zone: tzinfo) -> datetime:
        """In a new zone, a time to come keeps its wall time, and one that has passed keeps its instant."""
        if stored <= db.now() and not (name == "start_at" and self._start_is_time_of_day):
            return stored
        moved = self._read(name, zone)
        return stored if moved == stored.replace(microsecond=0) else moved

    @property
    def _start_is_time_of_day(self) -> bool:
        """Whether the fires to come are at the start's wall time."""
        schedule = self._timing.get("schedule")
        is_in_days = isinstance(schedule, Every) and schedule.keeps_wall_time
        return is_in_days and (self.cleaned_data["repeat"] is None or self._keeps_counting)

    def _read(self, name: str, zone: tzinfo) -> datetime:
        read = times.read_end if name == "end_at" else times.read_instant
        return read(name, self.cleaned_data[name], zone)


class TriggerForm(TimingForm):
    paused = forms.BooleanField(label=_("Paused"), required=False)
    unschedule = forms.BooleanField(label=_("Unschedule"), required=False)
    reschedule = forms.BooleanField(label=_("Reschedule"), required=False)
    data = DataField(help_text=_("Added to the job's data for each fire. The trigger's value wins."))  # type: ignore[assignment]

    class Meta:
        model = Trigger
        fields = ("name", "calendar", "on_excluded", "misfire", "priority", "jitter")
        help_texts = {
            "name": _("Blank makes one up."),
            "misfire": _("What to do about fires that are too late, as after downtime."),
            "priority": _("Of fires at the same time, the higher goes first."),
            "jitter": _("Delays each start by up to this many seconds."),
        }

    def prepare(self) -> None:
        super().prepare()
        trigger = self.instance
        is_complete = not trigger._state.adding and not trigger.is_live
        self.initial |= {"paused": trigger.paused, "reschedule": False, "unschedule": False}
        self.offers_reschedule = is_complete and can_restart(trigger)
        # A complete one-off may still have a retry to cancel.
        self.offers_unschedule = not trigger._state.adding and not trigger.unscheduled
        if not self.page.may_operate:
            self.drop("paused")
        self.is_editable = is_editable(trigger)
        if not self.is_editable:
            self.drop(*(self.fields.keys() - _CONTROLS))

    def clean(self) -> dict[str, Any]:
        if self.cleaned_data.get("unschedule") and self.cleaned_data.get("reschedule"):
            raise ValidationError(gettext("Tick either Unschedule or Reschedule."))
        return super().clean()

    @property
    def revives(self) -> bool:
        if self.instance._state.adding or self.cleaned_data["unschedule"]:
            return False
        return bool(self.cleaned_data["reschedule"]) or super().revives

    def store(self) -> None:
        is_new = self.instance._state.adding
        if self.cleaned_data["reschedule"] and self.page.question:
            self.page.question.intended.add((Fate.REVIVES, self.instance.pk))
        with self.refusing():
            if self.revives:
                self.apply()
                reschedule(self.instance)
            else:
                super().store()
            if self.cleaned_data["unschedule"] and not is_new:
                self.instance.unschedule()


def is_editable(trigger: Trigger) -> bool:
    """False for those that code declares, and for run-nows, retries and recoveries."""
    return trigger.is_regular and not trigger.is_owned_by_code("schedule")


def can_restart(trigger: Trigger) -> bool:
    """Whether a complete trigger may have fires left in its own schedule."""
    is_spent = trigger.is_one_off and (trigger.times_fired or not trigger.unscheduled)
    return trigger.is_regular and not is_spent


def reschedule(trigger: Trigger) -> None:
    """Saves its edits, if it has any, and has it fire again."""
    if not trigger.is_regular:
        raise ValidationError(gettext("A run-now or a retry can't be rescheduled. Run the job again."))
    trigger.save_edits(revive=True)
    if not trigger.is_live:
        raise invalid("schedule", gettext("It has fired for this time already. Give it another."))
