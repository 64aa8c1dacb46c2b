"""Deleting in the admin, for a process in which a project's model refers to the scheduler's."""

from django.contrib.auth.models import User
from django.db import connection
from django.test import Client
from django.test.utils import setup_test_environment

from django_quartz.models import JobDetail
from tests.admin.pages import Visitor, url
from tests.store.referring.models import Note
from tests.support import make_job


def main():
    setup_test_environment()
    with connection.schema_editor() as editor:
        editor.create_model(Note)
    try:
        _delete_beside_notes()
    finally:
        with connection.schema_editor() as editor:
            editor.delete_model(Note)


def _delete_beside_notes():
    root = Visitor(Client())
    root.client.force_login(User.objects.create_superuser("root"))
    cascades, restricted, further, constrained = (make_job(name=name) for name in "abcd")
    Note.objects.create(goes_with=cascades)
    restricting = Note.objects.create(restricts=restricted.add_trigger("@daily"))
    keeping = Note.objects.create(keeps=Note.objects.create(goes_with=further))
    Note.objects.create(constrains=constrained)

    question = root.open(url(cascades, "delete"))
    assert "Also deleted. Notes: 1." in question.text
    question.submit()
    for job, note in ((restricted, restricting), (further, keeping)):
        assert f"Note: {note}" in root.open(url(job, "delete")).text
        assert "Can't delete" in root.act("delete_selected", job, post="yes").text
    assert "so none was deleted" in root.press(constrained, "delete", post="yes").text
    assert (JobDetail.objects.count(), Note.objects.count()) == (3, 4)
