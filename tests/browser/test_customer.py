"""The shop's own page, as a member uses it: without JavaScript, and on a phone."""

import pytest
from django.conf import settings
from playwright.sync_api import expect

from django_quartz.models import Trigger
from django_quartz.testing import ManualScheduler
from testproject.shop.models import Member
from tests.support import START, utc

pytestmark = pytest.mark.skipif(settings.ADMIN_THEME != "stock", reason="The shop has no theme.")


def test_every_second_tuesday_in_new_york_is_chosen_mistyped_saved_and_found_unchanged(open_page):
    member = Member.objects.create(name="Ada")
    page = open_page(java_script_enabled=False, viewport={"width": 375, "height": 700})
    time, zone = page.get_by_label("Time", exact=True), page.get_by_label("Time zone")
    save = page.get_by_role("button", name="Save")

    def expect_the_choice():
        expect(page.get_by_label("How often")).to_have_value("weekly")
        expect(page.get_by_label("Every how many weeks")).to_have_value("2")
        expect(page.get_by_role("checkbox", checked=True)).to_have_accessible_name("Tue")
        expect(zone).to_have_value("America/New_York")
        expect(page.get_by_label("Expression")).to_be_hidden()
        assert page.evaluate("document.documentElement.scrollWidth") <= 375

    with ManualScheduler(START):
        page.goto(f"/members/{member.pk}/report/")
        page.get_by_label("How often").select_option(label="Weekly, or every few weeks")
        page.get_by_label("Every how many weeks").fill("2")
        page.get_by_role("checkbox", name="Tue").check()
        time.fill("09:0o")
        zone.select_option(label="New York")
        save.click()

        expect(time).to_have_accessible_description(
            "Time: '09:0o' is not a time of day. Write HH:MM or HH:MM:SS, from 00:00 to 23:59:59."
        )
        expect(time).to_have_value("09:0o")
        expect_the_choice()
        time.fill("09:00")
        save.click()
        expect(page.get_by_role("status")).to_have_text("Saved.")
        saved = Trigger.objects.values().get()

        page.goto(f"/members/{member.pk}/report/")
        expect_the_choice()
        expect(time).to_have_value("09:00")
        expect(page.get_by_label("Starting")).to_have_value("2027-01-05")
        expect(page.get_by_text("Next:")).to_contain_text("Tue 5 Jan 2027, 09:00 · Tue 19 Jan 2027, 09:00")
        save.click()
        expect(page.get_by_role("status")).to_have_text("Saved.")

        assert Trigger.objects.values().get() == saved
        assert Trigger.objects.get().preview(2) == [utc(2027, 1, 5, 14), utc(2027, 1, 19, 14)]
