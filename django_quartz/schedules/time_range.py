"""A range of times, from two texts as people type them or copy them from the pages."""

import re
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from typing import NamedTuple
from zoneinfo import ZoneInfo

from django.core.exceptions import ValidationError
from django.utils import timezone
from django.utils.translation import gettext as _

from django_quartz.schedules.calendars.written_dates import read_day
from django_quartz.schedules.inputs import find_name, read_time, tidy
from django_quartz.schedules.wording import WEEKDAYS
from django_quartz.schedules.zones import read_zone_name

_TICK, _DAY = timedelta(microseconds=1), timedelta(days=1)
_HALF_A_YEAR = 183 * _DAY
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}
_LENGTH = r"([0-9]{1,6}|an?\b) ?(s|secs?|seconds?|m|mins?|minutes?|h|hrs?|hours?|d|days?|w|weeks?) ?"
_AGO = re.compile(rf"(?:last |-)?(?:{_LENGTH})+(?:ago)?", re.IGNORECASE)
_CLOCK = re.compile(
    r"(?:(?P<day>.*?)(?:,? at |,? |(?<=[0-9])T))??"
    r"(?P<hour>[0-9]{1,2})(?=:| ?[ap]\.?m\b)(?P<rest>(?::[0-9]{2}){0,2})(?:[.,][0-9]+)?"
    r"(?: ?(?P<half>[ap])\.?m\b\.?)? ?(?P<after>.*)",
    re.IGNORECASE,
)
_OFFSET = re.compile(r"Z|(?:UTC|GMT)?(?:([+-][0-9]{1,2})(?::?([0-9]{2}))?)?", re.IGNORECASE)


class TimeRange(NamedTuple):
    """Both ends belong to it. None leaves an end open."""

    first: datetime | None
    last: datetime | None


def read_range(start: str, end: str, now: datetime) -> TimeRange:
    """In the current zone. It includes all of the day, the minute or the second that `end` names."""
    first = _read(start, now).first
    last = _read(end, now, not_before=first).last
    if first and last and first > last:
        first = _read(start, now, not_after=last).first
    if first and last and first > last:
        raise ValidationError(_("The range ends before it begins. Swap the two times."))
    return TimeRange(first, last)


def read_past_range(start: str, end: str, now: datetime) -> tuple[datetime, datetime]:
    """As read_range(), but it needs both ends. One that is still going on, such as today, ends now."""
    first, last = read_range(start, end, now)
    if first is None or last is None:
        raise ValidationError(_("Give both ends of the range."))
    end_begins = _read(end, now, not_before=first).first
    return first, now if end_begins and end_begins <= now <= last else last


def _read(
    typed: str, now: datetime, not_before: datetime | None = None, not_after: datetime | None = None
) -> TimeRange:
    """The stretch that a text names. What it leaves unsaid is chosen to suit the limits, or else now."""
    text = " ".join(tidy(typed[:100]).split())
    if not text:
        return TimeRange(None, None)
    try:
        if text.lower() == "now" or _AGO.fullmatch(text):
            instant = now - _length(text)
            return TimeRange(instant, instant)
        today = timezone.localdate(now)
        limits = [limit and timezone.localdate(limit) for limit in (not_before, not_after)]
        clock = _CLOCK.fullmatch(text)
        if not clock:
            day = _read_day(text, today, *limits)
            return TimeRange(_instants(day, time())[0], _instants(day + _DAY, time())[0] - _TICK)
        day_text, zone = clock["day"], clock["after"]
        if not day_text and zone and not _is_zone(zone):  # As in "9:00 yesterday".
            day_text, zone = zone.removeprefix("on "), ""
        if day_text:
            return _stretch(_read_day(day_text, today, *limits), clock, zone)
        near = not_before or not_after or now
        days = [timezone.localdate(near) + n * _DAY for n in range(-2, 3)]
        stretches = [_stretch(day, clock, zone) for day in days]
        if not_before:
            return next(each for each in stretches if each.last and each.last >= near)
        return next(each for each in reversed(stretches) if each.first and each.first <= near)
    except (ValueError, OverflowError) as error:
        message = _("“%(text)s” can't be read as a time. Write 2027-12-24 18:00, yesterday 9:00 or 2 h ago.")
        raise ValidationError(message % {"text": text}) from error


def _length(text: str) -> timedelta:
    length = timedelta()
    for amount, unit in re.findall(_LENGTH, text.lower().removeprefix("last ")):
        length += timedelta(**{_UNITS[unit[0]]: int(amount) if amount.isdigit() else 1})
    return length


def _read_day(text: str, today: date, not_before: date | None, not_after: date | None) -> date:
    """A weekday, or a day without a year, is the latest such day, unless the other end rules that out.

    A range crosses New Year for at most half a year. A longer one is more likely in the wrong order.
    """
    if text.lower() in ("today", "yesterday"):
        return today if text.lower() == "today" else today - _DAY
    day = _latest_day(text, today)
    if not_before and day < not_before:
        if find_name(text, WEEKDAYS) is not None:
            return _latest_day(text, not_before + 6 * _DAY)
        return _latest_day(text, max(not_before + _HALF_A_YEAR, date(not_before.year, 12, 31)))
    if not_after and day > not_after:
        earlier = _latest_day(text, not_after)
        if earlier.year == not_after.year or not_after - earlier <= _HALF_A_YEAR:
            return earlier
    return day


def _latest_day(text: str, limit: date) -> date:
    if (weekday := find_name(text, WEEKDAYS)) is not None:
        return limit - (limit.weekday() - weekday) % 7 * _DAY
    if match := re.fullmatch(r"([0-9]{1,2})[/-]([0-9]{1,2})[/-](?:[0-9]{2}){1,2}", text):
        numbers = {int(number) for number in match.groups()}
        if len(numbers) == 2 and max(numbers) <= 12:
            message = _("In “%(text)s” either number could be the month. Write year-month-day.")
            raise ValidationError(message % {"text": text})
    gap = "" if re.fullmatch(r"[0-9.]+\.", text) else " "  # "24.12." takes its year directly.
    for year in ("", limit.year, limit.year - 1):
        day = read_day(f"{text}{gap}{year}".rstrip())
        if day and (not year or day <= limit):
            return day
    raise ValueError(text)


def _stretch(day: date, clock: re.Match[str], zone: str) -> TimeRange:
    half = f"{clock['half']}m" if clock["half"] else ""
    at = read_time(f"{clock['hour']}{clock['rest'] or ':00'}{half}", "time")
    unit = timedelta(seconds=1 if clock["rest"].count(":") == 2 else 60)
    earliest, latest = _instants(day, at, _read_zone(zone, day) if zone else None)
    return TimeRange(earliest, latest + unit - _TICK)


def _instants(day: date, at: time, zone: tzinfo | None = None) -> list[datetime]:
    """The earlier and the later reading. They differ where the clocks change, and a range takes in both."""
    local = datetime.combine(day, at, zone or timezone.get_current_timezone())
    return sorted(local.replace(fold=fold).astimezone(UTC) for fold in (0, 1))


def _is_zone(text: str) -> bool:
    return bool(_OFFSET.fullmatch(text) or re.fullmatch(r"[A-Z]{2,4}T|[A-Za-z_]+/[A-Za-z_/-]+", text))


def _read_zone(text: str, day: date) -> tzinfo:
    if offset := _OFFSET.fullmatch(text):
        hours = offset[1] or "+0"
        minutes = abs(int(hours)) * 60 + int(offset[2] or 0)
        return timezone.get_fixed_timezone(-minutes if hours.startswith("-") else minutes)
    # An abbreviation means different things in different places, so only this zone's own are taken.
    for month in (day.month, 1, 7):
        season = datetime(day.year, month, 1, tzinfo=timezone.get_current_timezone())
        if season.tzname() == text.upper():
            return timezone.get_fixed_timezone(season.utcoffset() or 0)
    if "/" in text:
        return ZoneInfo(read_zone_name(text) or "UTC")
    message = _(
        "“%(text)s” isn't a zone that is known here. Leave it out, or write an offset such as -05:00."
    )
    raise ValidationError(message % {"text": text})
