"""A page that stays open is true, or says that it isn't."""

from playwright.sync_api import expect

from django_quartz import Every
from django_quartz.models import Execution, JobDetail, Node
from django_quartz.testing import ManualScheduler
from tests.admin.pages import url
from tests.admin.situations import add_node, start_run
from tests.support import START, make_job


def test_a_trigger_that_runs_out_shows_it_and_its_fields_are_marked(page, transactional_db):
    with ManualScheduler(now=START) as scheduler:
        trigger = make_job().add_trigger(Every(minutes=1, repeat=1), name="<b>twice</b>")
        page.goto(url(trigger.job))
        heading = page.locator(f"#quartz-trigger-{trigger.pk}")
        expect(heading).to_contain_text("Waiting")
        page.locator("#id_description").fill("Typed meanwhile")

        scheduler.advance(minutes=5)

        expect(heading).to_contain_text("Complete")
        expect(heading.get_by_role("status")).to_contain_text("Out of date.")
        expect(page.locator("#id_description")).to_have_value("Typed meanwhile")


def test_the_paused_box_is_marked_while_it_is_wrong_and_saving_does_not_undo_the_resume(page):
    job = make_job(paused=True)
    page.goto(url(job))
    note = page.get_by_role("status").filter(has_text="The job has been resumed since you opened this page.")

    job.resume()
    expect(note).to_be_visible()
    job.pause()
    expect(note).to_have_count(0)
    job.resume()
    expect(note).to_be_visible()
    note.get_by_role("link", name="Reload").click()

    expect(page.locator("#id_paused")).not_to_be_checked()
    expect(note).to_have_count(0)
    assert not JobDetail.objects.get().paused


def test_a_running_job_is_seen_to_go_silent_and_stopping_it_asks_about_the_recovery(page, transactional_db):
    with ManualScheduler(now=START) as scheduler:
        trigger = make_job(recover=True).add_trigger("@daily")
        start_run(trigger, add_node("doomed"))
        page.goto(url(trigger.job))
        live = page.locator("#quartz-live")
        expect(live).to_contain_text("Running")

        scheduler.jump(minutes=1)
        Node.objects.filter(name="manual").delete()

        expect(live).to_contain_text("No node is alive")
        expect(live).not_to_contain_text("Running")
        page.get_by_role("button", name="Stop", exact=True).click()
        expect(page.get_by_text("This cancels its recovery")).to_be_visible()
        assert not Execution.objects.get().stop_pending
        page.get_by_role("button", name="Yes, stop").click()
        expect(live).to_contain_text("DEFAULT.job")
        assert Execution.objects.get().stop_pending


def test_a_job_is_deleted_from_its_page_after_a_question_that_links_to_its_run(page, transactional_db):
    with ManualScheduler(now=START):
        run = start_run(make_job().add_trigger("@daily"))
        page.goto(url(run.job, "delete"))

        expect(page.get_by_role("link", name=str(run))).to_have_attribute("href", url(run))
        page.get_by_role("button", name="Yes, delete").click()

        expect(page.get_by_text("was deleted successfully")).to_be_visible()
        assert not JobDetail.objects.exists()
