import datetime

import django.db.models.deletion
from django.db import migrations, models

import django_quartz.models


class Migration(migrations.Migration):
    dependencies = [
        ("shop", "0001_initial"),
    ]

    operations = [
        migrations.CreateModel(
            name="Report",
            fields=[
                (
                    "id",
                    models.BigAutoField(
                        auto_created=True, primary_key=True, serialize=False, verbose_name="ID"
                    ),
                ),
                ("when", django_quartz.models.ScheduleField(min_interval=datetime.timedelta(seconds=3600))),
                (
                    "member",
                    models.OneToOneField(on_delete=django.db.models.deletion.CASCADE, to="shop.member"),
                ),
            ],
        ),
    ]
