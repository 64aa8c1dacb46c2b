import pytest

from django_quartz import Every, schedule
from django_quartz.admin import lanes, lists
from django_quartz.health import Cluster
from django_quartz.models import Execution, JobDetail, Node
from tests.admin.pages import url
from tests.admin.targets import jobs
from tests.support import START, at, make_job, nothing

pytestmark = pytest.mark.usefixtures("scheduler")


def listed(visitor, model, **query):
    return [str(row) for row in visitor.open(url(model), **query).response.context["cl"].result_list]


def start_run(job, **fields):
    fields |= {"scheduled_time": START, "started_at": START, "node_id": Node.objects.get().pk}
    return Execution.objects.create(job=job, job_key=job.key, status="running", **fields)


def test_the_job_list_shows_state_schedule_next_fire_and_the_last_ten_runs(root, scheduler):
    job = make_job()
    job.add_trigger(Every(minutes=1))
    job.add_trigger("@daily")
    runs = scheduler.advance(minutes=14)

    page = root.open(url("jobdetail"))

    assert "Waiting Every minute and 1 more trigger in 1 min" in page.text
    links = [attrs["href"] for _tag, attrs in page.tags if attrs.get("title", "").startswith("Succeeded")]
    assert links == [url(run) for run in runs[-10:]]


def test_standing_jobs_come_before_one_offs_and_both_can_be_found(root):
    schedule(nothing, at(days=1), name="a-one-off")
    make_job(name="Zebra", group="zoo", description="Feeds the animals").pause()

    assert listed(root, "jobdetail") == ["zoo.Zebra", "DEFAULT.a-one-off"]
    for query in (
        {"q": "ZOO.zeb"},
        {"q": "animals feeds"},
        {"state": "paused"},
        {"group": "zoo"},
    ):
        assert listed(root, "jobdetail", **query) == ["zoo.Zebra"]
    for query in ({"q": "one-off"}, {"kind": "one_off"}, {"state": "waiting"}):
        assert listed(root, "jobdetail", **query) == ["DEFAULT.a-one-off"]
    assert listed(root, "trigger", q="default.a-one-off:a") == ["DEFAULT.a-one-off:a-one-off"]


def test_the_trigger_filter_agrees_with_the_state(root):
    triggers = {
        state: make_job(name=state).add_trigger("@daily")
        for state in ("waiting", "blocked", "paused", "complete")
    }
    start_run(triggers["blocked"].job, overlap_lock=triggers["blocked"].job_id)
    triggers["paused"].pause()
    triggers["complete"].unschedule()

    for state, trigger in triggers.items():
        assert listed(root, "trigger", state=state) == [trigger.key]


@pytest.mark.parametrize(
    ("arrange", "sentence"),
    [
        (lambda trigger: trigger.job.pause(), "Its job is paused."),
        (lambda trigger: trigger.unschedule(), "It was unscheduled."),
        (lambda trigger: start_run(trigger.job, overlap_lock=trigger.job_id), "It waits for run #"),
        (lambda trigger: Node.objects.all().delete(), "No node is alive"),
        (lambda trigger: Node.objects.update(targets=[]), "No live node has the code for tests.support"),
        (lambda trigger: Node.objects.update(groups=["other"]), "runs the group DEFAULT"),
        (lambda trigger: start_run(make_job(name="other")), "All threads are busy"),
    ],
)
def test_a_trigger_that_is_not_about_to_fire_says_why(root, arrange, sentence):
    trigger = make_job().add_trigger(Every(minutes=1))
    arrange(trigger)

    for address in (url("trigger"), url(trigger), url(trigger.job)):
        assert sentence in root.open(address).text


def test_the_history_gives_the_reason_for_a_missed_fire_and_is_searched(root, scheduler):
    make_job().add_trigger(Every(minutes=1), misfire="skip")
    scheduler.jump(minutes=10, seconds=30)
    make_job(jobs.fail, name="other").run_now({"word": "juggle"})
    missed, failed = scheduler.run_due()

    assert f"Missed {missed.reason}" in root.open(url("execution")).text
    for query in ({"q": "JUGGLE"}, {"q": "default.other"}, {"q": f"#{failed.pk}"}, {"status": "failures"}):
        assert listed(root, "execution", **query) == [str(failed)]
    assert listed(root, "execution", job=missed.job_id) == [str(missed)]


def test_a_long_history_is_counted_only_so_far_and_links_to_the_rest(root, scheduler, monkeypatch):
    monkeypatch.setattr(lists, "MAX_LISTED", 60)
    make_job().add_trigger(Every(seconds=1))
    runs = scheduler.advance(seconds=64)

    page = root.open(url("execution"), p=2)

    assert "There are more than these 60" in page.text
    assert f'href="?id__lt={runs[5].pk}"' in page.html
    assert listed(root, "execution", id__lt=runs[5].pk) == [str(run) for run in runs[4::-1]]


def test_the_overview_shows_nodes_progress_failures_and_what_is_next(root, scheduler):
    make_job(jobs.fail, name="bad").run_now({"word": "fly"})
    scheduler.run_due()
    make_job(name="later").add_trigger(at(minutes=30))
    run = start_run(make_job(name="long"), progress={"done": 250, "total": 1000, "message": "A quarter"})

    page = root.open(url("overview"))

    assert "No node is alive" not in page.text
    for text in ("1 of 1 busy", "250 / 1,000 A quarter Stop", "Couldn't fly", "DEFAULT.later Once, at 12:30"):
        assert text in page.text
    assert url(run, "stop") in page.html


def test_the_timeline_places_past_and_coming_runs_by_job(scheduler):
    make_job(jobs.fail).add_trigger(Every(minutes=30))
    schedule(nothing, at(minutes=15))
    scheduler.advance(minutes=45)

    drawn = lanes.draw(Cluster(), "1h", []).lanes

    assert [(lane.name, [(mark.state, mark.left) for mark in lane.marks]) for lane in drawn] == [
        (
            "DEFAULT.job",
            [("failed", "12.50%"), ("failed", "37.50%"), ("coming", "62.50%"), ("coming", "87.50%")],
        ),
        ("One-off jobs", [("succeeded", "25.00%")]),
    ]


def test_the_timeline_of_a_frantic_job_is_a_few_marks_in_which_a_failure_stands_out(scheduler, monkeypatch):
    monkeypatch.setattr(lanes, "MAX_RUNS", 5)
    make_job().add_trigger(Every(seconds=0.001))
    Execution.objects.filter(pk=scheduler.advance(seconds=0.006)[-3].pk).update(status="failed")
    scheduler.jump(seconds=1)

    [lane] = lanes.draw(Cluster(), "1d", []).lanes

    assert [mark.state for mark in lane.marks] == ["unread", "failed", "coming"]
    assert lane.job_id == JobDetail.objects.get().pk
