import sys
from datetime import date, time, timedelta

import pytest

from django_quartz.schedules import CalendarRules, InvalidSchedule

from .helpers import BERLIN, at


@pytest.mark.parametrize(
    ("field", "given", "stored"),
    [
        ("exclude_dates", [date(2027, 12, 25), "2027-1-1", "2027-12-25"], ["2027-01-01", "2027-12-25"]),
        ("exclude_dates", "2027-12-25\r\n2027/01/01,\n", ["2027-01-01", "2027-12-25"]),
        ("exclude_dates", '["2027-12-25", "2027-01-01"]', ["2027-01-01", "2027-12-25"]),
        ("exclude_dates", "2027-12-25\u00a02027-01-01", ["2027-01-01", "2027-12-25"]),
        ("exclude_dates", "25/12/2027; 12/26/2027\t03.04.2027", ["2027-04-03", "2027-12-25", "2027-12-26"]),
        ("exclude_dates", "December 25, 2027, 1 Jan 2027", ["2027-01-01", "2027-12-25"]),
        ("exclude_weekdays", "sunday, Sat", ["SAT", "SUN"]),
        ("exclude_weekdays", ["FRI-MON"], ["MON", "FRI", "SAT", "SUN"]),
        ("exclude_monthdays", "15, 01", [1, 15]),
        ("exclude_annual", "12-25, 2-29\n1 May\n3.10.", ["02-29", "05-01", "10-03", "12-25"]),
        ("exclude_between", "18:00 \u2013 8:00", ["18:00:00", "08:00:00"]),
        ("only_between", (time(9), "5:30 pm"), ["09:00:00", "17:30:00"]),
        ("exclude_cron", " * * 0-7 ? * mon", "* * 0-7 ? * MON"),
        ("exclude_holidays", " de-by", "DE-BY"),
    ],
)
def test_values_are_read_as_people_give_them(field, given, stored):
    rules = CalendarRules(**{field: given})
    assert rules.to_json()[field] == stored
    assert {rules, CalendarRules(**rules.to_json())} == {rules}
    assert rules != CalendarRules()


@pytest.mark.parametrize("nothing", [None, "", []])
def test_blank_values_are_no_rule(nothing):
    rules = CalendarRules(**{name: nothing for name in CalendarRules().to_json() if name != "tz"})
    assert rules == CalendarRules()
    assert rules.describe() == []


@pytest.mark.parametrize(
    ("field", "given", "message"),
    [
        ("exclude_dates", "2027-01-01, 03/04/2027", "03/04/2027 is ambiguous.*2027-04-03 for 3 April"),
        ("exclude_dates", "2027-02-29", "'2027-02-29' is not a date"),
        ("exclude_dates", [at("2027-01-01")], "not a date"),
        ("exclude_dates", [date(2000, 1, 1) + timedelta(days) for days in range(10_001)], "at most 10,000"),
        ("exclude_weekdays", [6], "Use names"),
        ("exclude_monthdays", [32], "1 to 31"),
        ("exclude_annual", "25-12", "month-day"),
        ("exclude_between", "18:00", "two times"),
        ("only_between", "09:00-24:00", "23:59:59"),
        ("exclude_cron", "* * 25 * * ?", "hour field"),
        ("exclude_cron", "* * * 5C * ?", "can't use C"),
        ("exclude_holidays", "Germany", "ISO country code"),
        ("exclude_holidays", "DE-XX", "BY"),
        ("tz", "Mars", "no time zone"),
        ("base", "business", "another calendar"),
    ],
)
def test_refusals(field, given, message):
    with pytest.raises(InvalidSchedule, match=message) as refusal:
        CalendarRules(**{field: given})
    assert refusal.value.field == field


def test_without_the_holidays_package_the_message_says_what_to_install(monkeypatch):
    monkeypatch.setitem(sys.modules, "holidays", None)
    with pytest.raises(InvalidSchedule, match=r"django-quartz\[holidays\]"):
        CalendarRules(exclude_holidays="IS")


def test_a_chain_has_a_limit():
    rules = None
    for _ in range(20):
        rules = CalendarRules(base=rules)
    with pytest.raises(InvalidSchedule, match="at most 20"):
        CalendarRules(base=rules)


def test_holidays_differ_by_region():
    epiphany = date(2027, 1, 6)
    assert CalendarRules(exclude_holidays="DE").includes_day(epiphany)
    assert not CalendarRules(base=CalendarRules(exclude_holidays="DE-BY")).includes_day(epiphany)


def test_a_range_across_midnight_includes_its_ends_and_no_more():
    rules = CalendarRules(tz=BERLIN, exclude_between="18:00-08:00")
    times = ["17:59:59.999999", "18:00", "00:00", "08:00", "08:00:00.000001"]
    assert [rules.includes(at(f"2027-01-04 {time}", BERLIN)) for time in times] == [
        True,
        False,
        False,
        False,
        True,
    ]
    assert rules.includes_day(date(2027, 1, 4))


def test_a_unix_expression_excludes_whole_minutes():
    assert not CalendarRules(tz="UTC", exclude_cron="* 0-7 * * *").includes(at("2027-01-04 03:00:30"))


def test_whole_days():
    assert CalendarRules(exclude_weekdays="SUN", exclude_cron="* * * L * ?").whole_days
    assert not CalendarRules(exclude_cron="* * 3 L * ?").whole_days
    assert not CalendarRules(
        exclude_weekdays="SUN", base=CalendarRules(only_between="09:00-17:00")
    ).whole_days


@pytest.mark.parametrize(
    "rules",
    [
        CalendarRules(exclude_weekdays="MON-FRI", base=CalendarRules(exclude_weekdays="SAT,SUN")),
        CalendarRules(exclude_monthdays=range(1, 32)),
        CalendarRules(exclude_cron="* * * * * ?"),
        CalendarRules(only_between="09:00-10:00", exclude_between="09:00-10:00"),
        CalendarRules(
            tz=BERLIN,
            only_between="09:00-10:00",
            base=CalendarRules(tz="Asia/Tokyo", only_between="09:00-10:00"),
        ),
    ],
)
def test_a_calendar_that_excludes_everything_is_refused(rules):
    with pytest.raises(InvalidSchedule, match="excludes every moment"):
        rules.require_some_time(at("2027-01-01"))


def test_one_instant_in_four_years_is_some_time():
    others = [
        day for offset in range(366) if (day := date(2028, 1, 1) + timedelta(offset)) != date(2028, 2, 29)
    ]
    rules = CalendarRules(tz="UTC", exclude_annual=others, only_between="12:00-12:00")
    rules.require_some_time(at("2028-03-01"))
    assert rules.includes(at("2032-02-29 12:00"))


def test_descriptions():
    base = CalendarRules(tz="UTC", exclude_holidays="DE-BY", only_between="09:00-17:00")
    rules = CalendarRules(
        tz=BERLIN,
        exclude_dates=["2027-12-24"],
        exclude_weekdays=["SAT", "SUN"],
        exclude_monthdays=[1, 22],
        exclude_annual=["12-31"],
        exclude_between="12:00-13:00",
        exclude_cron="* * 3 ? * MON",
        base=base,
    )
    assert rules.describe() == [
        "Excludes 24 December 2027.",
        "Excludes every Saturday and Sunday.",
        "Excludes the 1st and 22nd of every month.",
        "Excludes 31 December of every year.",
        "Excludes 12:00 to 13:00 every day.",
        "Excludes every second from 03:00 to 03:59:59 on Monday.",
        "Excludes the public holidays of Bayern, Germany (DE-BY) (UTC).",
        "Excludes all times outside 09:00 to 17:00 (UTC).",
    ]
