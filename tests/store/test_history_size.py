"""The room that a frequent job's history really takes. docs/history.md has the figures."""

import os

import pytest
from django.db import connection

from django_quartz import Every
from django_quartz.models import DataCopy, Execution, SpentFire, Thinning
from django_quartz.testing import ManualScheduler
from tests.support import START, make_job

RUNS = int(os.environ.get("HISTORY_RUNS", 110))
TABLES = [model._meta.db_table for model in (Execution, DataCopy, SpentFire, Thinning)]


def bytes_taken():
    """With indexes, and with what deleted rows have left behind."""
    with connection.cursor() as cursor:
        if connection.vendor == "postgresql":
            cursor.execute(
                "SELECT SUM(pg_total_relation_size(name)) FROM unnest(%s::regclass[]) AS name", [TABLES]
            )
        elif connection.vendor == "mysql":
            cursor.execute(f"ANALYZE TABLE {', '.join(TABLES)}")
            cursor.execute(
                "SELECT SUM(data_length + index_length + data_free) FROM information_schema.tables "
                "WHERE table_schema = DATABASE() AND table_name IN %s",
                [TABLES],
            )
        else:
            cursor.execute("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")
        return int(cursor.fetchone()[0])


@pytest.mark.parametrize("owner", ["job", "trigger"])
def test_a_job_of_every_second_with_100_kb_of_data_stays_under_5_mb(transactional_db, owner):
    data = {"feed": "prices", "catalogue": os.urandom(50_000).hex()}  # It doesn't compress to nothing.
    with ManualScheduler(now=START) as scheduler:
        detail = make_job(data=data if owner == "job" else {}, keep_successes=100)
        detail.add_trigger(Every(seconds=1), data=data if owner == "trigger" else {})
        before = bytes_taken()
        assert len(scheduler.advance(seconds=RUNS - 1)) == RUNS
    grown = bytes_taken() - before
    print(f"{RUNS} runs with the data on the {owner}: {grown / 1e6:.2f} MB more, from {before / 1e6:.2f} MB")
    assert Execution.objects.count() == 100
    assert grown < 5_000_000
