from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("django_quartz", "0006_execution_kind"),
    ]

    operations = [
        migrations.AddField(
            model_name="execution",
            name="retry_after",
            field=models.FloatField(null=True),
        ),
    ]
