"""Time zones and the codes of holidays, as people type them."""

import re
from datetime import date

import pytest

from django_quartz.schedules import CalendarRules, Cron, InvalidSchedule


@pytest.mark.parametrize(
    ("typed", "hints"),
    [
        ("PST", "America/Los_Angeles"),
        ("est", "America/New_York"),
        ("CST", "America/Chicago Asia/Shanghai"),
        ("GMT+8", "Etc/GMT-8"),
        ("UTC\u221205:00", "Etc/GMT+5"),
        ("+0530", "Asia/Kolkata"),
        ("utc", "UTC"),
        ("New York", "America/New_York"),
        ("são paulo", "America/Sao_Paulo"),
        ("AMERICA/LOS ANGELES", "America/Los_Angeles"),
        ("Europa/Berlin", "Europe/Berlin"),
        ("Europe/Lodnon", "Europe/London"),
        ("Asia/Beijing", "Asia/Shanghai"),
        ("Pacific Standard Time", "America/Los_Angeles"),
        ("GMT Standard Time", "Europe/London"),
        ("Tokyo Standard Time", "Asia/Tokyo"),
        ("(UTC-08:00) Pacific Time (US & Canada)", "America/Los_Angeles"),
        ("(UTC+01:00) Amsterdam, Berlin, Bern, Rome", "Europe/Amsterdam"),
        *((typed, "") for typed in ("Mars", "Laos", "Europe/Central", "Paris, Texas", "America/Portland")),
        *((typed, "") for typed in ("GMT+15", "Etc/GMT+15", "UTC+5.5", "Samoa Standard Time", "Victoria")),
    ],
)
def test_a_zone_gets_a_right_hint_or_none(typed, hints):
    with pytest.raises(InvalidSchedule) as refusal:
        Cron("@daily", typed)
    assert re.findall(r"'([\w/+-]+)'", refusal.value.reason.partition("'. ")[2]) == hints.split()


@pytest.mark.parametrize(
    ("tz", "offset"), [("Etc/GMT+8", "UTC-8"), ("Etc/GMT-10", "UTC+10"), ("EST", "UTC-5")]
)
def test_a_zone_that_is_not_what_it_seems_is_explained(tz, offset):
    assert Cron("@daily", tz).describe() == f"At 00:00 every day ({tz}, which is {offset} all year)"


@pytest.mark.parametrize(
    ("code", "words"),
    [
        ("BY", "the public holidays of Belarus (BY)."),
        ("ECB", "the public holidays of European Central Bank (ECB)."),
        ("gb-scotland", "the public holidays of Scotland, United Kingdom (GB-SCT)."),
        ("GB", "not those that are only kept in England, Northern Ireland, Scotland or Wales."),
        ("USA", "of United States (USA), but not those that are only kept in its regions."),
    ],
)
def test_the_summary_names_the_place(code, words):
    assert CalendarRules(exclude_holidays=code).describe()[0].endswith(words)


@pytest.mark.parametrize(
    ("typed", "hint"),
    [
        ("Scotland", "'GB-SCT' for Scotland"),
        ("united kingdom", "'GB' for United Kingdom"),
        ("NW", "'DE-NW' for Nordrhein-Westfalen, Germany or 'CH-NW'"),
        ("GB-London", "no region 'London'. Use one of ENG (England)"),
    ],
)
def test_the_name_of_a_place_gets_its_code(typed, hint):
    with pytest.raises(InvalidSchedule, match=re.escape(hint)):
        CalendarRules(exclude_holidays=typed)


def test_a_year_names_each_holiday_of_the_chain_and_what_regions_add():
    rules = CalendarRules(exclude_holidays="GB", base=CalendarRules(exclude_holidays="DE-BY"))
    britain, bavaria = rules.holidays_in(2027)
    assert (date(2027, 1, 6), "Epiphany") in bavaria.holidays
    assert "Easter Monday" not in dict(britain.holidays).values()
    assert "Easter Monday" in britain.regions[0].own_holidays
    assert (britain.regions[0].code, bavaria.regions) == ("GB-ENG", [])
