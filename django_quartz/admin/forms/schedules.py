"""The fields that edit a schedule, and the way from one to the other and back."""

import re
from collections.abc import Mapping
from datetime import tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from django import forms
from django.core.exceptions import ValidationError
from django.utils import timezone
from django.utils.dates import WEEKDAYS_ABBR
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from django_quartz.admin.forms.times import read_instant, write_instant, write_time
from django_quartz.models import JobDetail
from django_quartz.models.fields import as_validation_error
from django_quartz.schedules import After, At, Cron, DailyWindow, Every, InvalidSchedule, Schedule
from django_quartz.schedules.cron.parsing import read_expression
from django_quartz.schedules.inputs import tidy
from django_quartz.schedules.wording import WEEKDAY_CODES
from django_quartz.schedules.zones import read_zone_name
from django_quartz.validation import invalid

KINDS = {
    "cron": _("Cron expression"),
    "daily": _("Time of day"),
    "every": _("Interval"),
    "window": _("Daily window"),
    "at": _("Once"),
    "after": _("After other jobs"),
}
#: The fields that each kind reads, besides the zone. A fault of the whole schedule shows at the first.
FIELDS_OF = {
    "cron": ("expression",),
    "daily": ("time_of_day", "weekdays"),
    "every": ("interval", "repeat", "from_end"),
    "window": ("interval", "window_start", "window_end", "weekdays"),
    "at": ("instant",),
    "after": ("job_keys", "on"),
}
_OPTIONAL = ("repeat", "from_end", "on")
WEEKDAYS = [(code, WEEKDAYS_ABBR[number]) for number, code in enumerate(WEEKDAY_CODES)]

_UNITS = ("years", "months", "weeks", "days", "hours", "minutes", "seconds")
_SHORT_UNITS = {"m": "minutes", "mins": "minutes", "secs": "seconds", "hr": "hours", "hrs": "hours"}
_AMOUNT = re.compile(r"([0-9]*\.?[0-9]+(?:e-[0-9]+)?) ?([a-z]+)(?:,? and |, ?| |)")
_BLAMED = {"start": "window_start", "end": "window_end"}


def text_field(label: Any, example: str, help_text: Any = "", **attrs: str) -> forms.Field:
    widget = forms.TextInput({"class": "vTextField", "placeholder": example, "spellcheck": "false", **attrs})
    return forms.CharField(label=label, help_text=help_text, required=False, max_length=200, widget=widget)


class ScheduleFields(forms.Form):
    kind = forms.ChoiceField(label=_("Schedule"), choices=list(KINDS.items()), initial="cron")
    expression = forms.CharField(
        label=_("Expression"),
        help_text=_("Second, minute, hour, day, month, weekday and perhaps year; or Unix's five fields."),
        required=False,
        max_length=10_000,
        # An input would join the lines of a pasted crontab, and a comment would swallow those after it.
        widget=forms.Textarea(
            {
                "class": "vTextField quartz-expression",
                "placeholder": "0 30 2 * * ?",
                "spellcheck": "false",
                "rows": 1,
            }
        ),
    )
    time_of_day = text_field(_("Time"), "09:00")
    interval = text_field(_("Every"), "15 minutes", _("From seconds to years, such as “1 hour 30 minutes”."))
    repeat = forms.IntegerField(
        label=_("Repeat"),
        help_text=_("Fires after the first. Blank is for ever. A new schedule counts them from now."),
        required=False,
    )
    from_end = forms.BooleanField(label=_("Count from the end of each run"), required=False)
    window_start = text_field(_("From"), "09:00")
    window_end = text_field(_("To"), "17:00")
    weekdays = forms.MultipleChoiceField(
        label=_("On"),
        choices=WEEKDAYS,
        required=False,
        widget=forms.CheckboxSelectMultiple({"class": "quartz-weekdays"}),
    )
    instant = text_field(
        _("At"), "2027-12-24 18:00", _("A time in the past fires at once, if you confirm it.")
    )
    job_keys = forms.CharField(
        label=_("Jobs"),
        help_text=_("Their keys, each on a line or with commas between them."),
        required=False,
        max_length=40_000,
        widget=forms.Textarea(
            {"class": "vTextField", "placeholder": "etl.extract", "spellcheck": "false", "rows": 2}
        ),
    )
    on = forms.ChoiceField(
        label=_("When"),
        choices=[("", _("All have succeeded")), ("failed", _("Any has failed for good"))],
        required=False,
    )
    tz = text_field(_("Time zone"), "Europe/Berlin", list="quartz-zones")

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        for name, field in self.fields.items():
            # By this the styles hide what the chosen kind doesn't read.
            if kinds := [kind for kind, names in FIELDS_OF.items() if name in names]:
                field.widget.attrs["data-kinds"] = " ".join(kinds)


FIELD_NAMES = tuple(ScheduleFields.base_fields)


def blank_values() -> dict[str, Any]:
    given = {"kind": "cron", "weekdays": list(WEEKDAY_CODES), "tz": timezone.get_current_timezone_name()}
    return dict.fromkeys(FIELD_NAMES) | given


def values_of(schedule: Schedule) -> dict[str, Any]:
    """A schedule that can't be read here gives blank fields."""
    values = blank_values() | {"tz": str(schedule.shown_zone)}
    if isinstance(schedule, Cron):
        return values | {"expression": schedule.expression}
    if isinstance(schedule, At):
        return values | {"kind": "at", "instant": write_instant(schedule.instant, schedule.shown_zone)}
    if isinstance(schedule, Every):
        counting = {"repeat": schedule.repeat, "from_end": schedule.from_end}
        return values | counting | {"kind": "every", "interval": _write_interval(schedule)}
    if isinstance(schedule, After):
        on = "failed" if schedule.on == "failed" else ""
        return values | {"kind": "after", "job_keys": "\n".join(schedule.job_keys), "on": on}
    if not isinstance(schedule, DailyWindow):
        return values
    values["weekdays"] = list(schedule.weekdays)
    if schedule.start == schedule.end and schedule.hours == 24:
        return values | {"kind": "daily", "time_of_day": write_time(schedule.start)}
    ends = {"window_start": write_time(schedule.start), "window_end": write_time(schedule.end)}
    return values | ends | {"kind": "window", "interval": _write_interval(schedule)}


def schedule_of(values: Mapping[str, Any], zone: tzinfo) -> Schedule:
    """Raises a ValidationError that is keyed by the form's field."""
    kind, tz = values["kind"], str(zone)
    for name in FIELDS_OF[kind]:
        if name not in _OPTIONAL and not values[name]:
            raise ValidationError({name: ValidationError(gettext("This field is required."), "required")})
    try:
        if kind == "cron":
            return Cron(values["expression"], tz)
        if kind == "after":
            return After(*_read_keys(values["job_keys"]), on=values["on"] or "succeeded")
        if kind == "at":
            return At(read_instant("instant", values["instant"], zone), tz)
        if kind == "daily":  # As a Cron, it couldn't be told from an expression that someone typed.
            at = values["time_of_day"]
            return DailyWindow(at, at, hours=24, weekdays=values["weekdays"], tz=tz)
        amounts = _read_interval(values["interval"])
        if kind == "every":
            return Every(**amounts, repeat=values["repeat"], tz=tz, from_end=values["from_end"])
        if amounts.keys() - {"hours", "minutes", "seconds"}:
            raise invalid("interval", gettext("Within a day, use hours, minutes or seconds."))
        start, end = values["window_start"], values["window_end"]
        return DailyWindow(start, end, **amounts, weekdays=values["weekdays"], tz=tz)
    except InvalidSchedule as error:
        blamed = _BLAMED.get(error.field or "", error.field)
        field = blamed if blamed in ("tz", *FIELDS_OF[kind]) else FIELDS_OF[kind][0]
        raise invalid(field, error.reason) from error


def pasted_zone(expression: str) -> str | None:
    """The zone that came with the expression, as in CRON_TZ=."""
    try:
        return read_expression(expression).zone
    except InvalidSchedule:
        return None


def read_zone(text: str) -> tzinfo:
    with as_validation_error("tz"):
        name = read_zone_name(text)
    return ZoneInfo(name) if name else timezone.get_current_timezone()


def _read_keys(text: str) -> list[str]:
    """A name may have a comma in it, so a line that is a job's key stays whole."""
    lines = [line.strip(" ,") for line in text.splitlines()]
    whole = {job.key for job in JobDetail.objects.with_keys(lines).only("group", "name")}
    keys = [key for line in lines for key in ([line] if line in whole else line.split(","))]
    return [key for key in keys if key.strip()]


def _write_interval(schedule: Every | DailyWindow) -> str:
    amounts = {unit: amount for unit in _UNITS if (amount := getattr(schedule, unit, 0))}
    words = (f"{amount} {unit[:-1] if amount == 1 else unit}" for unit, amount in amounts.items())
    return " ".join(words) or "0 seconds"


def _read_interval(text: str) -> dict[str, Any]:
    text = " ".join(tidy(text).lower().split()).removeprefix("every ")
    text = text if re.search("[0-9]", text) else f"1 {text}"
    amounts: dict[str, Any] = {}
    position = 0
    while match := _AMOUNT.match(text, position):
        unit = _SHORT_UNITS.get(match[2]) or next((u for u in _UNITS if u.startswith(match[2])), None)
        if unit is None or unit in amounts:
            break
        amounts[unit], position = float(match[1]), match.end()
    if position < len(text):
        advice = gettext("Write numbers with their units, such as “15 minutes” or “1 hour 30 minutes”.")
        raise invalid("interval", advice)
    return amounts
