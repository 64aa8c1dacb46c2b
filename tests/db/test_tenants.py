"""Nodes of a project that uses django-tenants."""

from importlib.util import find_spec

import pytest
from django.contrib.contenttypes.models import ContentType
from django.db import connection, transaction

from django_quartz.models import JobDetail
from tests.cluster.harness import database_settings, wait_for_statuses
from tests.cluster.marks import needs_postgresql
from tests.support import make_job

pytestmark = [
    pytest.mark.slow,
    needs_postgresql,
    pytest.mark.skipif(not find_spec("django_tenants"), reason="it needs django-tenants"),
]
SITE = "tests.db.tenants_site"


@pytest.fixture(params=[False, True], ids=["setting the path for each query", "setting it once"])
def start(request, cluster):
    """Starts a node with one thread. Each schema has one customer, who is named after it."""
    with connection.cursor() as cursor:
        cursor.execute("CREATE SCHEMA a; CREATE SCHEMA b")
        for schema in ("a", "b", "public"):
            cursor.execute(f"CREATE TABLE {schema}.customer AS SELECT '{schema}' AS name")
    yield lambda **quartz: cluster.start(
        "node",
        quartz={"THREADS": 1, **quartz},
        apps=["django_tenants", "django.contrib.contenttypes", SITE],
        DATABASES={"default": database_settings(ENGINE="django_tenants.postgresql_backend")},
        DATABASE_ROUTERS=["django_tenants.routers.TenantSyncRouter"],
        SHARED_APPS=["django_tenants", "django_quartz"],
        TENANT_APPS=[SITE],
        TENANT_MODEL="tenants_site.Client",
        TENANT_LIMIT_SET_CALLS=request.param,
    )
    cluster.close()
    with connection.cursor() as cursor:
        cursor.execute("DROP SCHEMA a, b CASCADE; DROP TABLE customer")


def read(name, process=False, target="read", **data):
    """Returns the schema, the customer and the session that a run saw."""
    detail = make_job(name=name, data=data, process=process)
    with transaction.atomic():  # This process can't load the site's code.
        detail.run_now()
        JobDetail.objects.filter(pk=detail.pk).update(target=f"{SITE}.jobs.{target}")
    [run] = wait_for_statuses(detail, "succeeded")
    return run.result


def test_a_tenant_that_a_job_sets_does_not_reach_the_next(start):
    start()
    schemas = ["a", None, "b", "a", None]

    seen = [read(f"job-{number}", enter=schema) for number, schema in enumerate(schemas)]

    assert [result[:2] for result in seen] == [[schema or "public"] * 2 for schema in schemas]
    assert len({session for _, _, session in seen[1:]}) == 1


def test_nor_do_its_content_types(start):
    shared = ContentType.objects.create(app_label="sales", model="order").id
    with connection.cursor() as cursor:
        cursor.execute(
            "CREATE TABLE a.django_content_type AS "
            "SELECT id + 1000 AS id, app_label, model FROM django_content_type"
        )
    start()
    schemas = ["a", None, "a", None]

    seen = [read(f"job-{n}", target="find_content_type", enter=schema) for n, schema in enumerate(schemas)]

    assert seen == [shared + 1000, shared] * 2


def test_a_listener_puts_each_run_in_the_tenant_that_its_data_names(start, cluster):
    start(LISTENERS=[f"{SITE}.jobs.InTenant"])

    assert read("first", schema="a")[:2] == ["a", "a"]
    assert read("shared")[:2] == ["public", "public"]
    assert read("apart", process=True, schema="b")[:2] == ["b", "b"]
    assert cluster.complaints == []
