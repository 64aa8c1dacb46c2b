import pytest

from django_quartz.models import Calendar, Trigger
from tests.admin.pages import url
from tests.support import make_job, utc

pytestmark = pytest.mark.usefixtures("scheduler")


def test_rules_are_read_as_they_are_pasted_and_an_untouched_form_keeps_them(root):
    root.open(url("calendar", "add")).submit(
        name="business",
        exclude_weekdays=["SAT", "SUN"],
        exclude_dates="24.12.2027\r\nDecember 31, 2027\r\n",
        exclude_annual="1 May",
        exclude_monthdays="1, 15",
        only_between="9:00 - 17:00",
    )
    stored = Calendar.objects.values().get()

    root.open(url(Calendar.objects.get())).submit()

    assert (stored["exclude_dates"], stored["exclude_annual"]) == (["2027-12-24", "2027-12-31"], ["05-01"])
    assert (stored["exclude_monthdays"], stored["only_between"]) == ([1, 15], ["09:00:00", "17:00:00"])
    assert Calendar.objects.values().get() == stored


def test_the_year_strikes_out_each_excluded_day(root):
    base = Calendar.objects.create(name="base", exclude_weekdays=["SAT", "SUN"])
    calendar = Calendar.objects.create(name="business", base=base, exclude_dates=["2027-12-24"])

    assert root.open(url(calendar)).html.count("<del>") == 104 + 1
    assert root.open(url(calendar), year=2028).html.count("<del>") == 106


def test_the_years_of_a_popup_are_popups(root):
    page = root.open(url(Calendar.objects.create(name="business")), _popup=1)

    arrows = [attrs["href"] for tag, attrs in page.tags if attrs.get("rel") in ("prev", "next")]
    assert arrows == ["?_popup=1&year=2026", "?_popup=1&year=2028"]


def test_an_edit_moves_the_triggers_and_one_that_breaks_a_trigger_is_refused(root):
    calendar = Calendar.objects.create(name="business")
    trigger = make_job().add_trigger("@daily", calendar=calendar, on_excluded="next")

    root.open(url(calendar)).submit(exclude_weekdays=["TUE"]).confirm()
    page = root.open(url(calendar)).submit(only_between="09:00-17:00", name="renamed")

    assert f"{trigger.key} uses this calendar" in page.errors["__all__"]
    assert page.values["only_between"] == ["09:00-17:00"]
    assert Calendar.objects.values_list("name", "only_between").get() == ("business", [])
    assert Trigger.objects.get().next_fire_time == utc(2027, 1, 6)


def test_a_mistake_shows_at_its_field(root):
    Calendar.objects.create(name="taken")
    calendar = Calendar.objects.create(name="business")
    page = root.open(url(calendar))
    mistakes = {"name": "taken", "exclude_dates": "03/04/2027", "base": calendar.pk, "tz": "Mars/Base"}

    for field, value in mistakes.items():
        assert list(page.submit(**{field: value}).errors) == [field]


def test_a_calendar_in_use_is_not_deleted_and_a_declared_one_is_not_edited(root):
    calendar = Calendar.objects.create(name="business")
    trigger = make_job().add_trigger("@daily", calendar=calendar)

    assert trigger.key in root.press(calendar, "delete", post="yes").text
    Calendar.objects.update_locked(declared=True)
    assert "Declared in code" in root.open(url(calendar)).text
    assert root.client.post(url(calendar), {"name": "mine"}).status_code == 403


def test_the_mistakes_of_all_fields_are_named_at_once(root):
    typed = {"tz": "PST", "exclude_dates": "soon", "exclude_annual": "z", "exclude_monthdays": "44"}

    page = root.open(url(Calendar.objects.create(name="business"))).submit(**typed)

    assert page.errors.keys() == typed.keys()
