"""A filter lists the rows whose state column says what the filter does."""

from html import unescape

import pytest

from django_quartz import Every, schedule
from django_quartz.models import JobDetail, Node, Trigger
from tests.admin.pages import url
from tests.admin.situations import add_node, start_run
from tests.support import START, at, make_job, nothing


@pytest.fixture(params=["a node is alive", "none is"])
def _all_states(request, scheduler):
    def hourly(name):
        return make_job(name=name).add_trigger(Every(hours=1), start_at=at(hours=1))

    sent, cancelled = schedule(nothing, START), schedule(nothing, START)
    scheduler.run_due()
    doomed = add_node("doomed")
    scheduler.jump(minutes=1)
    cancelled.reschedule(at(days=1))
    for trigger in (sent, cancelled, hourly("unscheduled")):
        trigger.unschedule()
    make_job(name="idle")
    hourly("waiting")
    hourly("trigger paused").pause()
    hourly("job paused").job.pause()
    start_run(hourly("running"))
    start_run(hourly("stopping"), stop_cause="request")
    start_run(hourly("stuck"), stop_cause="request", stuck_at=START)
    start_run(hourly("silent"), doomed)
    start_run(hourly("abandoned"), status="abandoned", finished_at=START)
    Trigger.objects.filter(pk=hourly("trigger retired").pk).update_locked(retired=True, due_at=None)
    make_job(name="retired").run_now()
    JobDetail.objects.filter(name="retired").update_locked(retired=True)
    if request.param == "none is":
        Node.objects.filter(name="manual").delete()


def badges_by_row(root, model, **query):
    page = root.open(url(model), **query)
    rows = page.html.split('name="_selected_action"')[1:]
    return {
        row.split('"')[1]: {
            unescape(badge.split("</span>")[1]).strip() for badge in row.split('class="quartz-badge')[1:]
        }
        for row in rows
    }


OF_RUNS = {"running": {"Running"}, "stopping": {"Stop pending"}, "stuck": {"Stuck"}}
OF_RUNS |= {"node_silent": {"Node silent"}}
OF_LIVE = {"waiting": {"Waiting"}, "blocked": {"Blocked"}}
ENDED = {"Succeeded", "Cancelled", "Unscheduled"}


@pytest.mark.usefixtures("_all_states")
@pytest.mark.parametrize(
    ("model", "parameter", "filters"),
    [
        (
            "jobdetail",
            "state",
            OF_RUNS
            | OF_LIVE
            | {"paused": {"Paused"}, "retired": {"Retired"}, "idle": {"Not scheduled", *ENDED}},
        ),
        (
            "trigger",
            "state",
            OF_LIVE
            | {"paused": {"Paused", "Retired"}, "complete": ENDED, "unscheduled": ENDED - {"Succeeded"}},
        ),
        ("execution", "status", OF_RUNS | {"unended": set().union(*OF_RUNS.values())}),
    ],
)
def test_each_filter_agrees_with_the_column(root, model, parameter, filters):
    everything = badges_by_row(root, model)
    # A job that is held back is under that filter, also while a run-now of it waits.
    shown = {pk: {"Retired"} if "Retired" in badges else badges for pk, badges in everything.items()}

    found = {value: set(badges_by_row(root, model, **{parameter: value})) for value in filters}

    assert found == {value: {pk for pk in shown if shown[pk] & words} for value, words in filters.items()}
    assert len(set().union(*found.values())) == (4 if model == "execution" else len(everything))
