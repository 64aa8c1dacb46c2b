"""The names of time zones."""

from datetime import UTC, datetime
from difflib import get_close_matches
from zoneinfo import ZoneInfo, available_timezones

from django.conf import settings

from .invalid import InvalidSchedule, shown


def read_zone_name(tz: object) -> str | None:
    """The IANA name for a `tz` argument; None stands for `TIME_ZONE`."""
    if tz is UTC:
        return "UTC"
    name = tz.key if isinstance(tz, ZoneInfo) and tz.key else tz
    if name is None:
        return None
    if not isinstance(name, str):
        raise InvalidSchedule(
            f"tz must be a name such as 'Europe/Berlin', or a ZoneInfo, not {shown(tz)}.", "tz"
        )
    name = name.strip()
    if not name:
        return None
    if _is_zone(name):
        return name
    known = {zone.lower(): zone for zone in available_timezones() - {"localtime"}}
    close = get_close_matches(name[:80].lower(), known, n=1)
    fix = f"Did you mean '{known[close[0]]}'?" if close else "Use an IANA name such as 'Europe/Berlin'."
    raise InvalidSchedule(f"tz: there is no time zone {shown(name)}. {fix}", "tz")


def zone_name_of(instant: datetime) -> str | None:
    """None for a bare offset, and for the UTC of `timezone.now()`, which nobody chose."""
    name = instant.tzinfo.key if isinstance(instant.tzinfo, ZoneInfo) else None
    return name if name and _is_zone(name) else None


def _is_zone(name: str) -> bool:
    # "localtime" would be another zone on each node.
    if name == "localtime" or len(name) > 64 or name.count("/") > 2 or "." in name:
        return False
    try:
        ZoneInfo(name)
    except (KeyError, ValueError, OSError, TypeError):
        return False
    return True


def resolve_zone_name(name: str | None) -> str:
    return name or settings.TIME_ZONE or "UTC"
