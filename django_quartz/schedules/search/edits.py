"""A calendar edit, as arithmetic on sets of nominal times."""

from dataclasses import replace

from .business_days import BusinessDays
from .carry import MAX_RANGES, NOTHING, Carry
from .fires import Fires
from .instants import NEVER
from .spans import Spans
from .track import Track


def carry_over(old: Track, new: Track, *, open_from: int, now: int, spent: Spans) -> Carry:
    """What `new` must remember so that each nominal time fires once.

    The fires of `old` before `open_from` have been dealt with; those from then until `now` are overdue.
    The nominal times in `spent` are known to have fired, whatever `old` says.
    """
    before_old, before_new = old.placement.landing_before, new.placement.landing_before
    future = ~Spans.before(now)
    still_owed = _still_owed(old, open_from)
    # A time to come that was moved to before the start has not fired, and an edit may bring it back.
    too_early = (before_old(old.start) & future) - old.carry.owed
    still_too_early = before_new(new.start) & future

    passed = (before_old(open_from) | old.carry.owed | _dropped(old, open_from, now)) - still_owed - too_early
    done = old.carry.done | passed | spent
    overdue = before_old(now + 1) - still_owed - too_early
    gone_by = before_new(open_from)
    owed = (gone_by | (before_new(now + 1) - overdue)) - done - (too_early & still_too_early)
    at = max(now, open_from)
    if not new.start <= at <= new.end:
        owed = Spans()

    # What lands in the past under the new rules too needs no remembering.
    return Carry(_occupied(new, done - (gone_by - still_too_early), now), _occupied(new, owed, now), at)


def _still_owed(track: Track, open_from: int) -> Spans:
    """The nominal times behind a catch-up fire that has not run yet."""
    _, owed, at = track.carry
    if not owed or at < open_from:
        return Spans()
    only_those = replace(track, carry=NOTHING._replace(done=~owed))
    return owed - _dropped(only_those, owed.first(track.start), at)


def _dropped(track: Track, start: int, end: int) -> Spans:
    """The nominal times that the calendar dropped, in place of fires from `start` until `end`."""
    placement = track.placement
    gaps: list[tuple[int, int]] = []
    cursor = start
    while cursor < end and len(gaps) < MAX_RANGES // 2:
        if (cursor := placement.dropping(cursor)) >= end:
            break
        following = min(placement.first(cursor, end)[0], end)
        if cursor < following:
            gaps.append((cursor, following))
        cursor = following + (cursor == following)
    if cursor < end:
        # Too many to remember: the new calendar decides the rest, but for those after the latest fire.
        gaps.append((Fires([track]).last(start, end - 1) + 1, end))
    dropped = Spans()
    for low, high in gaps:
        dropped |= placement.landing_before(high) - placement.landing_before(low)
    return dropped


def _occupied(track: Track, spans: Spans, now: int) -> Spans:
    """`spans` without the ranges at either end that hold no nominal time."""
    series, ranges = track.series, list(spans & track.nominals)
    # Another calendar may put a business day anywhere in what is left of its period.
    unsure_from = now if isinstance(series, BusinessDays) else NEVER
    held = [index for index, (start, end) in enumerate(ranges) if min(series.first(start), unsure_from) < end]
    return Spans(ranges[held[0] : held[-1] + 1] if held else ())
