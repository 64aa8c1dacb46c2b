import re

import pytest

from django_quartz.schedules import CalendarRules, Cron, InvalidSchedule
from tests.conformance import load

from .helpers import BERLIN, at, local, timeline, times


@pytest.mark.parametrize(
    "typed",
    [
        "0 5 9 ? * mon,wed,fri",
        "  0\t5   9 ? *\tMON, WED, FRI\n",
        "0\u00a05\u00a09\u00a0?\u00a0*\u00a0MON , WED , FRI",
        "00 05 09 ? * Monday,Wednesday,Friday",
        '"0 5 9 ? * MON,WED,FRI"',
        "\ufeff\u201c0 5 9 ? * MON,WED,FRI\u201d",
        "`0 5 9 * * MON,WED,FRI`",
    ],
)
def test_typed_and_pasted_forms_equal_the_clean_one(typed):
    clean = Cron("0 5 9 ? * MON,WED,FRI")
    assert Cron(typed) == clean
    assert hash(Cron(typed)) == hash(clean)


def test_a_typographic_dash_makes_a_range():
    assert Cron("0 0 9 ? * MON\u2013FRI").expression == "0 0 9 ? * MON-FRI"


@pytest.mark.parametrize(
    ("expression", "message"),
    [
        ("L 30 * * * ?", "second field"),
        ("0 0 25 * * ?", "hour field .* 0 to 23"),
        ("0 0/90 * * * ?", "minute field .* use Every"),
        ("0 0 12 * ?", "A field is missing"),
        ("0 0 12 * * 1", r"'0 0 12 \? \* SUN' for Quartz's .* '0 0 12 \? \* MON' for Spring's"),
        ("0 0 12 * * 2-6", "MON-FRI.*TUE-SAT"),
        ("0 0 12 * * 0", r"Write '0 0 12 \? \* SUN' for Spring's"),
        ("0 0 12 * * ? 2200", "year field"),
        ("0 0 12 1-5C * ?", "C follows a single day"),
        ("@reboot", "@daily"),
        ("R * * * *", "minute field"),
        ("0 0 * * 8", "day-of-week field"),
        ("0 0 5C * *", "day-of-month field"),
        ("0," * 500 + "0 * * * *", "at most 1,000"),
        (None, "is text"),
    ],
)
def test_refusals_name_the_field_and_the_fix(expression, message):
    with pytest.raises(InvalidSchedule, match=message) as refusal:
        Cron(expression)
    assert refusal.value.field == "expression"


@pytest.mark.parametrize(
    ("unix", "quartz"),
    [
        ("30 7 * * 4", "0 30 7 ? * THU"),
        ("0 0 * * 0", "0 0 0 ? * 1"),
        ("0 0 * * 7", "0 0 0 ? * 1"),
        ("0 0 * * 5-7", "0 0 0 ? * FRI-SUN"),
        ("0 0 * * 0-7", "0 0 0 * * ?"),
        ("0 0 * * 7-0", "0 0 0 ? * SUN"),
        ("5-5 22-2/2 * * fri-mon", "0 5 22,0,2 ? * FRI-MON"),
        ("*/60 * * * *", "0 0 * * * ?"),
        ("0 0 15W,L feb *", "0 0 0 15W,L 2 ?"),
        ("0 0 * * 5#2", "0 0 0 ? * FRI#2"),
        ("0 0 * * 5L", "0 0 0 ? * 6L"),
        ("0 0 * * L5", "0 0 0 ? * 6L"),
        ("@Daily", "0 0 0 * * ?"),
        ("@weekly", "0 0 0 ? * SUN"),
        ("@yearly", "0 0 0 1 1 ?"),
    ],
)
def test_unix_expressions(unix, quartz):
    assert times(timeline(unix), 20) == times(timeline(quartz), 20)


def test_two_unix_day_fields_mean_either():
    assert local(timeline("0 0 13 * 5", "2027-01-05"), 3) == [
        "2027-01-08 00:00",
        "2027-01-13 00:00",
        "2027-01-15 00:00",
    ]


@pytest.mark.parametrize(
    ("expression", "fires"),
    [
        ("0 16 */2 * SAT", 26),
        ("0 9 */1 * 1-5", 261),
        ("0 9 *,15 * MON", 52),
        ("0 9 13 * */5", 2),  # The 13th is a Sunday in June, and a Friday in August.
        ("0 9 L * */1", 12),
        ("0 9 */31 * */7", 1),  # 1 August.
        ("0 9 */7 * MON#1", 3),  # 1 February, March and November.
        ("0 16 1-31/2 * SAT", 212),
        ("0 16 1,*/2 * SAT", 212),
        ("0 16 */2 * *", 186),
    ],
)
def test_both_unix_day_fields_must_match_if_one_begins_with_a_star(expression, fires):
    assert len(times(timeline(expression, end_at=at("2027-12-31 23:59")), 400)) == fires


def test_a_calendar_reads_unix_day_fields_as_a_trigger_does():
    rules = CalendarRules(exclude_cron="* * */15 * SAT")
    assert [day for day in range(1, 32) if not rules.includes(at(f"2027-01-{day:02} 12:00"))] == [16]
    assert rules.describe() == [
        "Excludes every second on the 1st, 16th and 31st of every month, but only on Saturday."
    ]


@pytest.mark.parametrize(
    ("stepped", "plain"),
    [
        ("0 22-6/3 * * *", "0 22,1,4 * * *"),
        ("0 23/2 * * *", "0 23 * * *"),
        ("0 3-1/11 * * *", "0 3,14,1 * * *"),
        ("59/15 0 * * *", "59 0 * * *"),
        ("50-20/15 0 * * *", "50,5,20 0 * * *"),
        ("0 0 31/2 * *", "0 0 31 * *"),
        ("0 0 28-5/3 * *", "0 0 28,31,3 * *"),
        ("0 0 1 DEC/3 *", "0 0 1 12 *"),
        ("0 0 1 NOV-MAY/3 *", "0 0 1 11,2,5 *"),
        ("0 0 * * 6/2", "0 0 * * 6"),
        ("0 0 * * 1/2", "0 0 * * 1,3,5"),
        ("0 0 * * 7/3", "0 0 * * 0,3,6"),
        ("0 0 * * 0-7/2", "0 0 * * 0,2,4,6"),
        ("0 0 * * 1-7/2", "0 0 * * 1,3,5,0"),
        ("0 0 * * FRI-TUE/3", "0 0 * * 5,1"),
    ],
)
def test_a_unix_step_counts_from_the_start_of_its_range(stepped, plain):
    assert times(timeline(stepped), 30) == times(timeline(plain), 30)


def test_a_nightly_job_runs_once_on_each_day_of_a_year():
    fires = local(timeline(Cron("0 30 2 * * ?", tz=BERLIN)), 365, BERLIN)
    assert len({fire[:10] for fire in fires}) == 365
    assert fires[-1] == "2027-12-31 02:30"
    assert [fire for fire in fires if not fire.endswith("02:30")] == ["2027-03-28 03:00"]


def test_the_second_pass_of_a_repeated_hour_is_told_from_the_first():
    cron = Cron("0 45 * * * ?", tz=BERLIN)
    half_past_two = at("2027-10-31 02:30", BERLIN).astimezone(cron.zone)
    assert cron.next_after(half_past_two) == at("2027-10-31 00:45")
    assert cron.next_after(half_past_two.replace(fold=1)) == at("2027-10-31 01:45")


def test_dates_that_never_come_or_seldom_do():
    assert Cron("0 0 0 30 2 ?").next_after(at("2027-01-01")) is None
    assert Cron("* * * 30 2 ?", tz=BERLIN).next_after(at("2027-01-01")) is None
    assert Cron("0 0 0 ? 2 MON#5").next_after(at("2072-03-01")) == at("2112-02-29")
    assert Cron("0 0 * 1 1 ? 2199", tz=BERLIN).next_after(at("2027-01-01")) == at("2199-01-01", BERLIN)


def test_shorthands():
    assert Cron.daily(10, 15) == Cron("0 15 10 * * ?")
    assert Cron.weekly("fri", 10, 15, tz=BERLIN) == Cron("0 15 10 ? * FRI", tz=BERLIN)
    assert Cron.monthly(15, 10, 15) == Cron("0 15 10 15 * ?")
    with pytest.raises(InvalidSchedule, match=r"hour .* 0 to 23"):
        Cron.daily(24, 0)
    with pytest.raises(InvalidSchedule, match="not a weekday"):
        Cron.weekly(6, 10, 15)


@pytest.mark.parametrize(
    ("expression", "words"),
    [
        ("30 7 * * 4", "At 07:30 on Thursday"),
        ("0 30 7 ? * 4", "At 07:30 on Wednesday"),
        ("* * * * * ?", "Every second"),
        ("*/5 * * * *", "Every 5 minutes"),
        ("0 */25 * * * ?", "At minutes 0, 25 and 50 of every hour"),
        ("30 * * * * ?", "At second 30 of every minute"),
        ("0 15 * * * ?", "Every hour at 15 minutes past"),
        ("0 0 0/2 * * ?", "Every 2 hours from 00:00 to 22:00 every day"),
        ("0 0/15 9-17 ? * MON-FRI", "Every 15 minutes from 09:00 to 17:45 on Monday to Friday"),
        (
            "0 0,30 22-2 ? * FRI-MON",
            "Every 30 minutes from 00:00 to 02:30 and from 22:00 to 23:30 on Friday to Monday",
        ),
        ("0 0,30 22-2 * * ?", "Every 30 minutes from 22:00 to 02:30 every day"),
        ("0 45 0-20,23 * * ?", "Every hour from 00:45 to 20:45, and at 23:45 every day"),
        ("0 0 1,3,4,7,9,14,20 * * ?", "At 01:00, 03:00, 04:00, 07:00, 09:00, 14:00 and 20:00 every day"),
        ("1 7 * * 0,1,3,5", "At 07:01 on Monday, Wednesday, Friday and Sunday"),
        ("0 9 * * 0,1", "At 09:00 on Monday and Sunday"),
        ("0 9 1 1,6,12 *", "At 09:00 on the 1st of January, June and December"),
        ("0 9 * NOV-FEB *", "At 09:00 every day from November to February"),
        ("0 0 9 * NOV-FEB ? 2030", "At 09:00 every day in January, February, November and December in 2030"),
        ("0 0 9 1 1 ? 2030-2032", "At 09:00 on the 1st of January from 2030 to 2032"),
        ("5/15 9-17 * * *", "Every 15 minutes from 09:05 to 17:50 every day"),
        ("5,10 9-17 * * *", "At minutes 5 and 10 of every hour from 09:05 to 17:10 every day"),
        ("*/5 30 9 * * ?", "Every 5 seconds from 09:30 to 09:30:55 every day"),
        ("0 9 */2 * *", "At 09:00 on every 2nd day from the 1st to the 31st of every month"),
        ("0 0/5 14,18 * * ?", "Every 5 minutes from 14:00 to 14:55 and from 18:00 to 18:55 every day"),
        ("0 10,44 14 ? 3 WED", "At 14:10 and 14:44 on Wednesday in March"),
        ("0 15 10 ? * 6L 2002-2005", "At 10:15 on the last Friday of every month from 2002 to 2005"),
        ("0 15 10 ? * 6#3", "At 10:15 on the third Friday of every month"),
        ("0 0 18 LW * ?", "At 18:00 on the last weekday of every month"),
        ("0 0 18 L-1 JAN,JUL ?", "At 18:00 on the 2nd-to-last day of January and July"),
        ("0 0 9 15W * ? 2030", "At 09:00 on the weekday nearest the 15th of every month in 2030"),
        ("0 0 1,15 * 5", "At 00:00 on the 1st and 15th of every month and on Friday"),
        ("0 9 */1 * 1-5", "At 09:00 on Monday to Friday"),
        ("0 9 L * */1", "At 09:00 on the last day of every month"),
        ("0 9 */15 MAY SAT", "At 09:00 on the 1st, 16th and 31st of May, but only on Saturday"),
        ("0 9 13 * */5", "At 09:00 on the 13th of every month, but only on Friday or Sunday"),
        (
            "0 9 */31 5 1,5#1",
            "At 09:00 on the 1st of May, but only on Monday or the first Friday",
        ),
        ("0 0 9 ? * 1C", "At 09:00 on the first day that the calendar includes on or after Sunday"),
    ],
)
def test_descriptions(expression, words):
    assert Cron(expression, tz=BERLIN).describe() == f"{words} (Europe/Berlin)"


def test_the_hours_that_a_description_names_are_those_that_fire():
    for case in load("cron"):
        hours = case["expr"].split()[2]
        for days in ("* * ?", "? * MON"):
            cron = Cron(f"0 0 {hours} {days}", tz="UTC")
            words, named = cron.describe(), set()
            step = int(re.match(r"(?:Every (\d+) hours)?", words)[1] or 1)
            for first, last in re.findall(r"(\d\d):00(?: to (\d\d):00)?", words):
                first, last = int(first), int(last or first)
                assert first <= last or (days == "* * ?" and last < 12 <= first), words
                named |= {hour % 24 for hour in range(first, first + (last - first) % 24 + 1, step)}
            assert (named or set(range(24))) == {fire.hour for fire in times(timeline(cron), 24)}, words


def test_expressions_that_read_alike_fire_alike():
    meanings = {}
    for case in load("cron"):
        cron = Cron(case["expr"])
        fires = times(timeline(cron), 3)
        assert meanings.setdefault(cron.describe(), fires) == fires, case
