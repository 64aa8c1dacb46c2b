"""A rule in plain English."""

from collections.abc import Iterator, Sequence
from datetime import datetime, time
from zoneinfo import ZoneInfo

from ..cron.english import describe_hours, describe_times
from ..inputs import second_of
from ..search.times import FieldTimes
from ..wording import (
    MONTHS,
    WEEKDAYS,
    clock_time,
    counted,
    day_in_words,
    every,
    listed,
    ordinal,
    place_in_words,
    ranges,
    weekday_names,
)
from .rule import Rule


def describe_rule(rule: Rule, zone: ZoneInfo) -> str:
    whole = rule.starting(rule.start) if rule.start else rule
    # Steps within a day take their minute and second from the start, which is said with it.
    times = _times_of_day(whole) if rule.is_longer_than("hour") else _times_of_steps(rule)
    when = " ".join(filter(None, [every(rule.interval, rule.unit), *_days(whole), times]))
    return ", ".join([when.removesuffix(","), *_limits(rule, zone)])


def _days(rule: Rule) -> Iterator[str]:
    dates = []
    if _falls_back_to_last_day(rule):
        dates.append(f"the {ordinal(max(rule.monthdays))}, or the last day of a shorter month,")
    elif rule.monthdays:
        which = "every" if rule.unit == "year" else "the"
        of_month = "" if rule.unit == "month" or rule.months else f" of {which} month"
        from_end = " day" if rule.monthdays[0] < 0 else ""
        dates.append(f"the {_places(rule.monthdays)}{from_end}{of_month}")
    if rule.yeardays:
        dates.append(f"the {_places(rule.yeardays)} day of the year")
    if rule.weekdays:
        dates.append(_weekdays(rule))
    if dates:
        yield "on " + " if that is ".join(dates)
    if rule.weeks:
        yield f"in the {_places(rule.weeks)} week of the year"
    if rule.months:
        yield f"in {listed(ranges(rule.months, lambda month: MONTHS[month - 1]))}"


def _falls_back_to_last_day(rule: Rule) -> bool:
    """As in BYMONTHDAY=30,-1;BYSETPOS=1, which is how a rule keeps February."""
    has_other_days = rule.months or rule.weeks or rule.yeardays or rule.weekdays
    has_one_time = max(map(len, (rule.hours, rule.minutes, rule.seconds))) <= 1
    picks_one = rule.unit == "month" and rule.positions == (1,) and has_one_time and not has_other_days
    return picks_one and rule.monthdays in ((-1, 29), (-1, 30), (-1, 31))


def _weekdays(rule: Rule) -> str:
    plain = [day for day, nth in rule.weekdays if not nth]
    of_year = " of the year" if rule.counts_weekdays_in_year else ""
    names = [f"the {place_in_words(nth)} {WEEKDAYS[day]}{of_year}" for day, nth in rule.weekdays if nth]
    return listed([weekday_names(plain), *names] if plain else names)


def _places(numbers: Sequence[int]) -> str:
    from_end = [place_in_words(number) for number in numbers if number < 0]
    return listed([*ranges((number for number in numbers if number > 0), ordinal), *from_end])


def _times_of_day(rule: Rule) -> str:
    """What the rule doesn't name comes from the trigger's start."""
    if not rule.hours:
        within_hour = _times_of_steps(rule)
        return within_hour and f"{within_hour} of the hour in which it starts"
    times = describe_times(FieldTimes(rule.hours, rule.minutes or (0,), rule.seconds or (0,)))
    lacking = [name for name in ("minutes", "seconds") if not getattr(rule, name)]
    return f"{times} plus the {listed(lacking)} of its start" if lacking else times


def _times_of_steps(rule: Rule) -> str:
    numbers = {
        "second": () if rule.seconds == (0,) and rule.minutes else rule.seconds,
        "minute": rule.minutes,
    }
    named = [
        f"{unit}{'s' if len(values) > 1 else ''} {listed(ranges(values))}"
        for unit, values in numbers.items()
        if values
    ]
    at = f"at {' of '.join(named)}" if named else ""
    return f"{at} in {describe_hours(rule.hours)}".strip() if rule.hours else at


def _limits(rule: Rule, zone: ZoneInfo) -> Iterator[str]:
    if rule.positions and not _falls_back_to_last_day(rule):
        yield f"but only the {_places(rule.positions)} of these in the {rule.unit}"
    if rule.start:
        yield f"from {day_in_words(rule.start) if rule.is_longer_than('hour') else _moment(rule.start)}"
    if rule.count:
        yield f"{counted(rule.count, 'time')} in all"
    if rule.until:
        until = rule.until.astimezone(zone) if rule.until.tzinfo else rule.until
        yield f"until {day_in_words(until) if until.time() == time(23, 59, 59) else _moment(until)}"
    if exceptions := len(rule.excepted_days) + len(rule.excepted_times):
        yield f"with {counted(exceptions, 'exception')}"


def _moment(moment: datetime) -> str:
    return f"{day_in_words(moment)} at {clock_time(second_of(moment.time()))}"
