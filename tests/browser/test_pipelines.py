from playwright.sync_api import expect

from django_quartz import After
from tests.admin.pages import url
from tests.browser.test_forms import save
from tests.pipelines.steps import make_step


def test_a_job_is_set_to_follow_another_and_a_slip_shows_before_saving(page):
    make_step("extract")
    load = make_step("load")
    page.goto(url("trigger", "add") + f"?job={load.pk}")

    page.locator("#id_schedule-kind").select_option(label="After other jobs")
    for name in ("schedule-expression", "schedule-from_end", "calendar"):
        expect(page.locator(f"#id_{name}")).to_be_hidden()
    page.locator("#id_schedule-job_keys").fill("extract")
    expect(page.locator(".quartz-live-error")).to_contain_text("Did you mean 'etl.extract'?")
    page.locator("#id_schedule-job_keys").fill("etl.extract")
    page.locator("#id_schedule-on").select_option(label="Any has failed for good")
    expect(page.locator(".quartz-preview")).to_contain_text("After etl.extract has failed")
    save(page)

    assert load.triggers.get().schedule == After("etl.extract", on="failed")
    page.goto(url(load))
    expect(page.get_by_role("region", name="Pipeline")).to_contain_text("Follows: etl.extract")
