from dataclasses import replace
from datetime import datetime, time
from itertools import islice, takewhile
from textwrap import indent
from zoneinfo import ZoneInfo

import pytest
from dateutil.rrule import rrulestr

from django_quartz.schedules import CalendarRules, InvalidSchedule, Recurrence, schedule_from_json
from django_quartz.schedules.past import past_fires

from .brute_force import CLOCK_CHANGES, CODES, DAY, Case, Nominal, first_occurrence, occurrences, seeds
from .helpers import BERLIN, at, fires_from, local, timeline, times
from .test_properties import assert_storable

NEW_YORK = "America/New_York"
FORTNIGHTLY = "FREQ=WEEKLY;INTERVAL=2;BYDAY=TU;BYHOUR=9;BYMINUTE=0;BYSECOND=0"


def days(text):
    """Takes "1997-09: 2 3-5; 1998-01: 7"."""
    for month, numbers in (part.split(": ") for part in text.split("; ")):
        for item in numbers.split():
            first, _, last = item.partition("-")
            yield from (f"{month}-{day:02} 09:00" for day in range(int(first), int(last or first) + 1))


# The rules and dates of RFC 5545, section 3.8.5.3. One that ends in "…" goes on.
RFC_EXAMPLES = [
    ("19970902", "DAILY;COUNT=10", "1997-09: 2-11"),
    (
        "19970902",
        "DAILY;UNTIL=19971224T000000Z",
        "1997-09: 2-30; 1997-10: 1-31; 1997-11: 1-30; 1997-12: 1-23",
    ),
    ("19970902", "DAILY;INTERVAL=2", "1997-09: 2 4 6 8 10 12 14 16 18 20 22 24 26 28 30; 1997-10: 2…"),
    ("19970902", "DAILY;INTERVAL=10;COUNT=5", "1997-09: 2 12 22; 1997-10: 2 12"),
    (
        "19980101",
        "YEARLY;UNTIL=20000131T140000Z;BYMONTH=1;BYDAY=SU,MO,TU,WE,TH,FR,SA",
        "1998-01: 1-31; 1999-01: 1-31; 2000-01: 1-31",
    ),
    ("19980101", "DAILY;UNTIL=20000131T140000Z;BYMONTH=1", "1998-01: 1-31; 1999-01: 1-31; 2000-01: 1-31"),
    ("19970902", "WEEKLY;COUNT=10", "1997-09: 2 9 16 23 30; 1997-10: 7 14 21 28; 1997-11: 4"),
    (
        "19970902",
        "WEEKLY;UNTIL=19971224T000000Z",
        "1997-09: 2 9 16 23 30; 1997-10: 7 14 21 28; 1997-11: 4 11 18 25; 1997-12: 2 9 16 23",
    ),
    ("19970902", "WEEKLY;INTERVAL=2;WKST=SU", "1997-09: 2 16 30; 1997-10: 14 28; 1997-11: 11 25…"),
    (
        "19970902",
        "WEEKLY;UNTIL=19971007T000000Z;WKST=SU;BYDAY=TU,TH",
        "1997-09: 2 4 9 11 16 18 23 25 30; 1997-10: 2",
    ),
    ("19970902", "WEEKLY;COUNT=10;WKST=SU;BYDAY=TU,TH", "1997-09: 2 4 9 11 16 18 23 25 30; 1997-10: 2"),
    (
        "19970901",
        "WEEKLY;INTERVAL=2;UNTIL=19971224T000000Z;WKST=SU;BYDAY=MO,WE,FR",
        "1997-09: 1 3 5 15 17 19 29; 1997-10: 1 3 13 15 17 27 29 31; 1997-11: 10 12 14 24 26 28; "
        "1997-12: 8 10 12 22",
    ),
    ("19970902", "WEEKLY;INTERVAL=2;COUNT=8;WKST=SU;BYDAY=TU,TH", "1997-09: 2 4 16 18 30; 1997-10: 2 14 16"),
    (
        "19970905",
        "MONTHLY;COUNT=10;BYDAY=1FR",
        "1997-09: 5; 1997-10: 3; 1997-11: 7; 1997-12: 5; 1998-01: 2; 1998-02: 6; 1998-03: 6; 1998-04: 3; "
        "1998-05: 1; 1998-06: 5",
    ),
    (
        "19970905",
        "MONTHLY;UNTIL=19971224T000000Z;BYDAY=1FR",
        "1997-09: 5; 1997-10: 3; 1997-11: 7; 1997-12: 5",
    ),
    (
        "19970907",
        "MONTHLY;INTERVAL=2;COUNT=10;BYDAY=1SU,-1SU",
        "1997-09: 7 28; 1997-11: 2 30; 1998-01: 4 25; 1998-03: 1 29; 1998-05: 3 31",
    ),
    (
        "19970922",
        "MONTHLY;COUNT=6;BYDAY=-2MO",
        "1997-09: 22; 1997-10: 20; 1997-11: 17; 1997-12: 22; 1998-01: 19; 1998-02: 16",
    ),
    (
        "19970928",
        "MONTHLY;BYMONTHDAY=-3",
        "1997-09: 28; 1997-10: 29; 1997-11: 28; 1997-12: 29; 1998-01: 29; 1998-02: 26…",
    ),
    (
        "19970902",
        "MONTHLY;COUNT=10;BYMONTHDAY=2,15",
        "1997-09: 2 15; 1997-10: 2 15; 1997-11: 2 15; 1997-12: 2 15; 1998-01: 2 15",
    ),
    (
        "19970930",
        "MONTHLY;COUNT=10;BYMONTHDAY=1,-1",
        "1997-09: 30; 1997-10: 1 31; 1997-11: 1 30; 1997-12: 1 31; 1998-01: 1 31; 1998-02: 1",
    ),
    (
        "19970910",
        "MONTHLY;INTERVAL=18;COUNT=10;BYMONTHDAY=10,11,12,13,14,15",
        "1997-09: 10-15; 1999-03: 10-13",
    ),
    ("19970902", "MONTHLY;INTERVAL=2;BYDAY=TU", "1997-09: 2 9 16 23 30; 1997-11: 4 11 18 25; 1998-01: 6…"),
    (
        "19970610",
        "YEARLY;COUNT=10;BYMONTH=6,7",
        "; ".join(f"{year}-{month}: 10" for year in range(1997, 2002) for month in ("06", "07")),
    ),
    (
        "19970310",
        "YEARLY;INTERVAL=2;COUNT=10;BYMONTH=1,2,3",
        "1997-03: 10; " + "; ".join(f"{year}-0{month}: 10" for year in (1999, 2001, 2003) for month in "123"),
    ),
    (
        "19970101",
        "YEARLY;INTERVAL=3;COUNT=10;BYYEARDAY=1,100,200",
        "1997-01: 1; 1997-04: 10; 1997-07: 19; 2000-01: 1; 2000-04: 9; 2000-07: 18; 2003-01: 1; 2003-04: 10; "
        "2003-07: 19; 2006-01: 1",
    ),
    ("19970519", "YEARLY;BYDAY=20MO", "1997-05: 19; 1998-05: 18; 1999-05: 17…"),
    ("19970512", "YEARLY;BYWEEKNO=20;BYDAY=MO", "1997-05: 12; 1998-05: 11; 1999-05: 17…"),
    ("19970313", "YEARLY;BYMONTH=3;BYDAY=TH", "1997-03: 13 20 27; 1998-03: 5 12 19 26; 1999-03: 4…"),
    (
        "19970605",
        "YEARLY;BYDAY=TH;BYMONTH=6,7,8",
        "1997-06: 5 12 19 26; 1997-07: 3 10 17 24 31; 1997-08: 7 14 21 28; 1998-06: 4…",
    ),
    (
        "19970902",
        "MONTHLY;BYDAY=FR;BYMONTHDAY=13\nEXDATE;TZID=America/New_York:19970902T090000",
        "1998-02: 13; 1998-03: 13; 1998-11: 13; 1999-08: 13; 2000-10: 13…",
    ),
    (
        "19970913",
        "MONTHLY;BYDAY=SA;BYMONTHDAY=7,8,9,10,11,12,13",
        "1997-09: 13; 1997-10: 11; 1997-11: 8; 1997-12: 13; 1998-01: 10; 1998-02: 7; 1998-03: 7…",
    ),
    (
        "19961105",
        "YEARLY;INTERVAL=4;BYMONTH=11;BYDAY=TU;BYMONTHDAY=2,3,4,5,6,7,8",
        "1996-11: 5; 2000-11: 7; 2004-11: 2…",
    ),
    ("19970904", "MONTHLY;COUNT=3;BYDAY=TU,WE,TH;BYSETPOS=3", "1997-09: 4; 1997-10: 7; 1997-11: 6"),
    (
        "19970929",
        "MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-2",
        "1997-09: 29; 1997-10: 30; 1997-11: 27; 1997-12: 30; 1998-01: 29; 1998-02: 26; 1998-03: 30…",
    ),
    ("19970805", "WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=MO", "1997-08: 5 10 19 24"),
    ("19970805", "WEEKLY;INTERVAL=2;COUNT=4;BYDAY=TU,SU;WKST=SU", "1997-08: 5 17 19 31"),
    ("20070115", "MONTHLY;BYMONTHDAY=15,30;COUNT=5", "2007-01: 15 30; 2007-02: 15; 2007-03: 15 30"),
]
OFFICE_DAY = [f"{hour:02}:{minute:02}" for hour in range(9, 17) for minute in (0, 20, 40)]
RFC_EXAMPLES_WITHIN_A_DAY = [
    # The RFC's UNTIL is 17:00 UTC, before its own third time. Its erratum 3883 has 21:00.
    ("HOURLY;INTERVAL=3;UNTIL=19970902T210000Z", ["09:00", "12:00", "15:00"]),
    ("MINUTELY;INTERVAL=15;COUNT=6", ["09:00", "09:15", "09:30", "09:45", "10:00", "10:15"]),
    ("MINUTELY;INTERVAL=90;COUNT=4", ["09:00", "10:30", "12:00", "13:30"]),
    ("DAILY;BYHOUR=9,10,11,12,13,14,15,16;BYMINUTE=0,20,40", OFFICE_DAY),
    ("MINUTELY;INTERVAL=20;BYHOUR=9,10,11,12,13,14,15,16", OFFICE_DAY),
]


def in_new_york(start, rule, **arguments):
    schedule = Recurrence(f"DTSTART;TZID={NEW_YORK}:{start}T090000\nRRULE:FREQ={rule}")
    return timeline(schedule, "1990-01-01", **arguments)


def test_the_examples_of_rfc_5545():
    for start, rule, dates in RFC_EXAMPLES:
        expected = list(days(dates.removesuffix("…")))
        count = len(expected) + (not dates.endswith("…"))
        assert local(in_new_york(start, rule), count, NEW_YORK) == expected, rule
    for rule, expected in RFC_EXAMPLES_WITHIN_A_DAY:
        line = in_new_york("19970902", rule, end_at=at("1997-09-03 08:00", NEW_YORK))
        assert local(line, 30, NEW_YORK) == [f"1997-09-02 {each}" for each in expected], rule


def some(rng, values, most):
    return ",".join(map(str, rng.sample(list(values), rng.randint(1, most))))


def random_rule(rng, frequency):
    """One on which dateutil ends soon, and agrees with the RFC."""
    is_long = frequency in ("MONTHLY", "YEARLY")
    intervals = {"SECONDLY": [900, 2700, 4200], "MINUTELY": [20, 35, 90, 1500], "HOURLY": [1, 2, 5, 25]}
    parts = {"FREQ": frequency, "INTERVAL": rng.choice(intervals.get(frequency, [1, 1, 2, 3]))}
    weekdays = {"BYDAY": some(rng, ["MO", "TU", "WE", "TH", "FR", "SA", "SU"], 6)}
    choices = [{}, weekdays]
    if is_long:
        choices += [
            {"BYDAY": some(rng, ["1MO", "-1SU", "2SU", "-1SA", "5FR", "-2TU"], 2)},
            {"BYMONTHDAY": some(rng, [1, 14, 28, 31, -1, -4], 3)},
            weekdays | {"BYMONTHDAY": "1,2,3,4,5,6,7,-1"},
        ]
    if frequency == "YEARLY":
        choices += [
            {"BYYEARDAY": some(rng, [1, 60, 87, 366, -1, -62], 3)},
            weekdays | {"BYWEEKNO": some(rng, [1, 12, 52, 53, -1], 2)},
            weekdays | {"BYMONTH": some(rng, [2, 3, 4, 10, 11], 3)},
        ]
    parts |= rng.choice(choices) | {"WKST": rng.choice(["MO", "SU", "TH"])}
    within_day = frequency in intervals
    if rng.random() < 0.6:
        parts["BYHOUR"] = some(rng, [0, 1, 2, 3, 9, 23], 3) if not within_day else "0,1,2,3,4,9,10,22,23"
    if rng.random() < 0.5 and frequency not in ("SECONDLY", "MINUTELY"):
        parts["BYMINUTE"] = some(rng, [0, 15, 30, 59], 2)
    if rng.random() < 0.2 and frequency != "SECONDLY":
        parts["BYSECOND"] = some(rng, [0, 30, 59], 2)
    if rng.random() < 0.3 and not (frequency == "WEEKLY" and "BYDAY" in parts):
        parts["BYSETPOS"] = f"{rng.choice([1, -1])},{some(rng, [2, 3, -2, 7], 2)}"
    return ";".join(f"{name}={value}" for name, value in parts.items())


class RuleCase(Case):
    """For `Case`'s calendars, with a rule's times by dateutil."""

    def __init__(self, rng):
        self._cron = self._window = self._every = self._rule
        super().__init__(rng)

    def _rule(self):
        frequency = self.rng.choice(["SECONDLY", "MINUTELY", "HOURLY", "DAILY", "WEEKLY"])
        rule = random_rule(self.rng, frequency)
        start = (
            datetime.combine(self.days[0], time(0, self.rng.choice([0, 5]))) - self.rng.randint(0, 9) * DAY
        )
        walls = list(takewhile(lambda wall: wall.date() <= self.days[-1], rrulestr(rule, dtstart=start)))
        if len({wall.hour for wall in walls if wall.date() == walls[len(walls) // 2].date()}) == 24:
            nominals = [Nominal(instant, wall) for wall in walls for instant in occurrences(wall, self.zone)]
        else:
            nominals = [Nominal(first_occurrence(wall, self.zone), wall) for wall in walls]
        return Recurrence(f"DTSTART:{start:%Y%m%dT%H%M%S}\nRRULE:{rule}", self.zone), nominals


@pytest.mark.parametrize("on_excluded", [None, "skip", "next", "previous"])
def test_frequent_rules_agree_with_dateutil_across_changes_of_the_clocks(on_excluded):
    for seed, rng in seeds(40):
        case = RuleCase(rng)
        calendar = on_excluded and case.calendar(times_of_day=on_excluded == "skip")
        rules = {"calendar": calendar, "on_excluded": on_excluded or "skip"}
        line, expected = timeline(case.schedule, case.start, end_at=case.end, **rules), case.fires(**rules)
        assert [fire.time for fire in fires_from(line, line.first())] == expected, (seed, line)
        now = case.instant()
        if overdue := [time for time in expected if time <= now]:
            missed = line.settle_misfire(line.first(), now, "skip").missed
            count = len(overdue) if missed.exact else min(missed.count, len(overdue))
            assert missed[:3] == (overdue[0], overdue[-1], count), (seed, line)


def test_long_rules_with_ends_and_exceptions_agree_with_dateutil():
    for seed, rng in seeds(150):
        name, day = rng.choice(CLOCK_CHANGES)
        zone, start = ZoneInfo(name), datetime.combine(day - rng.randint(0, 900) * DAY, time(2, 30))
        rule = random_rule(rng, rng.choice(["DAILY", "WEEKLY", "MONTHLY", "MONTHLY", "YEARLY", "YEARLY"]))
        walls = list(islice(rrulestr(rule, dtstart=start), 25))
        walls = [wall for wall in walls if wall.year < start.year + 90]
        if not walls:
            continue
        end = rng.choice([f"COUNT={len(walls)}", f"UNTIL={first_occurrence(walls[-1], zone):%Y%m%dT%H%M%SZ}"])
        excepted = rng.choice(walls)
        text = f"DTSTART:{start:%Y%m%dT%H%M%S}\nRRULE:{rule};{end}\nEXDATE:{excepted:%Y%m%dT%H%M%S}"
        line = timeline(Recurrence(text, zone), "2000-01-01")
        expected = sorted({first_occurrence(wall, zone) for wall in walls if wall != excepted})
        assert times(line, 30) == expected, (seed, line)
        if expected:
            assert line.settle_misfire(line.first(), expected[-1], "skip").missed.count == len(expected), seed
        assert schedule_from_json(line.schedule.to_json()) == line.schedule, seed
        assert line.schedule.describe(), seed


def test_where_dateutil_departs_from_the_rfc():
    def first_days(rule):
        return [day[5:10] for day in local(timeline(Recurrence(rule, "UTC"), "2027-01-06"), 3)]

    assert first_days("FREQ=MONTHLY;BYDAY=MO,2TU") == ["01-11", "01-12", "01-18"]
    # The Wednesday on which it starts isn't that week's first.
    assert first_days("FREQ=WEEKLY;BYDAY=MO,WE;BYSETPOS=1") == ["01-11", "01-18", "01-25"]


def test_without_a_start_it_counts_from_the_triggers():
    assert local(timeline(Recurrence(FORTNIGHTLY, NEW_YORK), at("2027-03-01 12:00")), 3, NEW_YORK) == [
        "2027-03-02 09:00",
        "2027-03-16 09:00",
        "2027-03-30 09:00",
    ]
    line = timeline(Recurrence("FREQ=DAILY;COUNT=2", "UTC"), at("2027-03-01 12:00:07.4"))
    assert times(line, 3) == [at("2027-03-01 12:00:08"), at("2027-03-02 12:00:08")]


@pytest.mark.parametrize(
    ("rule", "days"),
    [
        (FORTNIGHTLY, ["02-02", "02-16", "03-02"]),
        (f"{FORTNIGHTLY};COUNT=9", ["03-02"]),
        (f"DTSTART:20270216T000000\n{FORTNIGHTLY}", ["02-16", "03-02"]),
    ],
)
def test_a_backfill_reaches_before_the_triggers_start_but_not_the_rules(rule, days):
    fires = past_fires(timeline(Recurrence(rule, "UTC"), "2027-03-01"), at("2027-02-01"), at("2027-03-05"))
    assert [f"{fire.time:%m-%d}" for fire in fires] == days


@pytest.mark.parametrize(
    ("rule", "first"),
    [
        ("FREQ=SECONDLY;BYMONTH=2;BYMONTHDAY=30", None),
        ("FREQ=HOURLY;INTERVAL=2;BYHOUR=1", None),
        ("FREQ=DAILY;BYSETPOS=2", None),
        ("FREQ=WEEKLY;BYDAY=MO;BYSETPOS=2;COUNT=10000", None),
        ("FREQ=DAILY;INTERVAL=7;BYDAY=MO", None),
        ("DTSTART:19000101\nFREQ=DAILY;COUNT=10000", None),
        ("DTSTART:16040101T000003\nFREQ=SECONDLY;INTERVAL=7", "2027-01-01 00:00:04"),
        ("DTSTART:19000101\nFREQ=YEARLY;COUNT=10000", "2027-01-01"),
        ("FREQ=MINUTELY;BYMONTH=2;BYMONTHDAY=29;BYDAY=MO", "2044-02-29"),
        ("DTSTART:25000101\nFREQ=DAILY;UNTIL=99991231T235959Z", "2500-01-01"),
    ],
)
def test_rules_that_never_fire_or_began_long_ago_are_answered(rule, first):
    fire = timeline(Recurrence(rule, "UTC")).first()
    assert (fire and fire.time) == (first and at(first))


@pytest.mark.parametrize("zone", [BERLIN, "Pacific/Auckland"])
@pytest.mark.parametrize(
    "rule",
    [
        "FREQ=HOURLY;INTERVAL=7",
        "FREQ=MINUTELY;INTERVAL=154;BYDAY=MO,TU,WE,FR,SU",
        "FREQ=WEEKLY;BYDAY=MO,WE,FR;BYHOUR=3,10,22;BYSETPOS=1,2,6,-1",
        "FREQ=MONTHLY;BYDAY=MO,TU,SA;BYHOUR=3,10,22;BYSETPOS=1,4,7,11,-1",
    ],
)
def test_times_that_differ_by_weekday_are_found_in_a_narrow_calendar(rule, zone):
    line = timeline(Recurrence(rule, BERLIN), end_at=at("2027-06-01"))
    every_time, found = times(line, 2000), 0
    for day in CODES:
        closed = [code for code in CODES if code != day]
        calendar = CalendarRules(tz=zone, exclude_weekdays=closed, only_between="08:00-11:30")
        expected = list(filter(calendar.includes, every_time))
        assert times(replace(line, calendar=calendar), 2000) == expected, day
        found += len(expected)
    assert found


@pytest.mark.parametrize(
    ("start", "expected"),
    [("00:30", ["00:30", "00:50", "02:10"]), ("01:30", ["02:10", "02:30", "02:50"])],
    ids=["first pass", "second pass"],
)
def test_a_count_holds_when_the_clocks_go_back(start, expected):
    line = timeline(Recurrence("FREQ=MINUTELY;INTERVAL=20;COUNT=3", BERLIN), at(f"2027-10-31 {start}"))
    assert times(line, 9) == [at(f"2027-10-31 {each}") for each in expected]


def test_the_clock_change_is_noted():
    line = timeline(Recurrence("DTSTART:20270327T023000\nRRULE:FREQ=DAILY", BERLIN))
    fires = list(islice(fires_from(line, line.first()), 3))
    assert [line.shifted_by_clock_change(fire) for fire in fires] == [False, True, False]


CLEAN = "DTSTART:20270105T090000\nRRULE:FREQ=WEEKLY;INTERVAL=2;BYDAY=TU"
EVENT = """BEGIN:VCALENDAR
BEGIN:VTIMEZONE
TZID:America/New_York
BEGIN:DAYLIGHT
DTSTART:19700308T020000
RRULE:FREQ=YEARLY;BYMONTH=3;BYDAY=2SU
END:DAYLIGHT
END:VTIMEZONE
BEGIN:VEVENT
SUMMARY:Café report
DTSTART;TZID="America/New_York":20270105T090000
DTEND;TZID="America/New_York":20270105T100000
RRULE:FREQ=WEEKLY;INTER
 VAL=2;BYDAY=TU
END:VEVENT
END:VCALENDAR
"""


@pytest.mark.parametrize(
    "typed",
    [
        CLEAN.lower(),
        CLEAN.replace("\n", " "),
        CLEAN.replace("\n", ""),
        CLEAN.replace("\n", "\\n"),
        CLEAN.replace("\nRRULE:", " "),
        CLEAN.replace("\nRRULE:", "\r\n"),
        f'\ufeff"{CLEAN};"',
        "\n    " + CLEAN.replace("\n", "\n    ") + "\n",
        "RRULE: BYDAY = TU, TU; INTERVAL=02; WKST=MO; FREQ=WEEKLY\nDTSTART:2027-01-05T09:00",
        CLEAN.replace("090000", "140000Z"),
        EVENT,
        EVENT.replace("\n", "\r\n"),
        EVENT.replace("\n", "\r"),
        indent(EVENT, "    "),
    ],
)
def test_rules_as_people_type_and_paste_them(typed):
    assert Recurrence(typed, NEW_YORK).rule == CLEAN


def test_the_start_may_give_the_zone():
    assert Recurrence(EVENT) == Recurrence(CLEAN, NEW_YORK)
    assert Recurrence(EVENT.replace(";TZID=", "; VALUE=DATE-TIME; tzid = ")).tz == NEW_YORK
    assert Recurrence("DTSTART:20270105T140000Z\nRRULE:FREQ=DAILY").tz == "UTC"


@pytest.mark.parametrize(
    "exception",
    [
        "EXDATE:20270119T090000",
        "EXDATE:20270119T140000Z",
        "EXDATE;VALUE=DATE:20270119",
        "EXDATE:20270119,20270120",
        f"EXDATE;TZID={NEW_YORK}:20270119T090000",
        f"EXDATE;TZID={BERLIN}:20270119T150000",
    ],
)
def test_exceptions(exception):
    schedule = Recurrence(f"{CLEAN};COUNT=3\n{exception}", NEW_YORK)
    assert local(timeline(schedule), 3, NEW_YORK) == ["2027-01-05 09:00", "2027-02-02 09:00"]
    assert schedule_from_json(schedule.to_json()) == eval(repr(schedule)) == schedule


def test_an_end_without_a_time_includes_that_day():
    assert len(times(timeline(Recurrence(f"{CLEAN};UNTIL=20270119", NEW_YORK)), 5)) == 2


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (FORTNIGHTLY, "Every 2 weeks on Tuesday at 09:00"),
        (CLEAN, "Every 2 weeks on Tuesday at 09:00, from 5 January 2027"),
        ("FREQ=DAILY;BYHOUR=9", "Every day at 09:00 plus the minutes and seconds of its start"),
        (
            "FREQ=DAILY;BYMINUTE=30;COUNT=4",
            "Every day at minute 30 of the hour in which it starts, 4 times in all",
        ),
        ("FREQ=MONTHLY;BYDAY=-1FR;UNTIL=20271231", "Every month on the last Friday, until 31 December 2027"),
        ("FREQ=MONTHLY;BYMONTHDAY=1,15,-1", "Every month on the 1st, 15th and last day"),
        ("FREQ=MONTHLY;BYDAY=FR;BYMONTHDAY=13", "Every month on the 13th if that is Friday"),
        (
            "FREQ=MONTHLY;BYDAY=MO,TU,WE,TH,FR;BYSETPOS=-2",
            "Every month on Monday to Friday, but only the 2nd-to-last of these in the month",
        ),
        ("FREQ=YEARLY;BYMONTH=11;BYDAY=4TH", "Every year on the 4th Thursday in November"),
        (
            "FREQ=MONTHLY;BYMONTHDAY=30,-1;BYSETPOS=1;BYHOUR=9;BYMINUTE=0;BYSECOND=0",
            "Every month on the 30th, or the last day of a shorter month, at 09:00",
        ),
        ("FREQ=YEARLY;BYMONTHDAY=25", "Every year on the 25th of every month"),
        ("FREQ=YEARLY;BYDAY=20MO", "Every year on the 20th Monday of the year"),
        ("FREQ=YEARLY;BYWEEKNO=20;BYDAY=MO", "Every year on Monday in the 20th week of the year"),
        (
            "DTSTART:20270105T093000\nFREQ=YEARLY\nEXDATE:20280105",
            "Every year on the 5th in January at 09:30, from 5 January 2027, with 1 exception",
        ),
        (
            "DTSTART:20270105T090000\nFREQ=MINUTELY;INTERVAL=20;BYHOUR=9,10,11",
            "Every 20 minutes in the hours starting 09:00 to 11:00, from 5 January 2027 at 09:00",
        ),
        ("FREQ=HOURLY;INTERVAL=3;BYMINUTE=15;BYSECOND=0", "Every 3 hours at minute 15"),
    ],
)
def test_words(rule, words):
    assert Recurrence(rule, "UTC").describe() == f"{words} (UTC)"


@pytest.mark.parametrize(
    ("rule", "words"),
    [
        (None, "must be text"),
        ("", "Give one rule"),
        ("every Tuesday", "is not part of an iCalendar rule"),
        ("BYDAY=TU", "needs FREQ="),
        ("FREQ=WEEKY", "not 'WEEKY'"),
        ("FREQ=DAILY;INTERVAL=0", "INTERVAL takes 1 to"),
        ("FREQ=DAILY;COUNT=10001", "COUNT takes 1 to 10,000"),
        ("FREQ=DAILY;COUNT=2;UNTIL=20270101", "Remove one"),
        ("FREQ=DAILY;UNTIL=tomorrow", "UNTIL takes a date"),
        ("FREQ=DAILY;BYHOUR=24", "BYHOUR takes 0 to 23"),
        ("FREQ=DAILY;BYMONTHDAY=0", "from the end"),
        ("FREQ=DAILY;BYHOUR=9;BYHOUR=10", "given twice"),
        ("FREQ=DAILY;BYEASTER=0", "no part 'BYEASTER'"),
        ("FREQ=WEEKLY;BYDAY=TUE", "not 'TUE'"),
        ("FREQ=WEEKLY;BYDAY=2TU", "use INTERVAL"),
        ("FREQ=MONTHLY;BYDAY=6TU", "at most five"),
        ("FREQ=SECONDLY;INTERVAL=86399", "more than a year to repeat"),
        ("FREQ=YEARLY;BYSETPOS=" + ",".join(map(str, range(1, 33))), "at most 31"),
        ("DTSTART:18991231\nFREQ=DAILY;COUNT=2", "before 1900"),
        ("DTSTART:00010101T000000Z\nFREQ=DAILY", "from 1600"),
        ("DTSTART;TZID=Eastern Standard Time:20270105T090000\nFREQ=DAILY", "America/New_York"),
        ("DTSTART;TZ=Asia/Tokyo:20270105T090000\nFREQ=DAILY", "as in TZID="),
        ("DTSTART;TZID=:20270105T090000\nFREQ=DAILY", "as in TZID="),
        ("RRULE:FREQ=DAILY\nRRULE:FREQ=WEEKLY", "Give one rule"),
        ("RRULE:FREQ=DAILY\nRDATE:20270105", "Remove 'RDATE:20270105'"),
        (EVENT * 2, "Give one rule"),
        ("FREQ=DAILY;BYHOUR=" + "1," * 5000, "10,000 characters"),
    ],
    ids=lambda value: str(value)[:40],
)
def test_refusals(rule, words):
    with pytest.raises(InvalidSchedule, match=words) as refusal:
        Recurrence(rule)
    assert refusal.value.field == "rule"


def test_two_zones_are_refused():
    with pytest.raises(InvalidSchedule, match="Make them the same") as refusal:
        Recurrence(EVENT, BERLIN)
    assert refusal.value.field == "tz"


def test_any_text_is_a_rule_or_is_refused():
    pieces = [
        *'0159-+,;:=TZ" \n\x00\ud800\u0663',
        "53",
        "366",
        "SU",
        "99991231",
        "00010101",
        "EXDATE:",
        "TZID=",
    ]
    whole = f"DTSTART;TZID=UTC:20270105T090000\nRRULE:{FORTNIGHTLY};UNTIL=20280105T090000Z\nEXDATE:20270119"
    read = 0
    for seed, rng in seeds(1500):
        place = rng.randrange(len(whole))
        text = whole[:place] + rng.choice(pieces) + whole[place + rng.choice([0, 1, 8]) :]
        try:
            schedule = Recurrence(text)
        except InvalidSchedule as error:
            assert_storable(error)
            continue
        read += 1
        assert schedule_from_json(schedule.to_json()) == schedule, seed
        assert schedule.describe(), seed
        timeline(schedule, calendar=CalendarRules(exclude_weekdays="SUN")).first()
    assert read > 50
