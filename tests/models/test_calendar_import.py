from contextlib import suppress
from datetime import date

import pytest
from django.core.exceptions import ValidationError
from django.db import transaction

from django_quartz.models import Calendar, Trigger
from tests.ics import event, ics
from tests.support import make_job, utc

pytestmark = pytest.mark.usefixtures("scheduler")

CLOSED = ics(event("DTSTART:20270105 DTEND:20270107"), event("DTSTART:20200501 RRULE:FREQ=YEARLY"))


def stored():
    return Calendar.objects.values_list("exclude_dates", "exclude_annual").get()


def test_it_adds_the_days_once_and_moves_the_triggers():
    calendar = Calendar.objects.create(name="closed", exclude_dates=["2027-01-06", "2027-12-24"])
    make_job().add_trigger("@daily", calendar=calendar)

    first = calendar.import_ics(CLOSED)
    version = calendar.version
    second = calendar.import_ics(CLOSED.encode())

    assert (first.added, first.dates, first.annual) == (2, (date(2027, 1, 5),), ("05-01",))
    assert str(first) == "Added 1 day and 1 day of every year."
    assert (second.added, Calendar.objects.get().version) == (0, version)
    assert stored() == (["2027-01-05", "2027-01-06", "2027-12-24"], ["05-01"])
    assert Trigger.objects.get().next_fire_time == utc(2027, 1, 7)


def test_a_new_calendar_is_saved_and_read_in_its_bases_zone():
    base = Calendar.objects.create(name="base", tz="Asia/Tokyo")
    calendar = Calendar(name="closed", base=base, exclude_dates="24.12.2027")

    calendar.import_ics(ics(event("DTSTART:20270104T150000Z DTEND:20270105T150000Z")))

    assert Calendar.objects.get(name="closed").exclude_dates == ["2027-01-05", "2027-12-24"]


def test_an_old_instance_keeps_its_own_edits_and_those_of_others():
    old = Calendar.objects.create(name="closed", exclude_dates=["2027-01-05", "2027-02-01", "2027-03-01"])
    other = Calendar.objects.get()
    other.exclude_dates, other.exclude_annual = ["2027-03-01", "2027-04-01"], ["12-25"]
    other.save()
    old.exclude_dates.remove("2027-03-01")
    old.description = "Imported"

    assert old.import_ics(CLOSED).added == 3
    assert stored() == (["2027-01-05", "2027-01-06", "2027-04-01"], ["05-01", "12-25"])
    assert Calendar.objects.get().description == "Imported"


def test_it_is_undone_with_the_callers_transaction_and_can_be_repeated():
    calendar = Calendar.objects.create(name="closed")
    with suppress(ZeroDivisionError), transaction.atomic():
        calendar.import_ics(CLOSED)
        raise ZeroDivisionError

    assert stored() == ([], [])
    assert calendar.import_ics(CLOSED).added == 3
    assert stored() == (["2027-01-05", "2027-01-06"], ["05-01"])


@pytest.mark.parametrize(
    ("content", "words"),
    [("<html>", "isn't iCalendar"), (ics(event("DTSTART:19000101 DURATION:P10000D")), "at most 10,000")],
    ids=["file", "sum"],
)
def test_a_refusal_changes_neither_the_row_nor_the_instance(content, words):
    calendar = Calendar.objects.create(name="closed", exclude_dates=["2027-12-24"])

    with pytest.raises(ValidationError, match=words):
        calendar.import_ics(content)

    assert stored() == (calendar.exclude_dates, calendar.exclude_annual) == (["2027-12-24"], [])


def test_a_declared_calendar_refuses():
    calendar = Calendar.objects.create(name="closed", declared=True)
    for content in (CLOSED, ics()):
        with pytest.raises(ValidationError, match="declared in code"):
            calendar.import_ics(content)
