"""The controls of a schedule. Each kind of schedule reads a few of them."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date, time, tzinfo
from typing import Any
from zoneinfo import ZoneInfo

from django import forms
from django.core.exceptions import ValidationError
from django.utils import dates, timezone
from django.utils.translation import gettext_lazy as _

from django_quartz.forms.rules import DAYS_OF_MONTH, WEEKS_OF_MONTH
from django_quartz.forms.zones import ZoneSelect
from django_quartz.schedules import InvalidSchedule
from django_quartz.schedules.inputs import read_time
from django_quartz.schedules.wording import WEEKDAY_CODES
from django_quartz.schedules.zones import read_zone_name

WEEKDAYS = [(code, dates.WEEKDAYS_ABBR[number]) for number, code in enumerate(WEEKDAY_CODES)]
_PLACES = (_("First"), _("Second"), _("Third"), _("Fourth"), _("Last"))


class TimeField(forms.CharField):
    def clean(self, value: Any) -> time:
        with _in_plain_words():
            return read_time(super().clean(value), "time")


class ZoneField(forms.CharField):
    def clean(self, value: Any) -> tzinfo:
        with _in_plain_words():
            name = read_zone_name(super().clean(value))
        return ZoneInfo(name) if name else timezone.get_current_timezone()


class StartingField(forms.DateField):
    def validate(self, value: date | None) -> None:
        if value and not 1900 <= value.year <= 9998:
            raise ValidationError(_("The year must be from 1900 to 9998."))


@contextmanager
def _in_plain_words() -> Iterator[None]:
    try:
        yield
    except InvalidSchedule as error:
        raise ValidationError(error.reason) from error


def _line(example: str) -> dict[str, Any]:
    return {"max_length": 200, "widget": forms.TextInput({"placeholder": example, "spellcheck": "false"})}


def lines(example: str, rows: int, **attrs: str) -> forms.Widget:
    return forms.Textarea({"placeholder": example, "spellcheck": "false", "rows": rows, **attrs})


def _digits() -> forms.Widget:
    """Not type="number": a browser won't send a form with a bad one, even where that is hidden."""
    return forms.TextInput({"inputmode": "numeric"})


def _weekdays(**options: Any) -> forms.Field:
    return forms.MultipleChoiceField(
        label=_("On"),
        choices=WEEKDAYS,
        widget=forms.CheckboxSelectMultiple,
        error_messages={"required": _("Tick at least one day.")},
        **options,
    )


#: In the order in which they are shown. What they hold is text, a list of texts, or true or false.
INPUTS: dict[str, forms.Field] = {
    "weeks": forms.IntegerField(
        label=_("Every how many weeks"), initial="1", min_value=1, max_value=520, widget=_digits()
    ),
    "days_of_week": _weekdays(),
    "day_of_month": forms.TypedChoiceField(
        label=_("Day of the month"),
        help_text=_("In a month that is too short, it runs on the last day."),
        choices=[(day, _("31, or the last") if day < 0 else day) for day in DAYS_OF_MONTH],
        initial="1",
        coerce=int,
    ),
    "week_of_month": forms.TypedChoiceField(
        label=_("On the"),
        choices=list(zip(WEEKS_OF_MONTH, _PLACES, strict=True)),
        initial="1",
        coerce=int,
    ),
    "weekday": forms.ChoiceField(
        label=_("Day of the week"),
        choices=[(code, dates.WEEKDAYS[number]) for number, code in enumerate(WEEKDAY_CODES)],
        initial="MON",
    ),
    "business_day": forms.IntegerField(
        label=_("Business day number"),
        help_text=_("A period with fewer is left out."),
        initial="1",
        min_value=1,
        widget=_digits(),
    ),
    "counted_from": forms.ChoiceField(
        label=_("Counted from"), choices=[("start", _("The start")), ("end", _("The end"))], initial="start"
    ),
    "period": forms.ChoiceField(
        label=_("Of each"),
        choices=[("week", _("Week")), ("month", _("Month")), ("quarter", _("Quarter")), ("year", _("Year"))],
        initial="month",
    ),
    "interval": forms.CharField(
        label=_("Every"), help_text=_("Such as “2 hours” or “1 hour 30 minutes”."), **_line("2 hours")
    ),
    "repeat": forms.IntegerField(
        label=_("Repeats"),
        help_text=_("After the first time. Blank is for ever."),
        required=False,
        widget=_digits(),
    ),
    "from_end": forms.BooleanField(label=_("Count from the end of each run"), required=False),
    "window_start": TimeField(label=_("From"), **_line("09:00")),
    "window_end": TimeField(label=_("To"), **_line("17:00")),
    "weekdays": _weekdays(initial=list(WEEKDAY_CODES)),
    "time_of_day": TimeField(label=_("Time"), **_line("09:00")),
    "starting": StartingField(
        label=_("Starting"),
        help_text=_("Blank is the next such day."),
        required=False,
        widget=forms.DateInput({"type": "date"}),
    ),
    "instant": forms.CharField(label=_("Date and time"), **_line("2027-12-24 18:00")),
    "expression": forms.CharField(
        label=_("Expression"),
        help_text=_("Second, minute, hour, day, month, weekday and perhaps year; or Unix's five fields."),
        max_length=10_000,
        # An input would join the lines of a pasted crontab, and a comment would swallow those after it.
        widget=lines("0 30 2 * * ?", 1, **{"class": "quartz-expression"}),
    ),
    "rule": forms.CharField(
        label=_("Rule"),
        help_text=_("As a calendar app writes it, with its DTSTART and EXDATE lines if it has any."),
        widget=lines("FREQ=YEARLY;BYMONTH=3;BYDAY=-1FR;BYHOUR=9;BYMINUTE=0;BYSECOND=0", 3),
    ),
    "tz": ZoneField(label=_("Time zone"), required=False, max_length=200, widget=ZoneSelect),
}
