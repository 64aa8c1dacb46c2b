from playwright.sync_api import expect

from tests.admin.pages import url
from tests.admin.targets.jobs import count_fires
from tests.browser.test_forms import save
from tests.support import make_job


def test_secrets_are_kept_renamed_and_replaced_without_reaching_the_browser(page):
    data = {"db": {"host": "old", "password": "hush-db"}, "password": "hush-top", "token": "hush-token"}
    job = make_job(count_fires, data=data)
    page.goto(url(job))
    keys, values = page.locator("[name=data-key]"), page.locator("[name=data-value]")
    values.nth(0).fill(values.nth(0).input_value().replace("old", "new"))
    keys.nth(1).fill("note")
    save(page)
    expect(page.get_by_text("“note” isn't named like a secret")).to_be_visible()
    assert "hush" not in page.content()

    keys.nth(1).fill("smtp_password")
    values.nth(2).fill("typed")
    save(page)
    job.refresh_from_db()
    assert job.data == {
        "db": {"host": "new", "password": "hush-db"},
        "smtp_password": "hush-top",
        "token": "typed",
    }
