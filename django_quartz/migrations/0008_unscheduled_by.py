"""A trigger names the run that unscheduled it, which only that run's reason used to tell."""

from datetime import timedelta
from typing import Any

from django.db import migrations, models
from django.db.models import Q

#: Release 0.1.0 completed the triggers just after it had noted the run's end.
_SOON = timedelta(minutes=1)


def name_runs(apps: Any, schema_editor: Any) -> None:
    alias = schema_editor.connection.alias
    runs = apps.get_model("django_quartz", "Execution").objects.using(alias)
    triggers = apps.get_model("django_quartz", "Trigger").objects.using(alias)

    gave_up = runs.exclude(status="succeeded").filter(reason__contains="(unschedules its ").order_by("pk")
    columns = ("pk", "job", "trigger", "finished_at", "reason")
    for pk, job_id, trigger_id, finished_at, reason in list(gave_up.values_list(*columns)):
        ended = Q(pk=trigger_id, completed_at__lte=finished_at + _SOON)
        if "(unschedules its job)" in reason:
            ended |= Q(completed_at__range=(finished_at, finished_at + _SOON))
        triggers.filter(ended, job=job_id, unscheduled=True, unscheduled_by=None).update(unscheduled_by=pk)


class Migration(migrations.Migration):
    dependencies = [("django_quartz", "0007_retry_lost_runs")]

    operations = [
        migrations.AddField(
            model_name="trigger",
            name="unscheduled_by",
            field=models.BigIntegerField(editable=False, null=True),
        ),
        migrations.RunPython(name_runs, migrations.RunPython.noop, hints={"model_name": "trigger"}),
    ]
