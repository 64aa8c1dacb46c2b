from django.core.management import call_command
from django.db import connection

from django_quartz.testing import ManualScheduler
from tests.support import START, make_job


def test_going_back_puts_large_trigger_data_into_its_runs_again(transactional_db):
    with ManualScheduler(now=START) as scheduler:
        make_job().run_now({"rows": "x" * 5000})
        scheduler.run_due()
    try:
        call_command("migrate", "django_quartz", "0008", verbosity=0)
        with connection.cursor() as cursor:
            cursor.execute("SELECT trigger_data FROM django_quartz_execution")
            assert "x" * 5000 in cursor.fetchone()[0]
    finally:
        call_command("migrate", verbosity=0)
