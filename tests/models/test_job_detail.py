from unittest.mock import patch

import pytest
from django.core.exceptions import ValidationError
from django.forms import modelform_factory
from django.template import Context, Template

from django_quartz import Every, job
from django_quartz.models import Execution, JobDetail, Trigger
from django_quartz.models.job_detail import JobDetailQuerySet
from tests.support import at, make_job, statuses


def test_a_key_is_unique(db):
    make_job()
    with pytest.raises(ValidationError, match="already a job"):
        make_job()
    assert make_job(group="other").key == "other.job"


def test_run_now_runs_once_with_its_own_data_even_when_paused(scheduler):
    detail = make_job(data={"a": 1}, paused=True)
    detail.add_trigger(Every(seconds=1))
    trigger = detail.run_now({"b": 2})
    [run] = scheduler.advance(minutes=1)
    assert (run.data, run.trigger) == ({"a": 1, "b": 2}, trigger)
    assert JobDetail.objects.get().data == {"a": 1}


def test_saving_an_old_instance_keeps_a_pause_and_stored_data(scheduler):
    @job
    def advance_cursor(context):
        context.job_data["cursor"] += 1

    old = make_job(advance_cursor, data={"cursor": 0, "drop": 1})
    old.run_now()
    scheduler.run_due()
    JobDetail.objects.pause()
    old.description = "edited"
    old.data["region"] = "EU"
    del old.data["drop"]
    old.save()
    new = JobDetail.objects.get()
    assert (new.description, new.paused, new.data) == ("edited", True, {"cursor": 1, "region": "EU"})


def test_update_fields_limits_a_save_and_keeps_the_other_edits_for_later(db):
    detail = make_job()
    detail.description, detail.retries = "d", 2
    detail.save(update_fields=["retries"])
    assert JobDetail.objects.values_list("description", "retries").get() == ("", 2)
    detail.save()
    assert JobDetail.objects.get().description == "d"


def test_a_failed_save_can_be_mended_and_repeated(db):
    detail = make_job()
    detail.description, detail.retries = "d", -1
    with pytest.raises(ValidationError, match="retries"):
        detail.save()
    detail.retries = 1
    detail.save()
    assert JobDetail.objects.values_list("description", "retries").get() == ("d", 1)


def test_a_process_without_the_code_can_still_operate_a_job(scheduler):
    make_job().add_trigger(Every(seconds=1))
    JobDetail.objects.update(target="elsewhere.job")
    detail = JobDetail.objects.get()
    detail.paused = True
    detail.save()
    assert Trigger.objects.get().state == "paused"


def test_querysets_operate_on_their_rows_alone(scheduler):
    for group in ("reports", "mail"):
        make_job(group=group).add_trigger(Every(seconds=10), start_at=at(seconds=10))
    assert Trigger.objects.filter(job__group="reports").pause() == 1
    assert [run.job_key for run in scheduler.advance(seconds=10)] == ["mail.job"]
    assert JobDetail.objects.get(group="reports").triggers.resume() == 1
    assert JobDetail.objects.filter(group="mail").unschedule() == 1
    assert [run.job_key for run in scheduler.advance(seconds=10)] == ["reports.job", "reports.job"]


def test_history_outlives_its_job(scheduler):
    detail = make_job()
    detail.run_now()
    scheduler.run_due()
    detail.delete()
    run = Execution.objects.get()
    assert (run.job, run.trigger, run.job_key, run.status) == (None, None, "DEFAULT.job", "succeeded")


def test_a_job_may_be_deleted_while_it_runs(scheduler):
    @job(retries=1)
    def doomed(context):
        JobDetail.objects.all().delete()
        context.checkpoint(a=1)
        raise RuntimeError

    make_job(doomed).run_now()
    assert statuses(scheduler.advance(hours=1)) == ["failed"]


def test_history_cannot_be_saved_over(scheduler):
    make_job().run_now()
    [run] = scheduler.run_due()
    with pytest.raises(TypeError, match="Only the scheduler"):
        run.save()


def test_managers_have_no_delete():
    assert not hasattr(JobDetail.objects, "delete")
    assert not hasattr(Trigger.objects, "delete")


def test_templates_cannot_operate_a_job(scheduler):
    trigger = make_job().add_trigger(at(days=1))
    template = Template("{{ t.pause }}{{ t.job.stop }}{{ t.job.run_now }}{{ t.job.triggers.unschedule }}")
    template.render(Context({"t": trigger}))
    assert Trigger.objects.get().state == "waiting"


def test_run_now_on_a_queryset(scheduler):
    for name in "ab":
        make_job(name=name)
    assert len(JobDetail.objects.run_now({"k": 1})) == 2
    assert [run.data for run in scheduler.run_due()] == [{"k": 1}] * 2


def test_a_model_form_shows_what_save_would_refuse(db):
    form = modelform_factory(JobDetail, fields=["name", "group", "target"])
    assert list(form({"name": "n", "group": "g", "target": "os.system"}).errors) == ["target"]
    assert form({"name": "n", "group": "g", "target": "tests.support.nothing"}).save().key == "g.n"


def test_get_or_create_survives_losing_a_race(db):
    made = make_job()
    with patch.object(JobDetailQuerySet, "get", side_effect=[JobDetail.DoesNotExist, made]):
        assert JobDetail.objects.get_or_create(name="job", target=made.target) == (made, False)
