import json
from io import StringIO

import pytest
from django.core.management import call_command

from django_quartz import schedule
from django_quartz.contrib.health import health_view
from django_quartz.contrib.prometheus import _alerts
from django_quartz.models import Alert
from tests.admin.conftest import root, staff  # noqa: F401
from tests.admin.pages import url
from tests.alerts.jobs import flaky, mended
from tests.support import START, make_job


@pytest.fixture
def failing(scheduler):
    detail = make_job(flaky)
    detail.run_now()
    scheduler.run_due()
    return detail


def health(*arguments):
    call_command("quartz", "health", *arguments, stdout=(out := StringIO()))
    return out.getvalue()


def test_health_lists_open_alerts_and_stays_healthy(failing, rf):
    assert "Open alert (failing): DEFAULT.job failed once" in health()
    report = json.loads(health("--json"))
    assert (report["healthy"], [alert["subject"] for alert in report["alerts"]]) == (True, ["DEFAULT.job"])
    assert json.loads(health_view(rf.get("/")).content) == {"healthy": True, "problems": []}


def test_metrics_count_open_alerts(failing):
    counts, times = _alerts()
    assert {each.labels["kind"]: each.value for each in counts.samples if each.value} == {"failing": 1}
    assert [(each.labels["subject"], each.value) for each in times.samples] == [
        ("DEFAULT.job", START.timestamp())
    ]


def test_open_alerts_head_the_overview_and_their_own_jobs_pages(root, scheduler, failing):  # noqa: F811
    one_off, sound = schedule(flaky, START).job, make_job(flaky, "sound")
    scheduler.run_due()
    assert "2 open alerts" in root.open(url("overview")).text
    assert "DEFAULT.job failed once" in root.open(url(failing)).text
    assert "tests.alerts.jobs.flaky failed once" in root.open(url(one_off)).text
    assert "open alert" not in root.open(url(sound)).text

    mended.set()
    failing.run_now()
    scheduler.run_due()
    assert "open alert" not in root.open(url(failing)).text
    assert "DEFAULT.job" in root.open(url("alert") + "?state=resolved").text
    assert "DEFAULT.job" not in root.open(url("alert") + "?state=open").text


def test_a_reason_and_a_traceback_take_the_right_to_see_them(staff, failing):  # noqa: F811
    for address in (url("overview"), url(failing)):
        text = staff("view_jobdetail").open(address).text
        assert "1 open alert" in text
        assert "declined" not in text
    assert "open alert" not in staff("view_node").open(url("overview")).text
    assert "in flaky" not in staff("view_alert").open(url(Alert.objects.get())).text
    assert "in flaky" in staff("view_alert", "view_execution").open(url(Alert.objects.get())).text
