import sys
from datetime import date
from zoneinfo import ZoneInfo

import pytest

from django_quartz.schedules import InvalidSchedule
from django_quartz.schedules.calendars import ics_days
from django_quartz.schedules.calendars.ics_file import MAX_BYTES, condensed
from tests.ics import event, ics

WINDOWS = 'TZID="W.~Europe~Standard~Time"'
ALL_DAY = "X-MICROSOFT-CDO-ALLDAYEVENT:TRUE"
THANKSGIVING = "RRULE:FREQ=YEARLY;BYMONTH=11;BYDAY=4TH"
SAMPLE = ics(
    event("DTSTART;VALUE=DATE:20271224 DTEND;VALUE=DATE:20271227", name="Fermé pour Noël"),
    event("DTSTART;VALUE=DATE:20200501 RRULE:FREQ=YEARLY"),
    event(f"DTSTART;{WINDOWS}:20271125T000000 DURATION:P1D {THANKSGIVING};UNTIL=20281122T230000Z"),
    event("DTSTART;VALUE=DATE:20270601 STATUS:CANCELLED", name="Fête d'été"),
)


def read(content, tz="Europe/Berlin"):
    return ics_days.read_ics(content, ZoneInfo(tz), date(2027, 1, 4))


def days(found):
    return " ".join([*(f"{day:%Y%m%d}" for day in found.dates), *found.annual])


@pytest.mark.parametrize("tz", ["Europe/Berlin", "America/Los_Angeles"])
@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("DTSTART;VALUE=DATE:20271224 DTEND;VALUE=DATE:20271225", "20271224"),
        ("DTSTART;VALUE=DATE:20271224 DTEND;VALUE=DATE:20271224", "20271224"),
        ("DTSTART:20271224", "20271224"),
        ("DTSTART;TZID=Asia/Tokyo:20271224", "20271224"),
        ("DTSTART;VALUE=DATE:20271224T000000Z", "20271224"),
        ("DTSTART:20271231 DTEND:20280102", "20271231 20280101"),
        ("DTSTART:20271224 DURATION:P2D", "20271224 20271225"),
        ("DTSTART:20271224T000000 DURATION:PT24H", "20271224"),
        ("DTSTART:20271224T000000 DTEND:20271225T235900", "20271224 20271225"),
        ("DTSTART:20271224T000000Z DTEND:20271224T235959Z", "20271224"),
        (f"DTSTART;{WINDOWS}:20270328T000000 DTEND;{WINDOWS}:20270329T000000", "20270328"),
        ("DTSTART;TZID=Custom:20271224T000000 DTEND;TZID=Custom:20271225T000000", "20271224"),
        (f"DTSTART:20270327T230000Z DTEND:20270328T220000Z {ALL_DAY}", "20270328"),
        (f"DTSTART:20271223T110000Z DTEND:20271224T110000Z {ALL_DAY}", "20271224"),
        (f"DTSTART:20271224T100000Z DTEND:20271225T100000Z {ALL_DAY}", "20271224"),
        ("DTSTART:20271224 BEGIN:VALARM DURATION:P3D END:VALARM", "20271224"),
        ("DTSTART:20271224 DESCRIPTION:a broken~line", "20271224"),
        ("DTSTART:20271224 DTEND;VALUE=DATE: RRULE:~ EXRULE: EXDATE:", "20271224"),
        ("UID:a RECURRENCE-ID: DTSTART:20271224 RRULE:FREQ=YEARLY", "12-24"),
        ("DTSTART:20271224 RRULE:FREQ=YEARLY;BYMONTHDAY=24", "12-24"),
        ("DTSTART:20271224 RRULE:FREQ=YEARLY;BYMONTHDAY=24;COUNT=2", "20271224 20281224"),
        *(
            (f"{start} DURATION:P1D RRULE:FREQ=DAILY;UNTIL={until}", "20271224 20271225")
            for start, until in [
                ("DTSTART:20271224", "20271225T120000Z"),
                ("DTSTART:20271224", "20271225T143512Z"),
                ("DTSTART:20271224", "20271225T182959Z"),
                ("DTSTART:20271224T000000Z", "20271225T170000Z"),
                (f"DTSTART;{WINDOWS}:20271224T000000", "20271225T170000Z"),
            ]
        ),
        ("DTSTART:20271224 RRULE:FREQ=DAILY;COUNT=3 EXDATE:20271225T120000Z", "20271224 20271226"),
        ("DTSTART:16041224 RRULE:FREQ=YEARLY", "12-24"),
        ("DTSTART:20271231 DTEND:20280102 RRULE:FREQ=YEARLY;INTERVAL=1", "01-01 12-31"),
        ("DTSTART:20270501 RRULE:FREQ=YEARLY;BYMONTHDAY=1;BYMONTH=05;WKST=SU;", "05-01"),
        ("DTSTART:20240229 RRULE:FREQ=YEARLY RDATE:20270301", "20270301 02-29"),
        ("DTSTART:20241224 RRULE:FREQ=YEARLY;COUNT=2", "20241224 20251224"),
        ("DTSTART:20271224 RRULE:FREQ=YEARLY;UNTIL=20281224", "20271224 20281224"),
        ("DTSTART:20271224 RRULE:FREQ=YEARLY;UNTIL=20281223T230000Z", "20271224 20281224"),
        ("DTSTART:20271224 RRULE:FREQ=YEARLY;UNTIL=20281223T235959Z", "20271224"),
        ("DTSTART:20271224 RRULE:FREQ=YEARLY;UNTIL=20281224T045959Z", "20271224"),
        (f"DTSTART:20271125 {THANKSGIVING};COUNT=3 EXDATE:20281123", "20271125 20291122"),
        (f"DTSTART:20271101 {THANKSGIVING};COUNT=2", "20271101 20271125"),
        (f"DTSTART:20271124T230000Z DURATION:P1D {ALL_DAY} {THANKSGIVING};COUNT=2", "20271125 20281123"),
        (f"DTSTART:20270107T230000Z {ALL_DAY} RRULE:FREQ=WEEKLY;BYDAY=TH;COUNT=2", "20270108 20270115"),
        ("DTSTART:20270108 RRULE:FREQ=YEARLY;BYMONTH=2;BYMONTHDAY=30", "20270108"),
        ("DTSTART:20270108 DURATION:P2D RRULE:FREQ=WEEKLY;COUNT=2", "20270108 20270109 20270115 20270116"),
        (
            "DTSTART:20270326 RDATE:20280414,20290330 RDATE:20300419 EXDATE:20270326",
            "20280414 20290330 20300419",
        ),
        ("DTSTART:20270326 RDATE;VALUE=PERIOD:20280414T000000/P2D", "20270326 20280414 20280415"),
    ],
)
def test_whole_days_as_programs_write_them(lines, expected, tz):
    found = read(ics(event(lines)), tz)
    assert (days(found), found.left_out) == (expected, ())


def test_times_in_utc_are_whole_days_in_the_calendars_zone_or_the_files():
    closed = event("DTSTART:20271223T230000Z DTEND:20271224T230000Z")
    zone = ["BEGIN:VTIMEZONE", "TZID:/mozilla.org/20050126_1/Europe/Paris", "END:VTIMEZONE"]

    assert days(read(ics(closed))) == "20271224"
    assert days(read(ics(["X-WR-TIMEZONE:Europe/Rome"], closed), "UTC")) == "20271224"
    assert days(read(ics(closed, zone), "UTC")) == "20271224"
    assert days(read(ics(closed), "UTC")) == ""


@pytest.mark.parametrize(
    ("lines", "reason"),
    [
        ("DTSTART:20271224T090000 DTEND:20271224T170000", "not whole days"),
        ("DTSTART:20271224T120000Z DTEND:20271227T120000Z", "not whole days"),
        ("DTSTART:20271224T000000", "not whole days"),
        ("DTSTART:20271223T230000Z DTEND:20271224T000000Z", "not whole days"),
        ("DTSTART;VALUE=DATE:20271224T140000Z DTEND;VALUE=DATE:20271224T150000Z", "not whole days"),
        ("DTSTART:20271224 RRULE:INTERVAL=1", "RRULE can't be followed"),
        ("DTSTART:20271224 DTEND:20271220", "ends before"),
        ("DTSTART:20271224 DURATION:-P1D", "ends before"),
        ("DTSTART:20271224 STATUS:Cancelled", "cancelled"),
        ("DTSTART:20271224 X-APPLE-SPECIAL-DAY:ALTERNATE-WORKDAY", "working day"),
        ("DTEND:20271224", "no DTSTART"),
        ("DTSTART:20270230", "DTSTART can't be read"),
        ("DTSTART:P1D", "DTSTART can't be read"),
        ("DTSTART:20271224 DTSTART:20271225", "DTSTART can't be read"),
        ("DTSTART:20271224 DTEND:soon", "DTEND can't be read"),
        ("DTSTART:20271224 RRULE:FREQ=YEARLY EXDATE:never", "EXDATE can't be read"),
        ("DTSTART:20271224 RDATE;VALUE=PERIOD:P1D/P1D", "RDATE can't be read"),
        ("DTSTART:20271224 RRULE:FREQ=OFTEN", "RRULE can't be followed"),
        ("DTSTART:20271224 RRULE:FREQ=YEARLY;COUNT=²", "RRULE can't be followed"),
        ("DTSTART:20271224 RRULE:RSCALE=CHINESE;FREQ=YEARLY", "RRULE can't be followed"),
        ("DTSTART:20271224 RRULE:FREQ=DAILY EXRULE:FREQ=WEEKLY", "EXRULE"),
        ("DTSTART:99991231 DURATION:P9D", "beyond the years"),
        ("DTSTART:20271224 DURATION:P9D RDATE:99991231", "beyond the years"),
    ],
)
def test_an_event_that_is_left_out_is_named_and_the_others_count(lines, reason):
    found = read(ics(event(lines, name="Odd"), event("DTSTART:20270501")))

    [left_out] = found.left_out
    assert (days(found), left_out.event) == ("20270501", "Odd")
    assert reason in left_out.reason


def test_a_task_and_a_cancellation_close_no_day():
    assert days(read(ics(["BEGIN:VTODO", "DTSTART:20271224", "END:VTODO"]))) == ""
    assert days(read(ics(["METHOD:CANCEL"], event("DTSTART:20271224")))) == ""


def test_single_repeats_are_moved_and_cancelled():
    series = event("UID:a DTSTART:20270501 RRULE:FREQ=YEARLY;COUNT=3")
    moved = event(f"UID:a RECURRENCE-ID;{WINDOWS}:20280501T000000 DTSTART:20280502")
    cancelled = event("UID:a RECURRENCE-ID:20290501 DTSTART:20290501 STATUS:CANCELLED")
    all_later = event("UID:a RECURRENCE-ID;RANGE=THISANDFUTURE:20280501 DTSTART:20280502")

    assert days(read(ics(moved, series, cancelled))) == "20270501 20280502"
    assert "Added no days. Left out (unsupported change to all later" in str(read(ics(series, all_later)))


def test_an_endless_rule_is_followed_for_a_while_and_the_result_says_so():
    found = read(ics(event(f"DTSTART:19700101 {THANKSGIVING}", name="Thanksgiving")))

    assert (found.dates[0], found.dates[-1]) == (date(2026, 11, 26), date(2057, 11, 22))
    assert str(found) == (
        "Added 32 days. Left out (repeats after 2057; import again by then): “Thanksgiving”. "
        "Left out (repeats before 2026): “Thanksgiving”."
    )


@pytest.mark.parametrize(
    ("lines", "closed", "open_"),
    [
        ("DTSTART:20300501", date(2030, 5, 1), date(2029, 5, 1)),
        ("DTSTART:20270501 EXDATE:20290501", date(2030, 5, 1), date(2029, 5, 1)),
        ("DTSTART:20270228 DURATION:P2D", date(2028, 2, 29), date(2028, 3, 1)),
    ],
)
def test_a_yearly_date_that_some_year_lacks_is_stored_as_dates(lines, closed, open_):
    found = read(ics(event(lines, "RRULE:FREQ=YEARLY")))
    assert (found.annual, closed in found.dates, open_ in found.dates) == ((), True, False)
    assert "after 2057" in str(found)


def folded(content, joint):
    return b"\r\n".join(
        joint.join(line[n : n + 1] for n in range(len(line))) for line in content.splitlines()
    )


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE,
        SAMPLE.encode("utf-8-sig"),
        "\ufeff\n" + SAMPLE.rstrip(),
        *(SAMPLE.replace("\r\n", end) for end in ("\n", "\r", "\r\r\n", " \r\n")),
        SAMPLE.replace(
            "END:VEVENT\r\nBEGIN", "END:VEVENT\r\nEND:VCALENDAR\r\n\ufeffBEGIN:VCALENDAR\r\nBEGIN"
        ),
        folded(SAMPLE.encode(), b"\r\n "),
        folded(SAMPLE.encode(), b"\n\t"),
        condensed(SAMPLE),
    ],
    ids=range(11),
)
def test_a_file_gives_the_same_however_it_is_saved(saved):
    found = read(saved)
    assert days(found) == "20271125 20271224 20271225 20271226 20281123 05-01"
    assert found.left_out == (("Fête d'été", "cancelled"),)


@pytest.mark.parametrize("saved", [SAMPLE.lower(), SAMPLE.upper(), SAMPLE.encode("cp1252")], ids=range(3))
def test_the_days_are_the_same_where_the_names_differ(saved):
    assert days(read(saved, "UTC")) == days(read(SAMPLE))


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "is empty"),
        (f"<html><pre>\n{SAMPLE}</pre></html>", "isn't iCalendar"),
        ("date,name\n2027-12-24,Closed", "isn't iCalendar"),
        ("webcal://example.invalid/closed.ics", "isn't opened"),
        (bytes(range(256)), "isn't iCalendar"),
        (SAMPLE.encode("utf-16"), "UTF-8"),
        (None, "bytes or text"),
        (SAMPLE + "é" * (MAX_BYTES // 2), "larger than 5 MB"),
        (SAMPLE.removesuffix("END:VCALENDAR\r\n"), "cut short"),
        (SAMPLE.replace("END:VEVENT\r\n", "", 1), "damaged"),
        (ics(["BEGIN:VEVENT"] * 20), "damaged"),
        (ics(event("DTSTART:00010101 DTEND:99991231", name="Ages")), "“Ages” has more days than the 10,000"),
        (ics(*(event(f"DTSTART:{year}0101 DURATION:P6000D") for year in (2000, 2020))), "The file has more"),
    ],
    ids=range(13),
)
def test_what_cannot_be_trusted_or_held_is_refused(content, words):
    with pytest.raises(InvalidSchedule, match=words):
        read(content)


def test_a_path_is_not_opened(tmp_path):
    path = tmp_path / "closed.ics"
    path.write_text(SAMPLE, encoding="utf-8")
    for content in (path, str(path), bytes(path)):
        with pytest.raises(InvalidSchedule):
            read(content)


@pytest.mark.parametrize("limit", ["MAX_RULES", "MAX_REPEATS"])
def test_the_work_on_rules_is_bounded(monkeypatch, limit):
    monkeypatch.setattr(ics_days, limit, 2)
    with pytest.raises(InvalidSchedule, match="more than 2 "):
        read(ics(*(event(f"DTSTART:2027050{day} RRULE:FREQ=YEARLY;COUNT=1") for day in (1, 2, 3))))


def test_the_words_stay_short():
    found = read(ics(*(event("DTSTART:20271224T090000", name=f"{n}\0{'x' * 500}") for n in range(100))))
    assert (len(found.left_out), len(str(found)) < 450) == (100, True)
    assert str(found).endswith("x…” and 95 more.")
    assert "\0" not in str(found)


def test_without_the_package_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "icalendar", None)
    with pytest.raises(InvalidSchedule, match=r"django-quartz\[icalendar\]"):
        read(SAMPLE)
