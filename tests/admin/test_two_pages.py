"""Two people edit one row. Both edits stand, or the second is refused and keeps what was typed."""

from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import pytest
from django.db import connection, connections
from django.test import Client

from django_quartz import At, Cron, Every
from django_quartz.models import Calendar, JobDetail, Trigger
from tests.admin.pages import Visitor, url
from tests.admin.targets import jobs
from tests.support import at, make_job, utc

BERLIN, TOKYO = "Europe/Berlin", "Asia/Tokyo"
SAVED = "changed successfully"


@pytest.fixture
def two(root, scheduler):
    return lambda row: (root.open(url(row)), root.open(url(row)))


def test_days_that_two_pages_add_and_remove_all_count(two):
    calendar = Calendar.objects.create(
        name="business", exclude_dates=["2027-12-24", "2027-12-31"], exclude_weekdays=["SUN"]
    )
    first, second = two(calendar)

    first.submit(
        exclude_dates="2027-12-24\n2027-05-07", exclude_weekdays=["SAT", "SUN"], exclude_monthdays="1"
    )
    second.submit(
        exclude_dates="24.12.2027\n31.12.2027\n1.6.2027",
        exclude_weekdays=["FRI"],
        exclude_monthdays="15",
        exclude_annual="1 May",
    )

    calendar.refresh_from_db()
    assert calendar.exclude_dates == ["2027-05-07", "2027-06-01", "2027-12-24"]
    assert (calendar.exclude_weekdays, calendar.exclude_monthdays) == (["FRI", "SAT"], [1, 15])


@pytest.mark.parametrize(
    ("model", "field", "theirs", "mine", "named"),
    [
        ("calendar", "only_between", "09:00-17:00", "08:00-12:00", "Outside was changed to “09:00-17:00”"),
        ("calendar", "description", "", "Mine", "Description was cleared"),
        ("job", "retries", "0", "5", "Retries was changed to “0”"),
        ("job", "persist_data", "false", "true", "Persist data was changed to “No”"),
        ("job", "triggers-0-misfire", "skip", "fire_all", "was changed to “Run none”"),
        ("trigger", "end_at", "2027-02-01", "2027-03-01", "End was changed to “2027-02-01”"),
        ("trigger", "expression", "0 0 8 * * ?", "0 0 9 * * ?", "Schedule was changed to “At 08:00"),
    ],
)
def test_the_second_edit_of_one_field_is_told_of_the_first_and_may_then_replace_it(
    root, two, model, field, theirs, mine, named
):
    trigger = make_job().add_trigger("@daily")
    calendar = Calendar.objects.create(name="business", description="Old")
    row = {"calendar": calendar, "job": trigger.job, "trigger": trigger}[model]
    first, second = two(row)
    first.submit(**{field: theirs})

    refused = second.submit(**{field: mine})

    assert named in refused.text
    assert (refused.values[field], root.open(url(row)).values[field]) == ([mine], [theirs])
    assert SAVED in refused.submit().text
    assert root.open(url(row)).values[field] == [mine]


def test_a_refused_page_shows_the_other_persons_edits_and_undoes_none(two):
    first, second = two(make_job(timeout=5))
    first.submit(description="Theirs", paused=True, durable=False, recover="false", timeout="")

    refused = second.submit(description="Mine")

    shown = [refused.values[name] for name in ("paused", "durable", "recover", "timeout")]
    assert shown == [["on"], [], ["false"], [""]]
    refused.submit()
    stored = JobDetail.objects.values_list("description", "paused", "durable", "recover", "timeout").get()
    assert stored == ("Mine", True, False, False, None)


def test_the_same_edit_twice_is_no_clash(two):
    first, second = two(make_job().add_trigger("@daily"))

    for page in (first, second):
        assert SAVED in page.submit(expression="0 0 9 * * ?", tz=BERLIN, priority="1").text


def test_edits_that_do_not_bear_on_each_other_both_stand(two):
    first, second = two(make_job().add_trigger("@daily"))

    first.submit(end_at="2027-02-01 00:00", priority="1")
    second.submit(expression="@hourly", jitter="2")

    values = Trigger.objects.values_list("schedule", "end_at", "priority", "jitter").get()
    assert values == (Cron("@hourly"), utc(2027, 2, 1), 1, 2)


@pytest.mark.parametrize("prefix", ["", "triggers-0-"])
@pytest.mark.parametrize("order", [1, -1])
def test_an_expression_and_a_zone_come_together_once_the_second_person_has_seen_both(two, prefix, order):
    trigger = make_job().add_trigger(Cron("0 0 8 * * ?", BERLIN))
    first, second = two(trigger.job if prefix else trigger)
    theirs, mine = [{f"{prefix}expression": "0 0 9 * * ?"}, {f"{prefix}tz": TOKYO}][::order]
    first.submit(**theirs)
    between = Trigger.objects.get().schedule

    refused = second.submit(**mine)

    assert Trigger.objects.get().schedule == between
    assert [refused.values[prefix + name] for name in ("expression", "tz")] == [["0 0 9 * * ?"], [TOKYO]]
    refused.submit()
    assert Trigger.objects.get().schedule == Cron("0 0 9 * * ?", TOKYO)


@pytest.mark.parametrize(
    ("mine", "result"),
    [({"tz": TOKYO}, Every(days=2, tz=TOKYO)), ({"expression": "@hourly"}, Cron("@hourly", BERLIN))],
)
def test_an_edit_survives_another_persons_change_of_the_kind_of_schedule(two, mine, result):
    first, second = two(make_job().add_trigger(Cron("@daily", BERLIN)))
    first.submit(kind="every", interval="2 days")

    refused = second.submit(**mine)

    assert "Schedule was changed to “Every 2 days" in refused.text
    refused.submit()
    assert Trigger.objects.get().schedule == result


def test_a_new_zone_does_not_bring_back_an_old_end(two):
    first, second = two(make_job().add_trigger("@daily", end_at=utc(2027, 2, 1)))
    first.submit(end_at="2027-03-01 09:00")

    second.submit(tz=TOKYO).submit()

    assert Trigger.objects.get().end_at == utc(2027, 3, 1)


def test_a_time_typed_for_a_zone_that_has_since_changed_is_refused(two):
    first, second = two(make_job().add_trigger(At(at(days=3), BERLIN)))
    first.submit(tz=TOKYO)

    assert f"Time zone was changed to “{TOKYO}”" in second.submit(instant="2027-01-09 09:00").text


@pytest.mark.parametrize("old_end", [None, utc(2027, 2, 1)])
def test_a_zone_that_comes_with_the_expression_does_not_undo_a_new_end(two, old_end):
    first, second = two(make_job().add_trigger("@daily", end_at=old_end))
    first.submit(end_at="2027-03-01 09:00")

    refused = second.submit(expression=f"CRON_TZ={TOKYO} 0 9 * * *")

    assert "End was changed" in refused.text
    refused.submit()
    assert Trigger.objects.values_list("schedule", "end_at").get() == (
        Cron("0 9 * * *", TOKYO),
        utc(2027, 3, 1),
    )


@pytest.mark.parametrize("field", ["instant", "end_at"])
def test_the_same_time_in_another_zone_is_not_the_same_edit(two, field):
    first, second = two(make_job().add_trigger(At(at(days=3), BERLIN)))
    first.submit(**{field: "2027-03-01 09:00:00"}, tz=TOKYO)

    refused = second.submit(**{field: "2027-03-01 09:00:00"})

    assert f"Time zone was changed to “{TOKYO}”" in refused.text
    refused.submit(tz=BERLIN)
    trigger = Trigger.objects.get()
    assert (trigger.end_at or trigger.next_fire_time) == utc(2027, 3, 1, 8)


def test_data_rows_clash_only_over_the_same_key(two):
    rows = {"a": ("number", "1"), "b": ("number", "1"), "c": ("number", "1")}
    first, second = two(make_job(data={"a": 1, "b": 1, "c": 1}))
    first.submit(data={"a": ("number", "2"), "b": ("number", "2"), "new": ("text", "theirs")})

    refused = second.submit(data=rows | {"a": ("number", "3"), "c": ("number", "3"), "new": ("text", "mine")})

    for words in ("“a” was changed to “2”", "“c” was cleared", "“new” was changed to “theirs”"):
        assert words in refused.text
    assert "“b”" not in refused.text
    assert JobDetail.objects.get().data == {"a": 2, "b": 2, "new": "theirs"}
    refused.submit()
    assert JobDetail.objects.get().data == {"a": 3, "b": 2, "c": 3, "new": "mine"}


def test_a_key_that_each_run_writes_can_be_set_at_the_second_try(root, scheduler):
    job = make_job(jobs.count_fires, data={"cursor": 0})
    job.add_trigger(Every(minutes=1))
    page = root.open(url(job))

    for _ in range(2):
        scheduler.advance(minutes=2)
        page = page.submit(data={"cursor": ("number", "100")})

    assert JobDetail.objects.get().data == {"cursor": 100}


@pytest.fixture
def at_once(transactional_db, admin_user):
    """Opens a page for each (row, edits), and then saves them all together. Returns the answers."""
    if connection.vendor == "sqlite" and connection.is_in_memory_db():
        pytest.skip("Threads can't wait for each other in a database in memory.")

    def save_all(*saves):
        barrier, pages = Barrier(len(saves)), []
        for row, _edits in saves:
            client = Client()
            client.force_login(admin_user)
            pages.append(Visitor(client).open(url(row)))

        def save(page, edits):
            barrier.wait()
            try:
                page = page.submit(**edits)
                return page.confirm() if "Yes, save" in page.text else page
            finally:
                connections.close_all()

        with ThreadPoolExecutor(len(saves)) as pool:
            return list(pool.map(save, pages, (edits for _row, edits in saves)))

    return save_all


def test_days_that_are_added_at_the_same_moment_all_count(at_once):
    calendar = Calendar.objects.create(name="business")
    make_job().add_trigger(Cron("0 0 9 * 1 ? 2099"), calendar=calendar)
    days = [f"2099-01-0{day}" for day in range(1, 5)]

    pages = at_once(*((calendar, {"exclude_dates": day}) for day in days))
    for page in pages:  # Another's save may have changed what this one does.
        if "Yes, save" in page.text:
            page.confirm()

    assert Calendar.objects.get().exclude_dates == days
    assert Trigger.objects.get().next_fire_time == utc(2099, 1, 5, 9)


def test_of_edits_of_one_schedule_at_the_same_moment_one_is_saved_and_the_others_are_told(at_once):
    trigger = make_job().add_trigger("@daily")
    expressions = [f"0 0 {hour} * * ?" for hour in range(4)]
    fields = [(trigger, "expression"), (trigger.job, "triggers-0-expression")] * 2

    pages = at_once(*((row, {name: text}) for (row, name), text in zip(fields, expressions, strict=True)))

    (winner,) = (text for text, page in zip(expressions, pages, strict=True) if SAVED in page.text)
    assert Trigger.objects.get().schedule == Cron(winner)
    assert sum("after you opened this page" in page.text for page in pages) == 3


def test_keys_that_are_added_at_the_same_moment_all_count(at_once):
    job = make_job()

    at_once(*((job, {"data": {key: ("number", "1")}}) for key in "abcd"))

    assert JobDetail.objects.get().data == dict.fromkeys("abcd", 1)


def test_a_trigger_that_takes_a_calendar_while_that_is_edited_follows_the_edit(at_once):
    calendar, job = Calendar.objects.create(name="business"), make_job()
    job.add_trigger(Cron("0 0 9 * 1 ? 2099"))
    job.add_trigger(Cron("0 0 9 * 1 ? 2099"), calendar=calendar)

    _, page = at_once(
        (job, {"description": "Mine", "triggers_0_calendar": calendar.pk}),
        (calendar, {"exclude_dates": "2099-01-01"}),
    )
    if "Yes, save" in page.text:
        page.confirm()

    assert list(Trigger.objects.values_list("next_fire_time", flat=True)) == [utc(2099, 1, 2, 9)] * 2
