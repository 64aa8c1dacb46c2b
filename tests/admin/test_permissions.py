"""The URLs and actions are found in the site itself, so a new one can't be forgotten."""

import pytest
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.test import Client

from django_quartz.models import Calendar, Execution, JobDetail, Node, Trigger
from tests.admin.pages import VIEW_ALL, url
from tests.admin.scenery import make_rows

ADMINS = {
    model._meta.model_name: model_admin
    for model, model_admin in admin.site._registry.items()
    if model._meta.app_label == "django_quartz"
}
READING = ("changelist", "change", "history", "live", "queued", "queued_live")
OPERATING = ("run_now", "pause", "resume", "stop", "abandon", "run_again")
EDIT_ALL = tuple(
    f"{verb}_{model}"
    for verb in ("add", "change", "delete")
    for model in ("jobdetail", "trigger", "calendar")
)
EVERYTHING = {"post": "yes", "stop_execution": "on", "paused": "on", "name": "mine", "data-key": "key"}


@pytest.fixture
def rows(scheduler):
    return make_rows(scheduler)


def routes(rows):
    for model, model_admin in ADMINS.items():
        for pattern in model_admin.urls:
            if pattern.name:
                view = pattern.name.removeprefix(f"django_quartz_{model}_")
                yield view, url(getattr(rows, model) if pattern.pattern.converters else model, view)


def post_every_action(client, rows, only=lambda action: True):
    for model, model_admin in ADMINS.items():
        for action in filter(only, ("delete_selected", *model_admin.actions)):
            pk = getattr(rows, model, rows.node).pk
            yield client.post(url(model), {"action": action, "_selected_action": pk, "post": "yes"})


def everything_stored():
    models = (JobDetail, Trigger, Execution, Calendar, Node, LogEntry)
    return [list(model.objects.order_by("pk").values()) for model in models]


def test_an_anonymous_visitor_is_sent_to_log_in_from_every_url_and_action(client, rows):
    before = everything_stored()
    addresses = [address for _view, address in routes(rows)]

    responses = [*map(client.get, addresses), *(client.post(address, EVERYTHING) for address in addresses)]

    assert len(addresses) > 40
    for response in (*responses, *post_every_action(client, rows)):
        assert response.url.startswith("/admin/login/")
    assert everything_stored() == before


def test_staff_without_permissions_get_nothing(staff, rows):
    client = staff().client

    assert {client.get(address).status_code for _view, address in routes(rows)} == {403}


def test_a_viewer_reads_everything_and_changes_nothing_by_any_url_or_action(staff, rows):
    viewer, before = staff(*VIEW_ALL), everything_stored()

    for view, address in routes(rows):
        if view in READING:
            page = viewer.open(address)
            assert not [attrs for _tag, attrs in page.tags if "formaction" in attrs], address
            assert not page.checkboxes, address
        else:
            assert viewer.client.get(address).status_code == 403, address
        if view not in READING or view == "change":
            assert viewer.client.post(address, EVERYTHING).status_code == 403, address
    assert list(post_every_action(viewer.client, rows))

    assert everything_stored() == before


def test_an_operator_operates_but_cannot_edit_unschedule_or_give_data(staff, rows):
    operator, before = staff(*VIEW_ALL, "operate_jobdetail"), everything_stored()

    for view, address in routes(rows):
        if view not in (
            *OPERATING,
            "backfill",
            "cancel",
            "changelist",
            "history",
            "live",
            "queued",
            "queued_live",
        ):
            assert operator.client.post(address, EVERYTHING).status_code == 403, address
    assert list(post_every_action(operator.client, rows, lambda action: action not in OPERATING))
    assert everything_stored() == before

    assert "Stop and pause" in operator.open(url(rows.jobdetail)).text
    operator.press(rows.jobdetail, "stop")
    operator.press(rows.jobdetail, "resume")
    operator.press(rows.trigger, "run_now", **{"data-key": "word", "data-value": "mine"})
    assert Execution.objects.get(pk=rows.execution.pk).stop_pending
    assert Trigger.objects.get(kind="run_now").data == rows.trigger.data
    assert LogEntry.objects.filter(user__username="staff", content_type__model="jobdetail").count() == 3


def test_an_editor_edits_but_cannot_operate(staff, rows):
    editor, before = staff(*VIEW_ALL, *EDIT_ALL), everything_stored()

    for view, address in routes(rows):
        if view in (*OPERATING, "run"):
            assert editor.client.post(address, EVERYTHING).status_code == 403, address
    assert list(post_every_action(editor.client, rows, OPERATING.__contains__))
    page = editor.open(url(rows.jobdetail))
    assert page.submit(stop_execution=True).text.count("Nothing was done") == 1
    assert everything_stored() == before

    page.submit(description="Mine", paused=True, triggers_0_paused=True)
    assert JobDetail.objects.get(pk=rows.jobdetail.pk).description == "Mine"
    assert Trigger.objects.get(pk=rows.trigger.pk).state == "waiting"


def test_editing_a_job_does_not_extend_to_its_triggers(staff, rows):
    page = staff("change_jobdetail", "view_trigger").open(url(rows.jobdetail))

    assert page.submit(description="Mine", triggers_0_unschedule=True, triggers_0_priority="1").errors == {}

    assert Trigger.objects.values_list("unscheduled", "priority").get(pk=rows.trigger.pk) == (False, 5)


def test_deleting_a_job_needs_the_right_to_delete_its_triggers_but_not_its_history(staff, rows):
    address = url(rows.jobdetail, "delete")

    assert staff("delete_jobdetail").client.post(address, {"post": "yes"}).status_code == 403
    assert (
        staff("delete_jobdetail", "delete_trigger").client.post(address, {"post": "yes"}).status_code == 302
    )
    assert Execution.objects.get(pk=rows.failed.pk).job is None


def test_pages_leave_out_what_the_visitor_may_not_view(staff, rows):
    visitor = staff("view_jobdetail")

    for address in (url("overview"), url("jobdetail"), url(rows.jobdetail)):
        page = visitor.open(address)
        assert address == url("overview") or "Running" in page.text
        assert "Couldn't" not in page.text
        assert not any(url(model) in page.html for model in ("execution", "trigger", "node"))


def test_history_is_read_only_even_for_a_superuser(root, rows):
    for address in (url(rows.failed), url(rows.failed, "delete"), url("execution", "add"), url(rows.node)):
        assert root.client.post(address, {"post": "yes", "status": "succeeded"}).status_code == 403


def test_nothing_changes_by_a_get_or_without_the_csrf_token(admin_user, rows):
    client = Client(enforce_csrf_checks=True)
    client.force_login(admin_user)
    before = everything_stored()

    for view, address in routes(rows):
        assert client.post(address, EVERYTHING).status_code == 403, address
        if view not in READING:
            assert client.get(address, EVERYTHING).status_code in (200, 302, 403), address

    assert everything_stored() == before


def test_a_job_is_saved_after_a_trigger_that_its_editor_only_saw_has_gone(staff, rows):
    form = staff(*VIEW_ALL, "change_jobdetail", "add_trigger").open(url(rows.jobdetail))
    rows.trigger.delete()

    assert form.submit(description="Edited").errors == {}

    assert JobDetail.objects.get(pk=rows.jobdetail.pk).description == "Edited"
    assert not rows.jobdetail.triggers.exists()
