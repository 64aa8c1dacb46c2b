"""Rows that this process can't read, as when a newer release wrote them or a package is gone."""

import json
import sys
from contextlib import contextmanager
from io import StringIO

import pytest
from django.core import serializers
from django.core.exceptions import ValidationError
from django.core.management import call_command
from django.db import connection

from django_quartz import Cron, Every, schedule
from django_quartz.declared.sync import sync
from django_quartz.health import Cluster
from django_quartz.models import Calendar, Execution, JobDetail, Trigger
from tests.admin.pages import Visitor, url
from tests.support import at, declarations, make_job, nothing, utc

pytestmark = pytest.mark.usefixtures("scheduler")

NEW_ZONE = {"type": "Cron", "expression": "0 0 9 * * ?", "tz": "Mars/Olympus"}
OF_TRIGGER = {
    "zone": ("schedule", json.dumps(NEW_ZONE)),
    "type": ("schedule", '{"type":  "FullMoon", "day": 3}'),
    "key": ("schedule", '{"type": "Every", "hours": 1, "on_the_hour": true}'),
    "garbage": ("schedule", " 0 0 9 * * ? <garbage> "),
    "no map": ("schedule", "[1]"),
    "empty": ("schedule", ""),
    "carry": ("carry", "v2:something"),
    "on_excluded": ("on_excluded", "nearest"),
}
OF_CALENDAR = {
    "country": ("exclude_holidays", "XX"),
    "calendar zone": ("tz", "Mars/Olympus"),
    "dates": ("exclude_dates", '{"a": [1]}'),
    "weekdays": ("exclude_weekdays", '["NOPE"]'),
    "range": ("only_between", "7"),
}
DAMAGE = {name: (Trigger, "t", *damage) for name, damage in OF_TRIGGER.items()}
DAMAGE |= {name: (Calendar, "own", *damage) for name, damage in OF_CALENDAR.items()}
DAMAGE["base"] = (Calendar, "base", "exclude_holidays", "XX")


def read(model, name, column):
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {column} FROM {model._meta.db_table} WHERE name = %s", [name])
        return cursor.fetchone()[0]


def write(model, name, column, text):
    with connection.cursor() as cursor:
        query = f"UPDATE {model._meta.db_table} SET {column} = %s, version = version + 1 WHERE name = %s"
        cursor.execute(query, [text, name])


@contextmanager
def unreadable(kind):
    """Damages a row, sees that its text stays, and mends it, as for a process that can read it."""
    *place, text = DAMAGE[kind]
    original = read(*place)
    write(*place, text)
    yield Trigger.objects.get(name="t")
    assert read(*place) == text
    write(*place, original)
    Trigger.objects.update_locked()


def damaged(kind):
    write(*DAMAGE[kind])
    return Trigger.objects.get(name="t")


def times(runs):
    return [run.scheduled_time for run in runs]


@pytest.fixture
def trigger():
    calendar = Calendar.objects.create(name="own", base=Calendar.objects.create(name="base"))
    return schedule(nothing, "0 0 9 * * ?", name="t", calendar=calendar, misfire="fire_all")


every_kind = pytest.mark.parametrize("kind", DAMAGE)


@every_kind
def test_it_waits_and_says_why(scheduler, trigger, kind):
    with unreadable(kind) as row:
        obstacle = Cluster().obstacle(row)
        assert obstacle.kind == "unreadable"
        call_command("quartz", "list", stdout=(out := StringIO()))
        assert obstacle.sentence[:40] in out.getvalue()
        with pytest.raises(ValidationError, match="here"):
            row.preview()
        assert scheduler.advance(days=1) == []
        assert Trigger.objects.values_list("next_fire_time", "completed_at").get() == (at(hours=21), None)
    assert times(scheduler.advance(minutes=5)) == [at(hours=21)]


@every_kind
def test_every_page_opens_and_saves_other_fields(admin_client, trigger, kind):
    root = Visitor(admin_client)
    with unreadable(kind) as row:
        why = row.why_unreadable[:30]
        for address in (url("overview"), url("trigger"), url("jobdetail"), url(row), url(row.job)):
            assert why in root.open(address).text
        for address in (url("calendar"), url(row, "live"), url(row.job, "live"), url(row, "unschedule")):
            root.open(address)
        for each in (row, row.job, row.calendar):
            root.open(url(each, "delete"))
        assert root.open(url(row)).submit(priority="1").errors == {}
        assert root.open(url(row.job)).submit(description="Edited", triggers_0_jitter="2").errors == {}
        for calendar in Calendar.objects.all():
            assert root.open(url(calendar)).submit(description="Edited").errors == {}
    assert Trigger.objects.values_list("priority", "jitter", "calendar__description").get() == (
        1,
        2,
        "Edited",
    )


@every_kind
@pytest.mark.parametrize("what", ["trigger", "job", "stop"])
def test_the_times_of_a_pause_are_not_made_up_for(scheduler, trigger, kind, what):
    with unreadable(kind) as row:
        row = row if what == "trigger" else row.job
        row.stop() if what == "stop" else row.pause()
        assert Trigger.objects.get().state == "paused"
        scheduler.jump(days=3)
        row.resume()
        assert Trigger.objects.get().state == "waiting"
    assert Trigger.objects.get().preview(1) == [at(days=3, hours=21)]
    assert times(scheduler.advance(days=1)) == [at(days=3, hours=21)]


@every_kind
def test_unscheduling_records_the_overdue_fire_and_can_be_undone(scheduler, trigger, kind):
    with unreadable(kind) as row:
        scheduler.jump(days=1)
        assert row.unschedule()
    assert Execution.objects.values_list("status", "scheduled_time").get() == ("missed", at(hours=21))
    trigger.reschedule(trigger.schedule)
    assert times(scheduler.advance(days=1)) == [at(days=1, hours=21)]


@every_kind
@pytest.mark.parametrize("when", ["0 0 9 * * ?", "0 0 10 * * ?"])
def test_it_can_be_replaced(scheduler, trigger, kind, when):
    damaged(kind)
    assert scheduler.advance(days=1) == []
    schedule(nothing, when, name="t", replace=True)
    assert times(scheduler.advance(days=1))[-1] == Cron(when).next_after(at(days=1))


@pytest.mark.parametrize("kind", [kind for kind in OF_TRIGGER if kind != "on_excluded"])
@pytest.mark.parametrize("way", ["reschedule", "update", "admin"])
def test_it_can_be_given_another_schedule(scheduler, admin_client, trigger, kind, way):
    row = damaged(kind)
    if way == "reschedule":
        row.reschedule("0 0 10 * * ?")
    elif way == "update":
        Trigger.objects.update(schedule="0 0 10 * * ?")
    else:
        page = Visitor(admin_client).open(url(row))
        assert page.submit(kind="cron", expression="0 0 10 * * ?").errors == {}
    assert times(scheduler.advance(days=1)) == [at(hours=22)]


@every_kind
def test_an_edit_that_needs_its_fires_is_refused(trigger, kind):
    with unreadable(kind) as row:
        row.end_at = at(days=9)
        with pytest.raises(ValidationError, match="here"):
            row.save()
    assert Trigger.objects.values_list("next_fire_time", "end_at").get() == (at(hours=21), None)


@every_kind
def test_it_can_be_run_by_hand_and_deleted(scheduler, trigger, kind):
    row = damaged(kind)
    row.job.run_now()
    assert [run.status for run in scheduler.run_due()] == ["succeeded"]
    row.job.delete()
    row.calendar.delete()
    assert not Trigger.objects.exists()


@every_kind
@pytest.mark.parametrize("format", ["json", "xml"])
def test_a_dump_keeps_its_text(trigger, kind, format):
    with unreadable(kind):
        dump = serializers.serialize(format, [*Calendar.objects.all(), *Trigger.objects.all()])
        write(*DAMAGE[kind][:3], "[]")
        for row in serializers.deserialize(format, dump):
            row.save()


def test_an_unreadable_schedule_is_not_copied_to_another_trigger(trigger):
    with pytest.raises(ValidationError, match="Mars/Olympus"):
        schedule(nothing, damaged("zone").schedule)


@pytest.mark.parametrize(("before", "after", "day"), [([], ["TUE"], 6), (["TUE"], [], 5)])
def test_a_node_that_can_read_it_follows_an_edit_of_its_calendar(scheduler, trigger, before, after, day):
    Calendar.objects.update(exclude_weekdays=before)
    with unreadable("zone"):
        Calendar.objects.update(exclude_weekdays=after)
    assert times(scheduler.advance(days=2))[0] == utc(2027, 1, day, 9)
    assert set(Execution.objects.values_list("status", flat=True)) == {"succeeded"}


def test_a_calendar_edit_that_could_double_a_moved_fire_is_refused(trigger):
    Trigger.objects.update(on_excluded="previous")
    with unreadable("zone"), pytest.raises(ValidationError, match="t:t uses this calendar"):
        Calendar.objects.update(exclude_weekdays=["TUE"])


@pytest.mark.parametrize("kind", [*OF_CALENDAR, "base"])
def test_a_calendar_can_be_repaired_in_the_admin(scheduler, admin_client, trigger, kind):
    _, name, column, _ = DAMAGE[kind]
    damaged(kind)
    page = Visitor(admin_client).open(url(Calendar.objects.get(name=name)))
    assert "It can't be read here" in page.text
    page = page.submit(**{column: [] if kind == "weekdays" else ""}, exclude_annual="01-05")
    assert "changed successfully" in page.confirm().text
    assert times(scheduler.advance(days=2)) == [utc(2027, 1, 6, 9)]


@pytest.mark.parametrize("repair", ["calendar", "trigger"])
@pytest.mark.parametrize("on_excluded", ["skip", "next", "previous"])
@pytest.mark.parametrize("hours", [1, 60, 80, 100])
@pytest.mark.parametrize("when", ["0 0 9 ? * FRI", "0 0 9 * * ?"])
def test_a_repair_gives_the_fires_that_an_ordinary_edit_would(scheduler, when, hours, on_excluded, repair):
    for name in ("own", "sound"):
        Calendar.objects.create(name=name, exclude_dates=["2027-01-08"])
        schedule(nothing, when, name=name, calendar=name, on_excluded=on_excluded)
    scheduler.advance(hours=hours)
    write(*DAMAGE["country"])
    if repair == "calendar":
        Calendar.objects.update(exclude_dates=[], exclude_holidays="")
    else:
        Trigger.objects.update(calendar=None)
    scheduler.advance(days=14)
    repaired, sound = (
        list(Execution.objects.filter(job__name=name).order_by("pk").values_list("scheduled_time", "status"))
        for name in ("own", "sound")
    )
    assert repaired == sound != []


def test_a_calendar_whose_package_is_gone_says_so(trigger, monkeypatch):
    write(Calendar, "base", "exclude_holidays", "NZ")  # A code that no cache has seen.
    monkeypatch.setitem(sys.modules, "holidays", None)
    assert "pip install" in Cluster().obstacle(Trigger.objects.get()).sentence


def test_values_of_a_newer_release_stay_when_other_fields_are_saved(admin_client):
    detail = make_job(name="j")
    detail.add_trigger("@daily", name="t")
    write(JobDetail, "j", "overlap", "queue")
    write(Trigger, "t", "misfire", "newer")
    Execution.objects.create(job=detail, status="newer", scheduled_time=at())
    root = Visitor(admin_client)
    assert "newer" in root.open(url("execution")).text
    assert root.open(url(detail)).submit(description="Edited", triggers_0_priority="1").errors == {}
    assert Trigger.objects.values_list("misfire", "priority", "job__overlap").get() == ("newer", 1, "queue")


@pytest.mark.parametrize("stored", [False, True])
def test_a_sync_passes_over_what_another_node_declares_and_this_one_cannot_read(settings, stored):
    declared = declarations(settings, {"c": {}}, a={"when": Every(hours=1)}, b={"when": "@daily"})
    if stored:
        sync(declared)
    declared["jobs"][0]["when"] = [NEW_ZONE]
    declared["calendars"][0]["exclude_holidays"] = "XX"
    changes = sync(declared)
    assert sorted(change.key for change in changes if change.action == "skip") == ["DEFAULT.a", "c"]
    waiting = [trigger.name for trigger in Trigger.objects.order_by("name") if trigger.state == "waiting"]
    assert waiting == (["a", "b"] if stored else ["b"])


@pytest.mark.parametrize("kind", ["zone", "garbage"])
def test_a_sync_mends_a_declared_trigger(scheduler, settings, kind):
    declared = declarations(settings, t={"when": "0 0 9 * * ?"})
    sync(declared)
    damaged(kind)
    sync(declared)
    assert times(scheduler.advance(days=1)) == [at(hours=21)]
