from playwright.sync_api import expect

from django_quartz.models import Calendar
from tests.admin.pages import url
from tests.ics import event, ics
from tests.support import make_job


def test_a_chosen_file_outlasts_the_question(page):
    calendar = Calendar.objects.create(name="closed")
    make_job().add_trigger("0 0 9 24 12 ? 2090-2095", calendar=calendar)
    content = ics(event("DTSTART:20901224"), event("DTSTART:20900301T090000", name="<b>Fête</b>"))
    page.goto(url(calendar))

    file = {"name": "closed.ics", "mimeType": "text/calendar", "buffer": content.encode()}
    page.get_by_label("Import a file").set_input_files(file)
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    page.locator(f"a[href='{url('calendar')}']:visible").first.click()
    assert asked == ["This discards the changes that you have not saved. Go on?"]
    page.locator("[name=_save]").first.click()
    expect(page.get_by_label("Import “closed.ics” with this save")).to_be_checked()
    page.get_by_role("button", name="Yes, save").click()

    expect(page.get_by_text("“<b>Fête</b>”")).to_be_visible()
    assert Calendar.objects.get().exclude_dates == ["2090-12-24"]
