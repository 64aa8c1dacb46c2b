"""Times as people read and type them, in a schedule's zone."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo

from django import forms
from django.core.exceptions import ValidationError
from django.utils import timezone
from django.utils.dateparse import parse_date
from django.utils.formats import date_format
from django.utils.translation import gettext as _

from django_quartz.schedules import InvalidSchedule
from django_quartz.schedules.calendars.written_dates import find_mentions, read_day
from django_quartz.schedules.inputs import read_time, tidy
from django_quartz.validation import check_instant, invalid

_DAY_AND_TIME = re.compile(r"(.+?),? (?:at )?([0-9]{1,2}(?::[0-9]{2}){0,2}(?: ?[AP]M)?)", re.IGNORECASE)


def show_instant(instant: datetime, zone: tzinfo) -> str:
    local = instant.astimezone(zone)
    return f"{date_format(local, 'D')} {local:%Y-%m-%d %H:%M:%S %Z}"


def write_time(value: time) -> str:
    return value.isoformat("seconds" if value.second else "minutes")


def write_instant(instant: datetime | None, zone: tzinfo) -> str:
    if instant is None:
        return ""
    local = instant.astimezone(zone)
    is_ambiguous = local.replace(fold=0).utcoffset() != local.replace(fold=1).utcoffset()
    return (local if is_ambiguous else local.replace(tzinfo=None)).isoformat(" ", "seconds")


def write_end(instant: datetime | None, zone: tzinfo) -> str:
    if instant and instant == _end_of(day := instant.astimezone(zone).date(), zone):
        return day.isoformat()
    return write_instant(instant, zone)


def read_instant(name: str, text: str, zone: tzinfo) -> datetime:
    text = _in_iso_form(name, text)
    if day := _bare_date(name, text):
        return _start_of(day, zone)
    field = forms.DateTimeField(
        error_messages={"invalid": _("Write a date and a time, such as 2027-12-24 18:00.")}
    )
    try:
        with timezone.override(zone):
            instant: datetime = field.clean(text)
    except ValidationError as error:
        if error.code != "ambiguous_timezone":
            raise invalid(name, error.messages[0]) from error
        advice = _("The clocks skip or repeat this time. Choose another, or add its offset, such as +01:00.")
        raise invalid(name, advice) from error
    check_instant(name, instant)
    return instant


def read_end(name: str, text: str, zone: tzinfo) -> datetime:
    """A date without a time includes that day."""
    day = _bare_date(name, _in_iso_form(name, text))
    return _end_of(day, zone) if day else read_instant(name, text, zone)


def _in_iso_form(name: str, text: str) -> str:
    """Reads the date as a calendar does, since a site's language doesn't say how a visitor orders it."""
    text = " ".join(tidy(text).split())
    mentions = find_mentions(text)
    if any(len(mention.spans) > 1 for mention in mentions):
        raise invalid(name, _("The day or the month could be first. Write year-month-day, as in 2027-12-24."))
    if (parts := _DAY_AND_TIME.fullmatch(text)) and (day := read_day(parts[1])):
        try:
            return f"{day} {read_time(parts[2], name)}"
        except InvalidSchedule as error:
            raise invalid(name, error.reason) from error
    day = read_day(text)
    return str(day) if day and not mentions[0].has_time else text


def _bare_date(name: str, text: str) -> date | None:
    try:
        day = parse_date(text) or forms.DateField().clean(text)
    except (ValueError, ValidationError):
        return None
    check_instant(name, datetime.combine(day, time.min, UTC))
    return day


def _start_of(day: date, zone: tzinfo) -> datetime:
    return datetime.combine(day, time.min, zone).astimezone(UTC)


def _end_of(day: date, zone: tzinfo) -> datetime:
    return _start_of(day + timedelta(days=1), zone) - timedelta.resolution
