from typing import Any

from django.db import migrations, models
from django.db.models import Q


def put_copies_back(apps: Any, schema_editor: Any) -> None:
    """Earlier releases repeat a fire from its run's row alone."""
    alias = schema_editor.connection.alias
    runs = apps.get_model("django_quartz", "Execution").objects.using(alias)
    copies = apps.get_model("django_quartz", "DataCopy").objects.using(alias)

    referring = runs.filter(Q(omissions__has_key="whole") | Q(superseded__has_key="whole"))
    for pk, omissions, superseded in list(referring.values_list("pk", "omissions", "superseded")):
        for copy in copies.filter(key=(omissions or {}).get("whole", "")):
            runs.filter(pk=pk).update(trigger_data=copy.data)
        if superseded and "whole" in superseded:
            copy = copies.filter(key=superseded["whole"]).first()
            work = {"target": superseded["target"], "data": copy.data if copy else {}}
            runs.filter(pk=pk).update(superseded=work)


class Migration(migrations.Migration):
    dependencies = [
        ("django_quartz", "0008_unscheduled_by"),
    ]

    operations = [
        migrations.CreateModel(
            name="DataCopy",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("key", models.CharField(max_length=64, unique=True)),
                ("job_id", models.BigIntegerField()),
                ("data", models.JSONField()),
                ("used_at", models.DateTimeField()),
                ("needed_by", models.BigIntegerField(default=0)),
            ],
            options={
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Thinning",
            fields=[
                ("id", models.BigIntegerField(primary_key=True, serialize=False)),
                ("last_run_id", models.BigIntegerField(default=0)),
                ("scheduled_through", models.DateTimeField(null=True)),
            ],
            options={
                "default_permissions": (),
                "base_manager_name": "objects",
            },
        ),
        migrations.AddField(
            model_name="execution",
            name="ends_trigger",
            field=models.BooleanField(null=True),
        ),
        migrations.AddField(
            model_name="execution",
            name="omissions",
            field=models.JSONField(null=True),
        ),
        migrations.AddField(
            model_name="jobdetail",
            name="keep_successes",
            field=models.PositiveIntegerField(blank=True, null=True, verbose_name="keep successes"),
        ),
        migrations.CreateModel(
            name="SpentFire",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("trigger_id", models.BigIntegerField()),
                ("nominal_time", models.DateTimeField(db_index=True)),
            ],
            options={
                "default_permissions": (),
                "base_manager_name": "objects",
                "indexes": [models.Index(fields=["trigger_id", "nominal_time"], name="quartz_spent_fire")],
            },
        ),
        migrations.RunPython(migrations.RunPython.noop, put_copies_back, hints={"model_name": "execution"}),
    ]
