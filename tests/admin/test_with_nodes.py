"""The admin in this process, and a real scheduler in another."""

import pytest
from django.db import connection

from django_quartz import Every
from django_quartz.models import Execution
from tests.admin.pages import url
from tests.admin.targets import jobs
from tests.support import make_job, wait_until


def stop_by_checkbox(root, job):
    run = wait_until(job.executions.running().first, "the run to start")

    page = root.open(url(job)).submit(stop_execution=True, _continue="1")

    wait_until(lambda: not job.executions.running().exists(), "the run to end")
    assert Execution.objects.get(pk=run.pk).status == "stopped"
    assert (page.values["stop_execution"], page.values["paused"]) == ([], ["on"])


def test_the_checkbox_stops_a_job_that_polls_and_one_that_blocks(root, start_node):
    polling, blocking = make_job(jobs.loop, name="polls"), make_job(jobs.Block, name="blocks")
    polling.add_trigger(Every(hours=1))
    blocking.add_trigger(Every(hours=1))
    start_node(apps=["tests.admin.targets"])

    stop_by_checkbox(root, polling)
    assert blocking.executions.running().exists()
    stop_by_checkbox(root, blocking)


@pytest.mark.skipif(connection.vendor == "sqlite", reason="Such a run holds SQLite's only write lock.")
def test_the_checkbox_stops_a_run_that_holds_its_jobs_row(root, start_node, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    job = make_job(jobs.hold_row)
    job.run_now()
    start_node(apps=["tests.admin.targets"]).wait_for("Holding the row.")

    stop_by_checkbox(root, job)


@pytest.mark.slow
def test_forms_save_under_a_busy_scheduler(root, start_node, monkeypatch):
    monkeypatch.setitem(connection.settings_dict, "ATOMIC_REQUESTS", True)
    job = make_job(jobs.count_fires)
    job.add_trigger(Every(seconds=0.02))
    start_node(apps=["tests.admin.targets"])
    wait_until(job.executions.exists)

    for number in range(20):
        page, runs = root.open(url(job)), job.executions.count()
        wait_until(lambda runs=runs: job.executions.count() > runs, "the page to be out of date")
        assert page.submit(description=f"Edit {number}", triggers_0_priority=number).errors == {}
    root.press(job, "pause")

    wait_until(lambda: not job.executions.running().exists())
    job.refresh_from_db()
    assert (job.description, job.data["cursor"]) == ("Edit 19", job.executions.count())
