from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("django_quartz", "0004_checkpoints"),
    ]

    operations = [
        migrations.AddField(
            model_name="execution",
            name="in_process",
            field=models.BooleanField(default=False, verbose_name="in its own process"),
        ),
        migrations.AddField(
            model_name="execution",
            name="stuck_at",
            field=models.DateTimeField(null=True, verbose_name="stuck since"),
        ),
        migrations.AddField(
            model_name="jobdetail",
            name="process",
            field=models.BooleanField(blank=True, null=True, verbose_name="own process"),
        ),
        migrations.AddField(
            model_name="node",
            name="stuck_threads",
            field=models.PositiveIntegerField(default=0, verbose_name="stuck threads"),
        ),
    ]
