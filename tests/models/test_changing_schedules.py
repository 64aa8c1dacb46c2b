"""Every way to change a schedule follows the rule of reschedule()."""

import re
from datetime import datetime, timedelta

import pytest

from django_quartz import Every, schedule
from django_quartz.admin.forms.schedules import TriggerScheduleField
from django_quartz.declared.sync import sync
from django_quartz.models import Trigger
from tests.admin.pages import Visitor, in_full, url
from tests.support import START, at, declarations, nothing

WAYS = ["reschedule", "save", "update", "schedule", "add_trigger", "declaration", "admin"]


@pytest.fixture(params=WAYS)
def give(request, scheduler, admin_client, settings):
    """Makes a trigger with the first schedule that it is given, and changes it to each later one."""
    way = request.param

    def give(when):
        trigger = Trigger.objects.first()
        if way == "declaration":
            sync(declarations(settings, t={"when": when}))
        elif trigger is None or way == "schedule":
            schedule(nothing, when, name="t", replace=True)
        elif way == "reschedule":
            trigger.reschedule(when)
        elif way == "save":
            trigger.schedule = when
            trigger.save()
        elif way == "update":
            Trigger.objects.update(schedule=when)
        elif way == "add_trigger":
            trigger.job.add_trigger(when, name="t", replace=True)
        else:
            typed = TriggerScheduleField().editor_for(when).initial
            page = Visitor(admin_client).open(url(trigger)).submit(**typed)
            if "Yes, save" in page.text:  # Repeats that count from now.
                page = page.confirm()
            assert "changed successfully" in page.text
        return Trigger.objects.get()

    return give


@pytest.mark.parametrize("minutes", [190, 470, 6000])
def test_new_repeats_count_from_now(scheduler, give, minutes):
    give(Every(days=1))
    scheduler.advance(minutes=minutes)
    give(Every(hours=2, repeat=4))
    runs = scheduler.advance(days=2)
    assert [run.scheduled_time for run in runs] == [at(minutes=minutes, hours=2 * n) for n in range(5)]


def test_new_repeats_are_all_there_at_the_instant_of_a_fire(scheduler, give):
    give(Every(hours=1))
    scheduler.advance(hours=3)
    give(Every(hours=2, repeat=4))
    assert len(give(Every(hours=2, repeat=4)).preview(9)) == 5


def test_an_endless_interval_keeps_its_start(scheduler, give):
    give(Every(weeks=2))
    scheduler.advance(days=3)
    trigger = give(Every(weeks=3))
    assert (trigger.start_at, trigger.preview(2)) == (START, [at(weeks=3), at(weeks=6)])


def test_the_same_schedule_keeps_its_count(scheduler, give):
    give(Every(hours=1, repeat=3))
    scheduler.advance(minutes=90)
    assert give(Every(hours=1, repeat=3)).preview() == [at(hours=2), at(hours=3)]


@pytest.mark.parametrize("way", ["save", "replace"])
def test_repeats_count_from_a_start_that_is_given_with_them(scheduler, way):
    trigger = schedule(nothing, Every(days=1), name="t")
    scheduler.advance(minutes=190)
    if way == "save":
        trigger.schedule, trigger.start_at = Every(hours=2, repeat=2), at(hours=1)
        trigger.save()
    else:
        trigger = schedule(nothing, Every(hours=2, repeat=2), name="t", start_at=at(hours=1), replace=True)
    assert trigger.preview() == [at(hours=5)]


def test_repeats_that_were_given_while_unscheduled_count_from_the_rescheduling(scheduler):
    trigger = schedule(nothing, Every(days=1))
    scheduler.advance(minutes=10)
    trigger.unschedule()
    Trigger.objects.update(schedule=Every(hours=1, repeat=2))
    scheduler.advance(minutes=80)
    trigger.reschedule(Every(hours=1, repeat=2))
    assert trigger.preview() == [at(minutes=90 + 60 * n) for n in range(3)]


def test_a_name_that_has_run_out_starts_afresh(scheduler):
    schedule(nothing, at(hours=1), name="t")
    scheduler.advance(days=3)
    assert schedule(nothing, Every(weeks=3), name="t", replace=True).next_fire_time == at(days=3)


@pytest.mark.parametrize("unscheduled", [False, True])
def test_the_editors_words_agree_with_its_preview_and_with_saving(scheduler, admin_client, unscheduled):
    trigger = schedule(nothing, Every(days=1))
    scheduler.advance(minutes=230)
    if unscheduled:
        trigger.unschedule()
    page = Visitor(admin_client).open(url(trigger))
    typed = {"interval": "2 hours", "repeat": "2"}

    query = in_full({**page.values, "id": trigger.pk, **typed})
    html = admin_client.get(url("trigger", "preview"), query).json()["html"]
    page.submit(**typed).confirm()

    fires = [scheduler.now + timedelta(hours=2 * n) for n in range(3)]
    assert "3 times in all" in html
    assert re.findall('datetime="(.*?)"', html) == [fire.isoformat() for fire in fires]
    assert Trigger.objects.get().preview() == fires


def test_an_interval_keeps_a_start_that_is_still_to_come(scheduler, give):
    give(Every(weeks=2))
    Trigger.objects.update_locked(
        start_at=at(days=30), next_fire_time=at(days=30), next_nominal_time=at(days=30)
    )
    # A declaration that names no start has none to come.
    start = START if Trigger.objects.get().declared else at(days=30)
    for _twice in range(2):
        assert give(Every(weeks=3)).preview(2) == [start, start + timedelta(weeks=3)]


@pytest.mark.parametrize("way", ["update", "replace"])
def test_repeats_count_from_the_present_start_if_it_is_given_again(scheduler, way):
    schedule(nothing, Every(hours=1), name="t")
    scheduler.advance(hours=5)
    if way == "update":
        Trigger.objects.update(schedule=Every(hours=2, repeat=4), start_at=START)
    else:
        schedule(nothing, Every(hours=2, repeat=4), name="t", start_at=START, replace=True)
    assert Trigger.objects.get().preview() == [at(hours=6), at(hours=8)]


@pytest.mark.parametrize("whose", ["trigger", "job"])
@pytest.mark.parametrize("minutes", [1, 600])
def test_repeats_that_were_given_during_a_pause_count_from_its_end(scheduler, give, whose, minutes):
    trigger = give(Every(days=1))
    scheduler.advance(hours=5)
    paused = trigger if whose == "trigger" else trigger.job
    paused.pause()
    give(Every(hours=1, repeat=2))
    scheduler.advance(minutes=minutes)
    fires = [scheduler.now + timedelta(hours=n) for n in range(3)]
    assert Trigger.objects.get().preview() == fires
    paused.resume()
    assert [run.scheduled_time for run in scheduler.advance(days=1)] == fires


@pytest.mark.parametrize("start", [START, at(hours=1)])
def test_a_pause_moves_neither_a_count_that_has_begun_nor_a_start_that_was_chosen(scheduler, start):
    trigger = schedule(nothing, Every(hours=1, repeat=3), start_at=start)
    scheduler.advance(minutes=10)
    trigger.pause()
    scheduler.jump(hours=2)
    trigger.resume()
    assert (trigger.start_at, trigger.next_fire_time) == (start, at(hours=3))


def previewed(client, page, trigger, typed):
    query = in_full({**page.values, "id": trigger.pk, **typed})
    html = client.get(url("trigger", "preview"), query).json()["html"]
    return html, [datetime.fromisoformat(time) for time in re.findall('datetime="(.*?)"', html)]


@pytest.mark.parametrize("unscheduled", [False, True])
@pytest.mark.parametrize(
    ("repeat", "words", "count"), [(4, "5 times in all, of which 3 are left", 3), (20, "counted from", 5)]
)
def test_the_editor_counts_from_a_typed_start_and_says_so(
    scheduler, admin_client, unscheduled, repeat, words, count
):
    trigger = schedule(nothing, Every(days=1))
    scheduler.advance(minutes=230)
    if unscheduled:
        trigger.unschedule()
    page = Visitor(admin_client).open(url(trigger))
    typed = {"interval": "2 hours", "repeat": str(repeat), "start_at": at(hours=1).isoformat()}

    html, shown = previewed(admin_client, page, trigger, typed)
    answered = page.submit(**typed)
    if unscheduled:
        answered.confirm()

    assert words in html
    assert shown == Trigger.objects.get().preview() == [at(hours=5 + 2 * n) for n in range(count)]


@pytest.mark.parametrize("unscheduled", [False, True])
def test_a_second_page_rewinds_no_new_schedule(scheduler, admin_client, unscheduled):
    trigger = schedule(nothing, Every(days=1))
    scheduler.advance(hours=1)
    if unscheduled:
        trigger.unschedule()
    first, second, third = (Visitor(admin_client).open(url(trigger)) for _ in range(3))
    first.submit(interval="2 hours", repeat="2").confirm()
    scheduler.advance(hours=1)

    second.submit(priority="9")
    assert Trigger.objects.get().preview() == [at(hours=3), at(hours=5)]

    typed = {"interval": "3 hours", "repeat": "1"}
    refused = third.submit(**typed)
    _html, shown = previewed(admin_client, refused, trigger, {"shown": ""})  # The page's script sends none.
    assert "Schedule was changed to “Every 2 hours" in refused.text
    refused.submit().confirm()
    trigger.refresh_from_db()
    assert (shown, trigger.preview(), trigger.priority) == ([at(hours=2), at(hours=5)], shown, 9)


def test_a_second_page_undoes_no_unscheduling_that_it_did_not_show(scheduler, admin_client):
    trigger = schedule(nothing, Every(days=1))
    page = Visitor(admin_client).open(url(trigger))
    trigger.unschedule()
    html, _shown = previewed(admin_client, page, trigger, {"interval": "2 hours"})
    page.submit(interval="2 hours")
    assert "If it were rescheduled" in html
    assert Trigger.objects.get().state == "complete"
