from django.core.management import call_command
from django.db import connection

from django_quartz.testing import ManualScheduler
from tests.support import START, at, make_job


def test_migrating_back_cancels_a_backfill(transactional_db):
    with ManualScheduler(now=START):
        make_job().add_trigger("@daily").backfill(at(days=-3), START)
    try:
        call_command("migrate", "django_quartz", "0012", verbosity=0)
        with connection.cursor() as cursor:
            cursor.execute("SELECT kind FROM django_quartz_trigger WHERE due_at IS NOT NULL")
            assert list(cursor.fetchall()) == [("regular",)]
    finally:
        call_command("migrate", verbosity=0)
