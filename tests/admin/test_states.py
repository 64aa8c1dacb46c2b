"""Every page and `quartz list` give the same account, with the true reason first."""

import json
import re
from datetime import timedelta

import pytest
from django.core.management import CommandError

from django_quartz import Cron, Every, JobExecutionError, job, schedule
from django_quartz.health import Cluster, job_statuses
from django_quartz.models import Calendar, Execution, JobDetail, Node, Trigger
from tests.admin.pages import url
from tests.admin.situations import add_node, quartz, start_run
from tests.admin.targets import jobs
from tests.support import START, at, make_job, nothing

pytestmark = pytest.mark.usefixtures("scheduler")


def accounts(root, trigger):
    """What each place that shows a trigger says."""
    pages = [url("jobdetail"), url(trigger.job), url("trigger"), url(trigger)]
    return [*(root.open(address).text for address in pages), quartz("list")]


def badges(root, trigger):
    """The first badge of each list and live part, below the box of open alerts."""
    pages = [url("jobdetail"), url(trigger.job, "live"), url("trigger"), url(trigger, "live")]
    htmls = [re.sub(r'(?s)id="quartz-alerts".*?</section>', "", root.open(address).html) for address in pages]
    return {html.split('class="quartz-badge')[1].split("</span>")[1].strip() for html in htmls}


@pytest.fixture
def hourly():
    return make_job().add_trigger(Every(hours=1), name="hourly")


def test_a_run_on_the_only_node_is_not_called_running_once_that_is_silent(root, scheduler, hourly):
    node = add_node("doomed", last_heartbeat=at(seconds=7))
    run = start_run(hourly, node)
    scheduler.jump(minutes=1)
    Node.objects.exclude(pk=node.pk).delete()

    others = [url("overview"), url("execution"), url(run), url("node"), url(node)]
    texts = [*accounts(root, hourly), *(root.open(address).text for address in others)]
    for text in (*texts, quartz("history"), quartz("run", "job")):
        assert "silent since 2027-01-04 12:00:07 UTC" in text
        assert "No node is alive" in text
        assert "▸ Running" not in text
        assert "waits for run" not in text
    assert 'title="Node silent, ' in root.open(url("jobdetail")).html
    assert root.open(url(run)).response.context["duration"] == timedelta(seconds=7)


def test_beside_a_live_node_the_silent_one_comes_before_the_wait_for_its_run(root, scheduler, hourly):
    run = start_run(hourly, add_node("frozen"))
    scheduler.jump(minutes=1)

    for text in accounts(root, hourly):
        assert "The node frozen has been silent since" in text
        assert "No node is alive" not in text
        assert "waits for run" not in text
    Node.objects.filter(name="frozen").delete()
    assert "The node frozen has been taken for dead" in root.open(url(run)).text


def test_a_silent_node_is_named_where_it_alone_has_the_code(scheduler, hourly):
    add_node("special")
    scheduler.jump(minutes=1)
    Node.objects.filter(name="manual").update(targets=[])

    assert Cluster().obstacle(hourly).sentence.startswith("The node special has been silent")


def test_a_stalled_node_is_the_reason_and_not_the_run_that_it_has_yet_to_end(root, hourly):
    start_run(hourly)
    Node.objects.update(dispatcher_stalled=True)

    assert "have stalled. Restart them." in root.open(url(hourly)).text


def test_a_stuck_run_is_the_reason_everywhere_and_its_page_shows_where_it_hangs(root, hourly):
    run = start_run(hourly, stop_cause="timeout", stuck_at=START, error="in recv")

    for text in accounts(root, hourly):
        assert f"#{run.pk}" in text
        assert "stuck" in text
    assert "It has run past its timeout. It has been stuck since" in root.open(url(run)).text
    assert "Where it got stuck in recv" in root.open(url(run)).text
    hourly.job.pause()
    assert "It has been stuck since" in quartz("list")

    Execution.objects.update(status="failed", finished_at=START, overlap_lock=None, error="OSError")
    assert "Traceback OSError" in root.open(url(run)).text


@pytest.mark.parametrize(
    ("in_process", "sentence"),
    [(True, "ended 3 s after the request, its process is killed"), (False, "a thread can't be killed")],
)
def test_a_pending_stop_says_what_ends_the_run(root, settings, hourly, in_process, sentence):
    settings.QUARTZ = {"KILL_AFTER": 3}
    run = start_run(hourly, in_process=in_process)

    assert sentence in quartz("stop", "job")
    assert sentence in root.open(url(run)).text


def test_a_job_waits_for_an_abandoned_process_until_it_is_killed(root, hourly):
    run = start_run(hourly, status="abandoned", finished_at=START, in_process=True)

    for text in (*accounts(root, hourly), root.open(url(run)).text):
        assert "until its node has killed its process" in text


@pytest.mark.parametrize(
    ("stuck", "busy", "counts", "obstacle", "is_healthy"),
    [
        (0, 2, "2 of 2 busy", "busy", True),
        (2, 1, "1 of 2 busy, 2 stuck", None, True),
        (2, 2, "2 of 2 busy, 2 stuck", "busy", True),
        (3, 0, "0 of 1 busy, 3 stuck", None, False),
        (3, 1, "1 of 1 busy, 3 stuck", "stuck", False),
        (4, 0, "0 of 0 busy, 4 stuck", "stuck", False),
    ],
)
def test_threads_are_counted_with_their_spares(root, hourly, stuck, busy, counts, obstacle, is_healthy):
    Node.objects.update(threads=2, stuck_threads=stuck)
    other = make_job(name="other").add_trigger(at(days=1))
    if stuck:  # The others are held by abandoned runs.
        start_run(other, overlap_lock=None, stop_cause="request", stuck_at=START)
    for _ in range(busy):
        start_run(other, overlap_lock=None)

    for address in (url("overview"), url("node"), url(Node.objects.get())):
        assert counts in root.open(address).text
    assert (counts in quartz("list")) == bool(stuck)
    assert getattr(Cluster().obstacle(hourly), "kind", None) == obstacle
    assert ("too many are stuck" in quartz("list")) == (obstacle == "stuck")
    if is_healthy:
        assert quartz("health", "--node", "manual").startswith("Healthy")
    else:
        with pytest.raises(CommandError, match=f"stuck threads than spares.*has {stuck}, and THREADS is 2"):
            quartz("health", "--node", "manual")


@pytest.mark.urls("tests.cluster.site.urls")
def test_the_health_view_fails_for_the_node_that_has_no_spare_left(client):
    add_node("clogged", threads=2, stuck_threads=3)

    assert client.get("/health/", {"node": "manual"}).status_code == 200
    for query in ({}, {"node": "clogged"}):
        response = client.get("/health/", query)
        assert response.status_code == 503
        assert response.json()["problems"] == ["A node has more stuck threads than spares."]


def test_a_sent_reminder_says_so_also_after_its_job_is_unscheduled(root, scheduler):
    trigger = schedule(nothing, at(minutes=1))
    [run] = scheduler.advance(minutes=2)

    assert badges(root, trigger) == {"Succeeded"}
    trigger.job.unschedule()
    assert badges(root, trigger) == {"Succeeded"}
    for text in accounts(root, trigger):
        assert f"run #{run.pk} ended on 2027-01-04 12:01:00 UTC" in text
    [row] = json.loads(quartz("list", "--json"))
    assert (row["state"], row["status"]) == ("complete", "succeeded")


@pytest.mark.parametrize("late", [0, 120])
def test_a_cancelled_reminder_says_so(root, scheduler, late):
    trigger = schedule(nothing, at(minutes=1))
    scheduler.jump(minutes=late)
    trigger.unschedule()

    assert badges(root, trigger) == {"Cancelled"}
    assert "cancelled" in quartz("list")


def test_a_reminder_that_was_sent_and_given_a_new_time_can_still_be_cancelled(root, scheduler):
    trigger = schedule(nothing, START)
    scheduler.run_due()
    trigger.reschedule(at(hours=1))
    trigger.unschedule()

    assert badges(root, trigger) == {"Cancelled"}


def test_a_one_off_follows_its_attempts(root, scheduler):
    trigger = make_job(jobs.fail, retries=1, retry_delay=60).add_trigger(START)
    scheduler.run_due()
    assert "Retrying" in root.open(url(trigger, "live")).text

    scheduler.advance(minutes=2)
    assert "✕ Failed" in root.open(url("jobdetail")).text
    assert "✕ Failed It has fired" in root.open(url(trigger)).text


def test_a_one_off_is_running_while_its_run_is(root, scheduler):
    trigger = make_job(job(lambda: sorted(badges(root, trigger)))).add_trigger(START)

    assert scheduler.run_due()[0].result == ["Running"]


def test_a_one_off_that_was_missed_or_that_a_calendar_dropped_says_so(root, scheduler):
    calendar = Calendar.objects.create(name="days")
    dropped = make_job().add_trigger(at(days=1), calendar=calendar)
    calendar.exclude_dates = ["2027-01-05"]
    calendar.save()
    assert badges(root, dropped) == {"Missed"}

    late = make_job(name="late").add_trigger(at(minutes=1), misfire="skip")
    scheduler.jump(hours=1)
    scheduler.run_due()
    assert "Missed Its fire for 2027-01-04 12:01:00 UTC didn't run." in root.open(url(late)).text


@pytest.mark.parametrize("flag", ["unschedule_firing_trigger", "unschedule_all_triggers"])
@pytest.mark.parametrize("fired_before", [0, 5_000])
def test_a_job_that_unscheduled_itself_says_so_until_a_person_does(root, scheduler, flag, fired_before):
    @job
    def gives_up():
        raise JobExecutionError("x" * 900, **{flag: True})

    trigger = make_job(gives_up).add_trigger(Every(hours=1))
    Trigger.objects.update_locked(times_fired=fired_before)
    [run] = scheduler.advance(minutes=1)

    assert badges(root, trigger) == {"Unscheduled itself"}
    for text in accounts(root, trigger):
        assert f"The job's own code unscheduled it, in run #{run.pk}." in text

    trigger.reschedule(Every(hours=2))
    trigger.unschedule()
    assert badges(root, trigger) == {"Unscheduled"}


def test_giving_up_on_the_job_explains_its_other_triggers_but_not_one_that_had_fired(root, scheduler):
    @job
    def gives_up(fail=False):
        if fail:
            raise JobExecutionError("No more.", unschedule_all_triggers=True)

    detail = make_job(gives_up)
    sent, daily = detail.add_trigger(START), detail.add_trigger("@daily")
    detail.add_trigger(at(minutes=1), data={"fail": True})
    scheduler.advance(minutes=2)

    assert "Succeeded" in root.open(url(sent, "live")).text
    assert "Unscheduled itself" in root.open(url(daily, "live")).text


def test_a_counted_trigger_that_has_run_out_is_complete(root, scheduler):
    trigger = make_job().add_trigger(Every(minutes=1, repeat=1))
    scheduler.advance(minutes=5)

    assert badges(root, trigger) == {"Complete"}
    assert "It last fired for 2027-01-04 12:01:00 UTC." in quartz("list")


def test_a_job_whose_only_trigger_is_paused_does_not_claim_to_be_paused_itself(hourly):
    hourly.pause()

    assert "The job isn't paused" in job_statuses([hourly.job], Cluster())[0].state.sentence
    assert "The job isn't paused" in quartz("resume", "job")


def test_the_queries_for_complete_triggers_do_not_grow_with_them(scheduler, django_assert_max_num_queries):
    for _ in range(30):
        schedule(nothing, START)
    scheduler.run_due()

    with django_assert_max_num_queries(10):
        assert quartz("list").count("succeeded") == 30


@pytest.mark.parametrize(("order", "first"), [("", "ab"), ("4", "ab"), ("-4", "ba")])
def test_triggers_without_a_next_fire_sort_last_either_way(root, order, first):
    detail = make_job()
    for name, hours in zip("cpba", (1, 2, 4, 3), strict=True):
        detail.add_trigger(START + timedelta(hours=hours), name=name)
    detail.triggers.get(name="c").unschedule()
    detail.triggers.get(name="p").pause()

    page = root.open(url("trigger"), **{"o": order} if order else {})

    assert "".join(row.name for row in page.response.context["cl"].result_list) == f"{first}pc"


@job
def gives_up_if_told(context):
    if flag := context.job_data.get("flag"):
        raise JobExecutionError("No more.", **{flag: True})


@pytest.mark.parametrize("flag", ["unschedule_firing_trigger", "unschedule_all_triggers"])
@pytest.mark.parametrize("overlap", ["wait", "allow"])
def test_that_a_job_unscheduled_itself_outlasts_later_runs_and_its_history(root, scheduler, flag, overlap):
    detail = make_job(gives_up_if_told, data={"flag": flag}, overlap=overlap)
    trigger = detail.add_trigger(Every(hours=1))
    by_hand = detail.add_trigger("@daily")
    by_hand.unschedule()
    Trigger.objects.update_locked(times_fired=5_000)
    [run] = scheduler.advance(minutes=1)
    JobDetail.objects.update(data={})
    detail.run_now()
    scheduler.advance(minutes=1)

    assert url(run) in root.open(url(trigger, "live")).html
    assert "Unscheduled itself" not in root.open(url(by_hand, "live")).text
    Execution.objects.all().delete()
    page = root.open(url(trigger, "live"))
    assert f"Unscheduled itself The job's own code unscheduled it, in run #{run.pk}." in page.text
    assert url(run) not in page.html

    trigger.unschedule()
    assert "Unscheduled itself" not in root.open(url(trigger, "live")).text


def test_a_one_off_that_gave_up_and_was_run_again_says_how_that_ended(root, scheduler):
    trigger = make_job(gives_up_if_told, data={"flag": "unschedule_firing_trigger"}).add_trigger(START)
    [run] = scheduler.run_due()
    assert badges(root, trigger) == {"Unscheduled itself"}

    JobDetail.objects.update(data={})
    run.run_again()
    scheduler.run_due()
    assert badges(root, trigger) == {"Succeeded"}


def test_the_list_says_each_thing_once_and_in_the_admins_words(scheduler, hourly):
    make_job(name="bare")
    run = start_run(hourly, add_node("doomed"))
    scheduler.jump(minutes=1)
    Node.objects.filter(name="manual").delete()

    note = json.loads(quartz("list", "--json").partition("] Node")[0] + "]")[1]["note"]

    assert [note.count(text) for text in (f"#{run.pk}", "has been silent", "No node is alive")] == [1, 1, 1]
    assert "DEFAULT.bare - not scheduled" in quartz("list")


def test_a_triggers_page_has_its_fires_in_its_own_zone(root):
    trigger = make_job().add_trigger(Cron("0 0 9 * * ?", tz="America/New_York"))

    assert "Next fire 2027-01-04 09:00:00 EST" in root.open(url(trigger, "live")).text
