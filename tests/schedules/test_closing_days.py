from datetime import date, datetime

import pytest

from django_quartz.schedules import CalendarRules, InvalidSchedule

EVE = date(2027, 12, 24)
BREAK = (date(2027, 12, 30), date(2027, 12, 31), date(2028, 1, 1))


def read(pasted):
    return CalendarRules(exclude_dates=pasted).exclude_dates


def refusal_of(pasted, field="exclude_dates"):
    with pytest.raises(InvalidSchedule) as refusal:
        CalendarRules(**{field: pasted})
    return refusal.value.reason


@pytest.mark.parametrize(
    "pasted",
    [
        *(
            "24.12.27",
            "24-Dec-27",
            "24DEC2027",
            "24/12/27",
            "12/24/27",
            "2027-Dec-24",
            "24th of December, 2027",
        ),
        *("Fr, 24.12.2027", "Fri 24 Dec 27", "Friday, December 24, 2027", "Freitag, 24. Dezember 2027"),
        *(
            "2027-12-24 00:00:00",
            "2027-12-24T00:00:00.000+01:00",
            "12/24/2027 12:00:00 AM",
            "24.12.2027 0:00",
        ),
        *("24.12.2027 - Christmas Eve", "Christmas Eve: 24.12.2027", "2027-12-24 (Fri)", "- 2027-12-24"),
        "Date\r\n24.12.2027\r\n",
        "Schließtage 2027\n\nTag\tDatum\tName\nFreitag\t24.12.2027\tHeiligabend\n\t\t\n",
        'sep=,\n"No.","Date","Site"\n"7","Dec 24, 2027","Plant 2"',
        "# Exported 2026-11-02\n2027-12-24",
        [datetime.fromisoformat("2027-12-24")],
    ],
)
def test_a_day_is_read_however_it_is_written(pasted):
    assert read(pasted) == (EVE,)


@pytest.mark.parametrize(
    "pasted",
    [
        *("2027-12-30 - 2028-01-01", "2027-12-30\u20132028-01-01", "2027-12-30..2028-01-01"),
        *("2027-12-30/2028-01-01", "from 30.12.27 to 1.1.28", "30.12.-01.01.2028", "30 Dec - 1 Jan 2028"),
        *("Dec 30 - Jan 1, 2028", "Do, 30.12.2027 bis Sa, 01.01.2028", "30-31 Dec 2027, 1 Jan 2028"),
        "Name;From;To\nWinter;30.12.2027;01.01.2028",
        "30.12.2027,Stocktaking\n31.12.2027,2nd stocktaking\n01.01.2028,New Year 2028",
    ],
)
def test_a_range_has_both_its_ends(pasted):
    assert read(pasted) == BREAK


@pytest.mark.parametrize("above", ["", "2027-12-30\n", "Date\n30.12.2027\n\n"])
@pytest.mark.parametrize(
    "table",
    [
        "From\tTo\n2027-12-30\t2028-01-01",
        "Name\tStart\tEnd\nWinter\t2027-12-30\t2028-01-01",
        "start_date,End (inclusive)\n2027-12-30,2028-01-01",
        "First day,Last day,Days\n2027-12-30,2028-01-01,3",
        "Holiday\n2027-12-30\n2027-12-31\n2028-01-01",
        "Feiertag\tTag\nInventur\t30.12.2027\nSilvester\t31.12.2027\nNeujahr\t01.01.2028",
    ],
)
def test_a_table_is_read_alike_under_other_dates(above, table):
    assert read(above + table) == BREAK


def test_a_weekday_or_the_other_end_of_a_range_settles_the_order():
    assert read("Fri 07/05/2027") == (date(2027, 5, 7),)
    assert read("Mon 07/05/2027") == (date(2027, 7, 5),)
    assert read("31/12/2027 - 02/01/2028")[-1] == date(2028, 1, 2)


@pytest.mark.parametrize(
    ("pasted", "words"),
    [
        ("25/12/2027\n03/04/2027", "03/04/2027 is ambiguous"),
        ("26-12-24", "2024-12-26 for 26 December 2024 or 2026-12-24"),
        ("01/03/2027 - 05/03/2027", "2027-03-01 to 2027-03-05 or 2027-01-03 to 2027-05-03"),
        ("Mo, 07.05.2027", "wrong weekday"),
        ("2027-12-23T23:00:00Z", "time of day"),
        ("2027-12-24 00:00 - 2027-12-27 00:00", "may or may not include its last day"),
        ("2027-12-31 to 2027-12-24", "ends before it begins"),
        ("2027-12-24 to 2207-12-31", "at most 10,000"),
        ("Winter\t2027-12-24\t2027-12-31", "several columns"),
        ("2027-12-24\t2027-12-31", "several columns"),
        ("Closed\n2027-12-24\t2027-12-31", "several columns"),
        ("2027-12-24,2027-12-31\n2028-04-01,2028-04-10", "several columns"),
        ("Closed 2027-12-24 Back 2028-01-03", "several columns"),
        ("Date,Changed\n2027-12-24,2026-11-02", "several columns"),
        ("Date\n46745", "'46745' has a spreadsheet's number"),
    ],
)
def test_nothing_is_guessed(pasted, words):
    assert words in refusal_of(pasted)


@pytest.mark.parametrize(
    "pasted",
    [
        *("24, 25 Dec 2027", "24th and 25th Dec 2027", "24 Dec 25 Dec", "2027-12-24 - 31", "2027-12-24 -"),
        *("from 24.12.2027", "24.12.2027 to New Year", "except 27.12.2027", "2027-01-01, Christmas"),
        *("Easter Monday\n2027-01-01", "December 2027\n2027-01-01", "24.13.2027\n2027-01-01", "Date"),
        *("2027-01-01\nStocktaking\n2027-02-01", "2027-01-01\n#####", "DTEND;VALUE=DATE:20271225"),
        *("2027-12-24 and the week after", "2027-12-24 (half day)", "Week of 2027-12-20", "Until 24.12.2027"),
        *("Karfreitag\n2027-01-01", "Good Friday\n2027-01-01", "Spring bank holiday\n2027-01-01"),
        *("Start: 2027-12-24\nEnd: 2027-12-31", "From\t2027-12-24\nTo\t2027-12-31"),
        "Name\tDate\tType\nGood Friday\t\tHoliday\nChristmas Eve\t2027-12-24\tHoliday",
        "From\tTo\n2027-12-24\tNew Year",
        ["Stocktaking", "2027-01-01"],
    ],
)
def test_what_may_mean_a_day_is_never_dropped(pasted):
    assert "is not a date" in refusal_of(pasted).replace("are not dates", "is not a date")


def test_everything_that_cannot_be_read_is_named_at_once():
    bad = ["03/04/2027", "05/06/27", "31.02.2027", "soon", "Mo, 07.05.2027"]
    message = refusal_of("\n".join(["Date", "2027-01-01", *bad]))
    assert [text for text in bad if text not in message] == []
    assert "2027-01-01" not in message
    assert refusal_of("03/04, 12-24, 25-12", "exclude_annual").startswith("'03/04' and '25-12' are not days")
    assert refusal_of("0, 5, last", "exclude_monthdays").startswith("'0' and 'last' are not days")


def test_ranges_of_days_that_repeat_are_read_and_described():
    rules = CalendarRules(
        exclude_dates="24-31 Dec 2027",
        exclude_annual="30 Dec - 2 Jan, 31.12",
        exclude_monthdays="1st, 10 - 12",
    )
    assert rules.exclude_annual == ("01-01", "01-02", "12-30", "12-31")
    assert rules.describe() == [
        "Excludes 24 December 2027 to 31 December 2027.",
        "Excludes the 1st and 10th to 12th of every month.",
        "Excludes 30 December to 2 January of every year.",
    ]
