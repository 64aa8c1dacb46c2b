import pytest
from django.contrib.admin.models import LogEntry
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection

from django_quartz.admin.forms import ics_upload
from django_quartz.models import Calendar, Trigger
from tests.admin.pages import url
from tests.ics import event, ics
from tests.support import make_job, utc

pytestmark = pytest.mark.usefixtures("scheduler")

CLOSED = ics(event("DTSTART:20270105"), event("DTSTART:20270301T090000", name="<b>Talk</b>"))
UNTICKED = {"ics_file-kept": False}


def upload(content=CLOSED):
    return SimpleUploadedFile("<i>closed.ics", content.encode())


def dates():
    return Calendar.objects.get().exclude_dates


@pytest.fixture
def page(root):
    """Of a calendar whose trigger the file would move."""
    calendar = Calendar.objects.create(name="closed")
    make_job().add_trigger("@daily", calendar=calendar)
    return root.open(url(calendar))


def test_a_new_calendar_takes_a_file_and_the_message_is_text(staff):
    page = staff("add_calendar", "view_calendar").open(url("calendar", "add"))

    page = page.submit(name="closed", exclude_dates="24.12.2027", ics_file=upload())

    assert dates() == ["2027-01-05", "2027-12-24"]
    assert "closed.ics”: Added 1 day. Left out (not whole days): “<b>Talk</b>”." in page.text


def test_the_file_outlasts_a_mistake_and_the_question_and_another_pages_save(page):
    page = page.submit(ics_file=upload(), tz="Mars/Base").submit(tz="UTC")
    assert "1 trigger will move" in page.text
    assert "Import “<i>closed.ics” with this save" in page.text
    assert ("Added" in page.text, dates()) == (False, [])
    Calendar.objects.update(exclude_dates=["2027-12-24"])

    page = page.confirm()

    assert page.text.count("Added 1 day.") == 1
    assert dates() == ["2027-01-05", "2027-12-24"]
    assert Trigger.objects.get().next_fire_time == utc(2027, 1, 6)
    assert LogEntry.objects.get().get_change_message() == (
        "“<i>closed.ics”: Added 1 day. Left out (not whole days): “<b>Talk</b>”."
    )


def test_the_file_is_read_once_outside_the_saves_transaction_and_in_the_typed_zone(root, monkeypatch):
    page = root.open(url(Calendar.objects.create(name="closed")))
    find, outside, depths = Calendar.find_in_ics, len(connection.atomic_blocks), []

    def watched(*args):
        depths.append(len(connection.atomic_blocks))
        return find(*args)

    monkeypatch.setattr(Calendar, "find_in_ics", watched)
    page.submit(tz="Asia/Tokyo", ics_file=upload(ics(event("DTSTART:20270104T150000Z DURATION:P1D"))))

    assert (depths, dates()) == ([outside], ["2027-01-05"])


def test_a_kept_file_can_be_dropped_or_replaced(page):
    asking = page.submit(ics_file=upload())

    asking.submit(**UNTICKED)
    assert dates() == []
    asking.submit(ics_file=upload(ics(event("DTSTART:20271224"))))
    assert dates() == ["2027-12-24"]


def test_a_file_too_large_to_keep_is_asked_for_again(page, monkeypatch):
    monkeypatch.setattr(ics_upload, "_LONGEST_KEPT", 10)
    asking = page.submit(ics_file=upload())

    assert "too large to keep" in asking.text
    assert "Choose the file again" in asking.confirm().errors["ics_file"]
    asking.confirm(ics_file=upload())
    assert dates() == ["2027-01-05"]


@pytest.mark.parametrize("content", ["", "<html>", CLOSED[:-20], CLOSED + " " * (5 << 20)], ids=range(4))
def test_a_bad_file_shows_at_its_field_and_saves_nothing(page, content):
    page = page.submit(ics_file=upload(content), description="Typed")

    assert (list(page.errors), page.values["description"]) == (["ics_file"], ["Typed"])
    assert (dates(), Calendar.objects.get().description) == ([], "")


def test_only_those_who_may_change_a_calendar_import(staff):
    calendar = Calendar.objects.create(name="closed")
    for permission, declared in ("view_calendar", False), ("change_calendar", True):
        Calendar.objects.update_locked(declared=declared)
        visitor = staff(permission)

        assert "ics_file" not in visitor.open(url(calendar)).values
        assert visitor.client.post(url(calendar), {"name": "closed", "ics_file": upload()}).status_code == 403
    assert dates() == []
