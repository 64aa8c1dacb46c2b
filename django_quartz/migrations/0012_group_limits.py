from typing import Any

from django.db import migrations, models

import django_quartz.models.fields


def copy_groups(apps: Any, schema_editor: Any) -> None:
    jobs = apps.get_model("django_quartz", "JobDetail")._base_manager.filter(pk=models.OuterRef("job"))
    triggers = apps.get_model("django_quartz", "Trigger")._base_manager.using(schema_editor.connection.alias)
    triggers.filter(due_at__isnull=False).update(job_group=models.Subquery(jobs.values("group")))


class Migration(migrations.Migration):
    dependencies = [
        ("django_quartz", "0011_pipelines"),
    ]

    operations = [
        migrations.CreateModel(
            name="Slot",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("group", django_quartz.models.fields.ExactCharField(max_length=100)),
                ("number", models.PositiveIntegerField()),
                ("execution_id", models.BigIntegerField(default=0)),
                ("noted_at", models.DateTimeField(null=True)),
                ("full_since", models.DateTimeField(null=True)),
            ],
            options={
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.RemoveIndex(
            model_name="trigger",
            name="quartz_trigger_due",
        ),
        migrations.AddField(
            model_name="node",
            name="excluded_groups",
            field=models.JSONField(default=list, verbose_name="excluded groups"),
        ),
        migrations.AddField(
            model_name="node",
            name="group_limits",
            field=models.JSONField(default=dict, verbose_name="group limits"),
        ),
        migrations.AddField(
            model_name="trigger",
            name="job_group",
            field=django_quartz.models.fields.ExactCharField(default="", editable=False, max_length=100),
        ),
        migrations.AddIndex(
            model_name="trigger",
            index=models.Index(fields=["due_at", "-priority", "id", "job_group"], name="quartz_trigger_due"),
        ),
        migrations.AddConstraint(
            model_name="slot",
            constraint=models.UniqueConstraint(fields=("group", "number"), name="quartz_slot_key"),
        ),
        migrations.RunPython(copy_groups, migrations.RunPython.noop, hints={"model_name": "trigger"}),
    ]
