import django.db.models.deletion
from django.db import migrations, models

import django_quartz.models.fields


class Migration(migrations.Migration):
    initial = True

    dependencies = []

    operations = [
        migrations.CreateModel(
            name="Node",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("name", models.CharField(max_length=200, verbose_name="name")),
                ("host", models.CharField(max_length=255, verbose_name="host")),
                ("pid", models.PositiveIntegerField(verbose_name="process id")),
                ("threads", models.PositiveIntegerField(verbose_name="threads")),
                ("groups", models.JSONField(default=list, verbose_name="groups")),
                ("targets", models.JSONField(default=list, verbose_name="targets")),
                ("declarations", models.JSONField(default=dict)),
                ("token", models.CharField(max_length=32)),
                ("timeout", models.FloatField(verbose_name="timeout")),
                ("started_at", models.DateTimeField(verbose_name="started")),
                ("last_heartbeat", models.DateTimeField(verbose_name="last heartbeat")),
                ("in_standby", models.BooleanField(default=False, verbose_name="in standby")),
                ("dispatcher_stalled", models.BooleanField(default=False, verbose_name="dispatcher stalled")),
                ("suspected_at", models.DateTimeField(null=True, verbose_name="suspected since")),
                ("dead", models.BooleanField(default=False, verbose_name="taken for dead")),
            ],
            options={
                "verbose_name": "node",
                "verbose_name_plural": "nodes",
                "default_permissions": ("view",),
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Calendar",
            fields=[
                ("version", models.BigIntegerField(default=0, editable=False)),
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                (
                    "name",
                    django_quartz.models.fields.ExactCharField(
                        max_length=200, unique=True, verbose_name="name"
                    ),
                ),
                ("description", models.TextField(blank=True, verbose_name="description")),
                ("tz", models.CharField(blank=True, max_length=100, verbose_name="time zone")),
                ("exclude_dates", models.JSONField(blank=True, default=list, verbose_name="exclude dates")),
                (
                    "exclude_weekdays",
                    models.JSONField(blank=True, default=list, verbose_name="exclude weekdays"),
                ),
                (
                    "exclude_monthdays",
                    models.JSONField(blank=True, default=list, verbose_name="exclude days of the month"),
                ),
                (
                    "exclude_annual",
                    models.JSONField(blank=True, default=list, verbose_name="exclude every year"),
                ),
                (
                    "exclude_between",
                    models.JSONField(blank=True, default=list, verbose_name="exclude between"),
                ),
                ("only_between", models.JSONField(blank=True, default=list, verbose_name="only between")),
                ("exclude_cron", models.TextField(blank=True, verbose_name="exclude by cron expression")),
                (
                    "exclude_holidays",
                    models.CharField(blank=True, max_length=200, verbose_name="exclude public holidays"),
                ),
                (
                    "declared",
                    models.BooleanField(default=False, editable=False, verbose_name="declared in code"),
                ),
                ("retired", models.BooleanField(default=False, editable=False, verbose_name="retired")),
                (
                    "base",
                    models.ForeignKey(
                        blank=True,
                        help_text="Whatever the base excludes is excluded here too.",
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="derived",
                        to="django_quartz.calendar",
                        verbose_name="base",
                    ),
                ),
            ],
            options={
                "verbose_name": "calendar",
                "verbose_name_plural": "calendars",
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="JobDetail",
            fields=[
                ("version", models.BigIntegerField(default=0, editable=False)),
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                ("name", django_quartz.models.fields.ExactCharField(max_length=200, verbose_name="name")),
                (
                    "group",
                    django_quartz.models.fields.ExactCharField(
                        default="DEFAULT", max_length=100, verbose_name="group"
                    ),
                ),
                ("target", django_quartz.models.fields.ExactCharField(max_length=255, verbose_name="target")),
                ("description", models.TextField(blank=True, verbose_name="description")),
                ("data", models.JSONField(blank=True, default=dict, verbose_name="data")),
                (
                    "durable",
                    models.BooleanField(
                        default=True,
                        help_text="Keep this job when it has no triggers left.",
                        verbose_name="durable",
                    ),
                ),
                ("paused", models.BooleanField(default=False, verbose_name="paused")),
                (
                    "overlap",
                    models.CharField(
                        blank=True,
                        choices=[("wait", "Wait"), ("skip", "Skip"), ("allow", "Allow")],
                        max_length=5,
                        null=True,
                        verbose_name="overlap",
                    ),
                ),
                ("persist_data", models.BooleanField(blank=True, null=True, verbose_name="persist data")),
                ("recover", models.BooleanField(blank=True, null=True, verbose_name="recover")),
                ("retries", models.PositiveIntegerField(blank=True, null=True, verbose_name="retries")),
                ("retry_delay", models.FloatField(blank=True, null=True, verbose_name="retry delay")),
                ("timeout", models.FloatField(blank=True, null=True, verbose_name="timeout")),
                ("created_at", models.DateTimeField(editable=False, verbose_name="created")),
                (
                    "declared",
                    models.BooleanField(default=False, editable=False, verbose_name="declared in code"),
                ),
                ("retired", models.BooleanField(default=False, editable=False, verbose_name="retired")),
                ("definition", models.JSONField(default=dict, editable=False)),
                ("checkpoints", models.JSONField(default=dict, editable=False)),
            ],
            options={
                "verbose_name": "job",
                "verbose_name_plural": "jobs",
                "permissions": [("operate_jobdetail", "Can run, pause, resume and stop jobs")],
                "base_manager_name": "objects",
                "indexes": [
                    models.Index(fields=["durable", "created_at"], name="quartz_job_durable"),
                    models.Index(fields=["declared"], name="quartz_job_declared"),
                ],
                "constraints": [models.UniqueConstraint(fields=("group", "name"), name="quartz_job_key")],
            },
        ),
        migrations.CreateModel(
            name="Trigger",
            fields=[
                ("version", models.BigIntegerField(default=0, editable=False)),
                ("schedule", django_quartz.models.fields.ScheduleField(verbose_name="schedule")),
                ("start_at", models.DateTimeField(blank=True, verbose_name="start")),
                ("end_at", models.DateTimeField(blank=True, null=True, verbose_name="end")),
                (
                    "on_excluded",
                    models.CharField(
                        choices=[
                            ("skip", "Skip the fire"),
                            ("next", "Move to the next included day"),
                            ("previous", "Move to the previous included day"),
                        ],
                        default="skip",
                        max_length=8,
                        verbose_name="on an excluded day",
                    ),
                ),
                ("jitter", models.FloatField(default=0, verbose_name="jitter")),
                ("next_fire_time", models.DateTimeField(editable=False, null=True, verbose_name="next fire")),
                ("next_nominal_time", models.DateTimeField(editable=False, null=True)),
                (
                    "previous_fire_time",
                    models.DateTimeField(editable=False, null=True, verbose_name="previous fire"),
                ),
                ("due_at", models.DateTimeField(editable=False, null=True)),
                ("settled_through", models.DateTimeField(editable=False)),
                ("carry", models.TextField(blank=True, editable=False)),
                ("paused_since", models.DateTimeField(editable=False, null=True)),
                ("completed_at", models.DateTimeField(db_index=True, editable=False, null=True)),
                ("unscheduled", models.BooleanField(default=False, editable=False)),
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                (
                    "name",
                    django_quartz.models.fields.ExactCharField(
                        blank=True, max_length=200, verbose_name="name"
                    ),
                ),
                ("data", models.JSONField(blank=True, default=dict, verbose_name="data")),
                (
                    "misfire",
                    models.CharField(
                        choices=[
                            ("fire_once", "Run the latest"),
                            ("skip", "Run none"),
                            ("fire_all", "Run each"),
                        ],
                        default="fire_once",
                        max_length=9,
                        verbose_name="after a misfire",
                    ),
                ),
                ("priority", models.IntegerField(default=5, verbose_name="priority")),
                ("paused", models.BooleanField(default=False, verbose_name="paused")),
                (
                    "times_fired",
                    models.BigIntegerField(default=0, editable=False, verbose_name="times fired"),
                ),
                (
                    "declared",
                    models.BooleanField(default=False, editable=False, verbose_name="declared in code"),
                ),
                ("retired", models.BooleanField(default=False, editable=False, verbose_name="retired")),
                ("manual", models.BooleanField(default=False, editable=False)),
                ("original_time", models.DateTimeField(editable=False, null=True)),
                ("attempt", models.PositiveIntegerField(default=1, editable=False)),
                ("recovering", models.BooleanField(default=False, editable=False)),
                ("recoveries", models.PositiveSmallIntegerField(default=0, editable=False)),
                ("superseded", models.JSONField(editable=False, null=True)),
                (
                    "calendar",
                    models.ForeignKey(
                        blank=True,
                        null=True,
                        on_delete=django.db.models.deletion.PROTECT,
                        related_name="triggers",
                        to="django_quartz.calendar",
                        verbose_name="calendar",
                    ),
                ),
                (
                    "job",
                    models.ForeignKey(
                        db_index=False,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="triggers",
                        to="django_quartz.jobdetail",
                        verbose_name="job",
                    ),
                ),
                (
                    "parent",
                    models.ForeignKey(
                        editable=False,
                        null=True,
                        on_delete=django.db.models.deletion.CASCADE,
                        related_name="follow_ups",
                        to="django_quartz.trigger",
                    ),
                ),
            ],
            options={
                "verbose_name": "trigger",
                "verbose_name_plural": "triggers",
                "base_manager_name": "objects",
            },
        ),
        migrations.CreateModel(
            name="Execution",
            fields=[
                ("id", models.BigAutoField(primary_key=True, serialize=False)),
                (
                    "job_key",
                    django_quartz.models.fields.ExactCharField(max_length=301, verbose_name="job key"),
                ),
                (
                    "trigger_key",
                    django_quartz.models.fields.ExactCharField(max_length=502, verbose_name="trigger key"),
                ),
                ("node_id", models.BigIntegerField(null=True)),
                ("node_name", models.CharField(blank=True, max_length=200, verbose_name="node")),
                (
                    "status",
                    models.CharField(
                        choices=[
                            ("running", "Running"),
                            ("succeeded", "Succeeded"),
                            ("failed", "Failed"),
                            ("stopped", "Stopped"),
                            ("timed_out", "Timed out"),
                            ("lost", "Lost"),
                            ("abandoned", "Abandoned"),
                            ("vetoed", "Vetoed"),
                            ("skipped", "Skipped"),
                            ("missed", "Missed"),
                        ],
                        max_length=10,
                        verbose_name="status",
                    ),
                ),
                ("reason", models.CharField(blank=True, max_length=500, verbose_name="reason")),
                ("scheduled_time", models.DateTimeField(verbose_name="scheduled time")),
                ("started_at", models.DateTimeField(null=True, verbose_name="started")),
                ("finished_at", models.DateTimeField(null=True, verbose_name="finished")),
                ("attempt", models.PositiveIntegerField(default=1, verbose_name="attempt")),
                ("refire_count", models.PositiveIntegerField(default=0, verbose_name="refires")),
                ("data", models.JSONField(default=dict, verbose_name="data")),
                ("result", models.JSONField(null=True, verbose_name="result")),
                ("error", models.TextField(blank=True, verbose_name="error")),
                ("log", models.TextField(blank=True, verbose_name="log")),
                ("progress", models.JSONField(null=True, verbose_name="progress")),
                (
                    "stop_cause",
                    models.CharField(
                        blank=True,
                        choices=[("request", "Requested"), ("timeout", "Timeout"), ("shutdown", "Shutdown")],
                        max_length=10,
                        verbose_name="cause of stop",
                    ),
                ),
                ("stop_requested_at", models.DateTimeField(null=True, verbose_name="stop requested")),
                ("overlap_lock", models.BigIntegerField(null=True, unique=True)),
                ("nominal_time", models.DateTimeField(null=True, verbose_name="nominal time")),
                ("previous_fire_time", models.DateTimeField(null=True, verbose_name="previous fire time")),
                ("trigger_data", models.JSONField(default=dict, verbose_name="trigger data")),
                ("superseded", models.JSONField(null=True)),
                ("recoverable", models.BooleanField(default=False)),
                ("recovering", models.BooleanField(default=False, verbose_name="recovering")),
                ("recoveries", models.PositiveSmallIntegerField(default=0)),
                (
                    "job",
                    models.ForeignKey(
                        db_constraint=False,
                        db_index=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="executions",
                        to="django_quartz.jobdetail",
                        verbose_name="job",
                    ),
                ),
                (
                    "trigger",
                    models.ForeignKey(
                        db_constraint=False,
                        null=True,
                        on_delete=django.db.models.deletion.SET_NULL,
                        related_name="executions",
                        to="django_quartz.trigger",
                        verbose_name="trigger",
                    ),
                ),
            ],
            options={
                "verbose_name": "execution",
                "verbose_name_plural": "executions",
                "default_permissions": ("view",),
                "base_manager_name": "objects",
            },
        ),
        migrations.AddIndex(
            model_name="trigger",
            index=models.Index(fields=["due_at", "-priority", "id"], name="quartz_trigger_due"),
        ),
        migrations.AddConstraint(
            model_name="trigger",
            constraint=models.UniqueConstraint(fields=("job", "name"), name="quartz_trigger_key"),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(fields=["job", "id"], name="quartz_execution_job"),
        ),
        migrations.AddIndex(
            model_name="execution",
            index=models.Index(fields=["status", "id"], name="quartz_execution_status"),
        ),
    ]
