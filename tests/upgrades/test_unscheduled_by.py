"""The first release noted only in a run's reason that it had unscheduled triggers."""

from django.core.management import call_command
from django.db import connection
from django.db.migrations.loader import MigrationLoader

from django_quartz import Every
from django_quartz.models import Trigger
from tests.support import START, at


def test_old_triggers_learn_which_run_unscheduled_them(first_release):
    old = MigrationLoader(connection).project_state(("django_quartz", "0001_initial")).apps
    job = old.get_model("django_quartz", "JobDetail").objects.create(name="job", created_at=START)

    def trigger(name, minute):
        fields = {"schedule": Every(hours=1), "start_at": START, "settled_through": START}
        fields |= {"unscheduled": True, "completed_at": at(minutes=minute, milliseconds=20)}
        return old.get_model("django_quartz", "Trigger").objects.create(job=job, name=name, **fields)

    def run(trigger, minute, what):
        fields = {"scheduled_time": START, "finished_at": at(minutes=minute), "status": "failed"}
        runs = old.get_model("django_quartz", "Execution").objects
        return runs.create(job=job, trigger=trigger, reason=f"No. (unschedules its {what})", **fields).pk

    first = run(trigger("own", 1), 1, "trigger")
    run(trigger("by hand later", 9), 2, "trigger")
    second = run(trigger("all", 3), 3, "job")
    trigger("beside", 3)

    call_command("migrate", verbosity=0)

    found = dict(Trigger.objects.values_list("name", "unscheduled_by"))
    assert found == {"own": first, "by hand later": None, "all": second, "beside": second}
