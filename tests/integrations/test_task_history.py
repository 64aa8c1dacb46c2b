import pytest

pytest.importorskip("django.tasks", reason="django.tasks needs Django 6")

from django_quartz.models import Execution, JobDetail
from tests.contrib.conftest import sent, watched  # noqa: F401
from tests.integrations.with_tasks import tasks

pytestmark = pytest.mark.usefixtures("use_backend")


def test_a_task_keeps_its_whole_arguments_and_its_result(scheduler):
    given = {"rows": "x" * 10_000, "token": "t-123456"}
    results = [tasks.echo.enqueue(**given) for _ in range(3)]
    JobDetail.objects.update(keep_successes=1)
    scheduler.run_due()[0].run_again()
    scheduler.run_due()
    assert Execution.objects.count() == 3
    for result in results:
        result.refresh()
        assert result.kwargs == result.return_value["kwargs"] == given


def test_a_task_that_fails_is_one_event_in_sentry(watched, sent):  # noqa: F811
    tasks.refuse.enqueue()
    watched.run_due()
    assert [event["tags"]["quartz.status"] for event in sent] == ["failed"]
