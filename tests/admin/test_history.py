"""The list of executions, a run's page and a job's figures."""

import logging
import re
from datetime import timedelta
from html import unescape

import pytest

from django_quartz import Every, job
from django_quartz.admin import lists
from django_quartz.admin.figures import Figures
from django_quartz.models import Execution, JobDetail, Node, Trigger
from django_quartz.store.membership import end_orphans
from django_quartz.testing import ManualScheduler
from tests.admin.pages import url
from tests.admin.situations import add_node
from tests.admin.targets import jobs
from tests.support import START, at, make_job

pytestmark = pytest.mark.usefixtures("scheduler")


def record(job, start, seconds=1, status="succeeded", **fields):
    """A run that began `start` minutes from START."""
    began = at(minutes=start)
    ended = None if seconds is None else began + timedelta(seconds=seconds)
    fields = {"scheduled_time": began, "started_at": began, "finished_at": ended, **fields}
    return Execution.objects.create(job=job, job_key=job.key, status=status, **fields)


def listed(visitor, **query):
    return list(visitor.open(url("execution"), **query).response.context["cl"].result_list)


def between(start, end):
    return {"from": start, "until": end}


def test_a_range_has_what_was_going_on_in_it_in_the_zone_that_the_page_names(root, settings):
    settings.TIME_ZONE = "America/New_York"  # START is 07:00 there.
    job, other = make_job(), make_job(name="other")
    after, _before = record(job, -179), record(job, -241)
    long, running = record(job, -3000, 3000 * 60), record(job, -200, None, "running")
    inside, others = record(job, -180, 5), record(other, -240)
    missed = record(job, -210, status="missed", started_at=None)
    dropped = record(job, -220, status="missed", started_at=None, finished_at=at(days=-9))
    record(job, -100, scheduled_time=at(minutes=-200))

    page = root.open(url("execution"), **between("3:00", "4am"))

    assert "Times are in America/New_York." in page.text
    assert "from 2027-01-04 03:00:00 EST until 2027-01-04 04:00:59 EST" in page.text
    assert set(page.response.context["cl"].result_list) == {long, running, inside, others, missed, dropped}
    assert listed(root, job=other.pk, **between("3:00", "4am")) == [others]
    assert listed(root, **between("", "2027-01-03")) == [long]
    assert after in listed(root, **between("3 hours ago", ""))
    assert listed(root, **between("2020-01-01", "2020-01-02")) == []


def test_a_range_that_cannot_be_read_lists_nothing_and_keeps_what_was_typed(root):
    record(make_job(), 0)

    page = root.open(url("execution"), status="succeeded", **between("<b>soon", ""))

    assert "“<b>soon” can't be read as a time" in page.text
    assert (page.values["from"], page.values["status"]) == (["<b>soon"], ["succeeded"])
    assert not page.response.context["cl"].result_list


def test_an_action_on_all_of_a_range_leaves_the_other_runs_alone(root):
    job = make_job()
    _early, inside = record(job, -120), record(job, -30)

    values = {"action": "run_again", "index": 0, "select_across": 1, "_selected_action": inside.pk}
    root.client.post(f"{url('execution')}?from=1+h+ago", values)

    assert [trigger.original_time for trigger in Trigger.objects.all()] == [inside.scheduled_time]


def test_runs_sort_by_start_lateness_and_duration_with_blanks_last(root):
    job = make_job()
    slow = record(job, -10, 50, due_at=at(minutes=-11))
    late = record(job, -30, 5, scheduled_time=at(minutes=-90))
    never = record(job, -20, status="skipped", started_at=None)
    retry = record(job, -5, 1, attempt=2, scheduled_time=at(days=-2), due_at=at(minutes=-5))
    running = record(job, -2, None, "running", due_at=at(minutes=-4))

    assert listed(root, o="3") == listed(root, o="-3")[::-1] == [late, never, slow, retry, running]
    assert listed(root, o="-4") == [late, running, slow, retry, never]
    assert listed(root, o="4") == [retry, slow, running, late, never]
    assert listed(root, o="-5", job=job.pk) == [running, slow, late, retry, never]
    assert listed(root, o="5") == [retry, late, slow, running, never]


def test_a_sorted_long_history_says_how_far_it_reaches_and_loses_no_run(root, monkeypatch):
    monkeypatch.setattr(lists, "MAX_LISTED", 3)
    job = make_job()
    runs = [record(job, minute, seconds) for minute, seconds in enumerate([9, 1, 5, 3, 4])]

    page = root.open(url("execution"), o="-5")

    assert "Only the newest 3 are sorted" in page.text
    assert list(page.response.context["cl"].result_list) == [runs[2], runs[4], runs[3]]
    assert f'href="?id__lt={runs[2].pk}&amp;o=-5"' in page.html
    assert listed(root, o="3") == runs[:3]
    assert f'href="?id__gt={runs[2].pk}&amp;o=3"' in root.open(url("execution"), o="3").html


def test_search_finds_a_name_as_shown_a_reason_of_any_status_and_a_node(root):
    job = make_job(name="Nightly Report")
    first = record(job, 0, node_name="Web-7.example")
    second = record(job, 1, status="skipped", reason=f"Fell due during run #{first.pk}")
    third = record(make_job(name="other"), 2, reason="100% of its Größe", node_name="web-8")
    third.job.delete()

    for term, found in {
        str(first): [first],
        f" default.nightly report#{second.pk} ": [second],
        f"#{third.pk}": [third],
        f"DEFAULT.other #{first.pk}": [],
        second.reason: [second],
        '"fell DUE"': [second],
        "0%": [third],
        "web-7": [first],
        "w_b": [],
        "größe": [third],
        "nightly WEB": [first],
        "DEFAULT.Other": [third],
    }.items():
        assert listed(root, q=term) == found, term
    assert second in listed(root, q=str(second.pk))


def test_runs_outside_the_schedule_are_marked_and_late_only_from_when_they_were_due(root, scheduler):
    make_job(jobs.fail, retries=1, retry_delay=3600).add_trigger(START)
    scheduler.jump(seconds=20)
    first, retry = scheduler.advance(days=2)
    first.run_again()
    make_job(name="other").run_now()
    scheduler.run_due()
    Trigger.objects.all().delete()

    text = root.open(url("execution")).text

    assert all(f"{mark} " in text.partition("Duration")[2] for mark in ("Retry, attempt 2", "Run again"))
    assert (text.count("on time"), text.count("20 s late"), text.count(" late ")) == (3, 1, 1)
    assert "2027-01-04 12:00:20 UTC for 2027-01-04 12:00:00 UTC" in text
    assert (listed(root, kind="regular"), listed(root, kind="retry")) == ([first], [retry])
    assert sorted(run.kind for run in listed(root, kind="by_hand")) == ["rerun", "run_now"]
    [rerun] = listed(root, kind="rerun")
    assert "2027-01-06 12:00:20 UTC on time" in root.open(url(rerun)).text


def test_each_attempt_links_to_those_beside_it_also_without_their_job(root, scheduler):
    make_job(jobs.fail, retries=2, retry_delay=60).run_now()
    [first] = scheduler.run_due()

    waiting = root.open(url(first))
    assert "After: Retry, attempt 2" in waiting.text
    assert url(Trigger.objects.get(kind="retry")) in waiting.html
    assert "data-final" not in waiting.html

    second, third = scheduler.advance(hours=1)
    JobDetail.objects.all().delete()
    page = root.open(url(second))
    assert f"Before: {first} Run now" in page.text
    assert f"After: {third} Retry, attempt 3" in page.text
    assert all(text in page.html for text in (url(first), url(third), "data-final"))

    Execution.objects.filter(pk=first.pk).delete()
    assert f"run #{first.pk}, which is no longer in the history" in root.open(url(second)).text


def test_a_lost_run_leads_to_its_recovery(root, scheduler):
    job = make_job(recover=True)
    lost = record(job, -90, None, "running", trigger=job.add_trigger("@daily"), node_id=0, recoverable=True)
    end_orphans()
    assert "After: Recovery, attempt 2" in root.open(url(lost)).text

    [recovery] = scheduler.run_due()

    assert f"After: {recovery} Recovery, attempt 2" in root.open(url(lost)).text
    assert all(text in root.open(url(recovery)).text for text in (f"Before: {lost}", "on time"))


def test_a_retry_that_was_cancelled_is_not_shown_as_coming(root, scheduler):
    job = make_job(jobs.fail, retries=1)
    job.run_now()
    [failed] = scheduler.run_due()
    job.stop()

    page = root.open(url(failed))

    assert "Cancelled" in page.text.partition("After: Retry, attempt 2")[2]
    assert "data-final" in page.html


def test_a_runs_page_shows_the_jobs_data_and_its_own_apart(root):
    with ManualScheduler(now=START, declared=["send-newsletter"]) as scheduler:
        newsletter = JobDetail.objects.get(name="send-newsletter")
        form = root.open(url(newsletter, "run"))
        form.submit(data={"subject": ("text", "Sale")})
        [run] = scheduler.run_due()

    text = root.open(url(run)).text
    assert (
        'when the run began { "subject": "News from the shop" } This run\'s data { "subject": "Sale" }'
        in text
    )
    assert all("context.job_data doesn't see them" in each for each in (text, form.text))
    assert run.result == "Sent issue 1, “Sale”."
    assert JobDetail.objects.get(pk=newsletter.pk).data == {"subject": "News from the shop", "issue": 1}


def test_an_old_run_does_not_pass_off_its_own_data_as_the_jobs(root):
    run = record(make_job(), 0, data={"a": 1, "b": 2}, trigger_data={"b": 2})

    assert 'began { "a": 1 } Whether the job had values of its own' in root.open(url(run)).text


@job
def chatter(lines: int):
    for _ in range(lines):
        logging.getLogger(__name__).warning("€" * 100)


@pytest.mark.parametrize(("lines", "is_cut"), [(150, False), (300, True)])
def test_a_log_says_when_its_beginning_is_gone(root, scheduler, lines, is_cut):
    make_job(chatter).run_now({"lines": lines})
    [run] = scheduler.run_due()

    assert ("only the last 64 KB are kept" in root.open(url(run, "live")).text) is is_cut


def test_a_jobs_page_has_its_success_rate_and_usual_durations(root, staff):
    job = make_job()
    for seconds in range(1, 21):
        record(job, seconds, seconds * 1.5)
    failed = record(job, 30, 0, "failed")
    record(job, 31, 100, "stopped")
    record(job, 32, status="skipped", started_at=None)
    record(job, 33, None, "running")

    page = root.open(url(job))

    assert "The last 22 runs Success rate 95% 20 of 21" in page.text
    assert "Median duration 15 s of the successes Slow duration 28 s" in page.text
    assert "Longest run 1 min 40 s" in page.text
    assert url(failed) in page.html
    assert url(failed) not in staff("view_jobdetail").open(url(job)).html


def test_a_slowdown_stands_out_in_the_chart_even_beside_a_run_that_hung():
    job = make_job()
    for minute, seconds in enumerate([2] * 20 + [7200] + [2] * 20 + [6] * 6):
        record(job, minute, seconds)

    figures = Figures(job.pk)

    heights = [float(bar.height.removesuffix("%")) for bar in figures.bars()]
    assert heights[-1] > 60 > 25 > heights[0] > 15
    assert [index for index, bar in enumerate(figures.bars()) if bar.is_cut] == [20]
    assert "now takes about 6.0 s, and used to take 2.0 s" in figures.slowdown


@pytest.mark.parametrize(("status", "rate"), [("succeeded", "100%"), ("failed", "0%"), ("stopped", "-")])
def test_runs_that_all_took_no_time_still_have_figures(root, status, rate):
    job = make_job()
    for minute in range(12):
        record(job, minute, 0, status)

    text = root.open(url(job)).text

    assert f"Success rate {rate}" in text
    assert "slowed down" not in text


def test_the_figures_are_of_the_latest_runs(scheduler):
    job = make_job()
    record(job, -1, status="failed")
    job.add_trigger(Every(seconds=1, repeat=99))
    scheduler.advance(minutes=2)

    assert (Figures(job.pk).success_rate, len(Figures(job.pk).bars())) == (100, 100)


def test_a_run_without_an_end_lasts_until_now_or_its_silent_nodes_last_heartbeat(root, scheduler):
    job, doomed = make_job(), add_node("doomed", last_heartbeat=at(seconds=30))
    scheduler.jump(hours=1)
    alive = Node.objects.get(name="manual")
    silent, going = (record(job, 0, None, "running", node_id=node.pk) for node in (doomed, alive))
    gone, ended = record(job, 0, None, "running", node_id=0), record(job, 0, 60)

    assert listed(root, **between("2030-01-01", "")) == []
    assert listed(root, **between("now", "")) == [going]
    assert listed(root, **between("12:00:30", "")) == [ended, going, silent]
    assert gone in listed(root, **between("12:00", ""))
    assert listed(root, o="-5") == [going, ended, silent, gone]


@pytest.mark.parametrize("name", ["run #{}", "Run #{}:", "run {}", "RUN#{}.", "run DEFAULT.job #{}"])
def test_a_run_is_found_as_sentences_name_it(root, name):
    run, _other = record(make_job(), 0), record(make_job(name="other"), 1)

    assert listed(root, q=name.format(run.pk)) == [run]


@pytest.fixture
def short_reach(monkeypatch):
    monkeypatch.setattr("django_quartz.admin.history_search.MAX_SEARCHED", 3)


@pytest.mark.usefixtures("short_reach")
def test_a_search_for_words_says_how_far_it_has_looked_and_leads_on(root):
    job = make_job()
    runs = [record(job, minute, reason="supplier" * (minute in (0, 3, 4))) for minute in range(7)]

    found, address = [], f"{url('execution')}?q=supplier"
    for _ in range(2):
        page = root.open(address)
        assert "Only the newest 3 runs were searched" in page.text
        found += page.response.context["cl"].result_list
        address = url("execution") + unescape(re.search(r'href="([^"]+)">Search older', page.html)[1])
    page = root.open(address)

    assert [*found, *page.response.context["cl"].result_list] == [runs[4], runs[3], runs[0]]
    assert "were searched" not in page.text
    assert f"Only runs before #{runs[1].pk} are listed. Show all runs" in page.text
    assert 'href="?q=supplier">Show all runs' in page.html
    assert listed(root, q="supplier", **between("", "today 12:02")) == [runs[0]]
    assert "Only the oldest 3 runs" in root.open(url("execution"), q="supplier", o="3").text
    assert listed(root, q="supplier", o="3") == [runs[0]]


@pytest.mark.usefixtures("short_reach")
def test_a_jobs_key_and_a_runs_name_are_found_however_old(root):
    old, busy = record(make_job(name="Former"), 0), make_job(name="busy")
    for minute in range(5):
        record(busy, minute)
    similar = record(make_job(name="Former too"), 9)

    for term in ("DEFAULT.Former", " default.former", "“former”"):
        assert listed(root, q=term) == [similar, old]
    assert "and all those of DEFAULT.Former." in root.open(url("execution"), q="former").text
    assert listed(root, q=str(old)) == [old]
    assert old in listed(root, q=str(old.pk))
    assert listed(root, q="former", status="failed") == []
