"""A press on a page that is out of date leads back to it, and says that nothing was done."""

import pytest
from django.contrib.admin.models import LogEntry
from django.middleware.csrf import CsrfViewMiddleware
from django.test import Client

from django_quartz.models import Execution, JobDetail, Trigger
from tests.admin.pages import VIEW_ALL, Page, Visitor, url
from tests.admin.scenery import make_rows
from tests.support import make_job

ACTIONS = [
    *(("jobdetail", name) for name in ("run_now", "pause", "resume", "stop", "unschedule")),
    *(("trigger", name) for name in ("run_now", "pause", "resume", "unschedule", "reschedule")),
    *(("execution", name) for name in ("stop", "abandon", "run_again")),
]
every_action = pytest.mark.parametrize(("model", "action"), ACTIONS)


@pytest.fixture
def rows(scheduler):
    return make_rows(scheduler)


def stored():
    return [
        list(model.objects.order_by("pk").values()) for model in (JobDetail, Trigger, Execution, LogEntry)
    ]


def presses(rows, model, action):
    """The address, the values and the page of a row's button, and of the list's action."""
    row, overview = getattr(rows, model), f"{url('overview')}?reach=1h"
    a_list = f"{url(model)}?q=one"
    return [
        (url(row, action), {"next": overview, "post": "yes"}, overview),
        (a_list, {"action": action, "index": 0, "_selected_action": row.pk, "post": "yes"}, a_list),
    ]


def saves(rows):
    job = rows.jobdetail
    return [
        (url(job), {"stop_execution": "on"}, url(job)),
        (url(job, "run"), {}, url(job)),
        (url(job, "delete"), {"post": "yes"}, url(job)),
        (url("calendar", "add"), {"name": "new"}, url("calendar", "add")),
    ]


def every_press(rows):
    return [*(press for model, action in ACTIONS for press in presses(rows, model, action)), *saves(rows)]


def send(client, address, values):
    return Page(client, client.post(address, {"csrfmiddlewaretoken": "a" * 32, **values}, follow=True))


def address_of(page):
    return page.response.wsgi_request.get_full_path()


def test_a_press_after_the_login_has_expired_comes_back_through_the_login(rows, admin_user):
    before = stored()

    for address, values, origin in every_press(rows):
        login = send(Client(), address, values)
        assert address_of(login).startswith("/admin/login/")
        page = login.submit(username="admin", password="password")

        assert address_of(page) == origin
        assert page.text.count("Nothing was done: you had to log in again first.") == 1
    assert stored() == before


def test_a_press_that_another_login_repeats_as_a_get_does_nothing(rows, root):
    before = stored()

    page = Page(root.client, root.client.get(url(rows.execution, "stop"), follow=True))

    assert address_of(page) == url(rows.execution)
    assert "Nothing was done" in page.text
    assert stored() == before


def test_a_press_on_a_page_from_before_the_last_login_does_nothing(rows, admin_user):
    client = Client(enforce_csrf_checks=True)
    Visitor(client).open("/admin/login/").submit(username="admin", password="password")
    before = stored()

    for address, values, origin in every_press(rows):
        page = send(client, address, values)

        assert address_of(page) == origin
        assert "Nothing was done: the page was older than your login." in page.text
    assert stored() == before


class TrustingMiddleware(CsrfViewMiddleware):
    def process_view(self, request, callback, args, kwargs):
        if request.headers.get("X-Trusted"):
            return self._accept(request)
        return super().process_view(request, callback, args, kwargs)


def test_the_projects_own_csrf_middleware_still_decides(admin_user, settings):
    ours = f"{__name__}.TrustingMiddleware"
    settings.MIDDLEWARE = [ours if "Csrf" in name else name for name in settings.MIDDLEWARE]
    job, client = make_job(), Client(enforce_csrf_checks=True)
    client.force_login(admin_user)

    assert client.post(url(job, "pause")).status_code == 403
    client.post(url(job, "pause"), headers={"X-Trusted": "yes"})

    assert JobDetail.objects.get().paused


def test_a_press_after_the_right_was_taken_away_does_nothing(rows, staff):
    client, before = staff(*VIEW_ALL).client, stored()

    for address, values, origin in every_press(rows):
        page = send(client, address, values)

        assert address_of(page) == origin.removesuffix("add/")
        assert "Nothing was done: you no longer have the permission" in page.text
    assert stored() == before


def test_someone_who_may_no_longer_see_the_page_is_told_on_the_front_page(rows, staff):
    client = staff().client

    for address, values, _origin in every_press(rows):
        page = send(client, address, values)

        assert address_of(page) == "/admin/"
        assert "Nothing was done: you no longer have the permission" in page.text


def test_a_link_to_a_question_that_may_no_longer_be_asked_leads_back(rows, staff):
    client, job = staff(*VIEW_ALL).client, rows.jobdetail

    page = Page(client, client.get(url(job, "unschedule"), headers={"Referer": url(job)}, follow=True))

    assert address_of(page) == url(job)
    assert "Nothing was done" in page.text


@every_action
def test_a_press_for_a_row_that_was_deleted_says_so(rows, root, model, action):
    row = getattr(rows, model)
    button, from_list = presses(rows, model, action)
    on_its_page = (url(row, action), {"next": url(row)}, url(model))
    type(row).objects.filter(pk=row.pk).delete()

    for address, values, origin in (button, from_list, on_its_page):
        page = send(root.client, address, values)

        assert address_of(page) == origin
        assert page.text.count("Nothing was done") == 1


def test_saving_or_opening_a_question_for_a_deleted_job_says_so_in_the_list(rows, root):
    job = rows.jobdetail
    JobDetail.objects.filter(pk=job.pk).delete()

    answers = [root.client.post(address, values, follow=True) for address, values, _origin in saves(rows)[:3]]
    answers += [root.client.get(url(job, view), follow=True) for view in ("run", "unschedule")]

    for page in (Page(root.client, answer) for answer in answers):
        assert address_of(page) == url("jobdetail")
        assert "Nothing was done: that job no longer exists." in page.text
    assert root.client.get(url(job, "live")).status_code == 404


def test_an_action_says_how_many_of_the_selected_rows_it_missed(root):
    kept, gone = make_job(name="kept"), make_job(name="gone")
    JobDetail.objects.filter(pk=gone.pk).delete()

    page = root.act("pause", kept, gone)

    assert "Left out 1 row that was deleted" in page.text
    assert JobDetail.objects.get().paused


@pytest.mark.parametrize("elsewhere", ["https://example.com/", "//example.com/", "/\\example.com", "other"])
def test_the_way_back_never_leaves_the_site(root, elsewhere):
    response = root.client.get(url("jobdetail"), {"_pressed_on": elsewhere})

    assert response.url == url("jobdetail")
