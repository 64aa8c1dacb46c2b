"""Round start times. Each function returns an instant strictly later than `after`, which defaults to now."""

from datetime import UTC, datetime, timedelta

from django.utils import timezone

from django_quartz.clock import virtual_now

__all__ = ["even_hour", "even_minute", "even_second", "next_given_minute", "next_given_second"]


def next_given_second(multiple: int, after: datetime | None = None) -> datetime:
    """The next second that is a multiple of `multiple`, or else the next minute. 0 means the next minute."""
    return _next_multiple(_step(multiple), 60, after)


def next_given_minute(multiple: int, after: datetime | None = None) -> datetime:
    """The next minute that is a multiple of `multiple`, or else the next hour. 0 means the next hour."""
    return _next_multiple(_step(multiple) * 60, 3600, after)


def even_second(after: datetime | None = None) -> datetime:
    return next_given_second(1, after)


def even_minute(after: datetime | None = None) -> datetime:
    return next_given_minute(1, after)


def even_hour(after: datetime | None = None) -> datetime:
    return next_given_minute(0, after)


def _step(multiple: int) -> int:
    if not isinstance(multiple, int) or not 0 <= multiple <= 59:
        raise ValueError(f"The multiple must be a whole number from 0 to 59, not {multiple!r}.")
    return multiple or 60


def _next_multiple(step: int, cycle: int, after: datetime | None) -> datetime:
    if after is None:
        after = timezone.localtime(virtual_now(), timezone.get_default_timezone())
    elif timezone.is_naive(after):
        raise ValueError(f"after={after} has no time zone. Pass an aware datetime, such as timezone.now().")
    elapsed = (after.minute * 60 + after.second) % cycle
    wait = min((elapsed // step + 1) * step, cycle) - elapsed
    # Added in UTC, so that a change of the clocks can't make the result earlier.
    return (after.replace(microsecond=0).astimezone(UTC) + timedelta(seconds=wait)).astimezone(after.tzinfo)
