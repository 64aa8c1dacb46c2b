"""One of a node's threads cancels the statement that another is waiting on."""

from concurrent.futures import Future
from contextlib import nullcontext
from threading import Event
from uuid import uuid4

import pytest
from django.db import OperationalError, connection, connections

from django_quartz.db import sessions
from django_quartz.runtime.threads import Threads
from tests.cluster.harness import database_settings, moved_to
from tests.cluster.marks import needs_postgresql
from tests.servers import PgBouncer
from tests.support import wait_until

ENDLESS = {
    "postgresql": "SELECT pg_sleep(100)",
    "mysql": "SELECT COUNT(*) FROM (SELECT 1 UNION SELECT 2) AS numbers WHERE SLEEP(50) = 0",
    "sqlite": "WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n) SELECT COUNT(*) FROM n",
}


def ask(statement):
    with connection.cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchone()[0]


@pytest.fixture
def threads(transactional_db):
    return Threads(uuid4().hex, node_timeout=30)


def cancel(threads, worker):
    threads.start("reporter", lambda: sessions.cancel_query_of(worker)).join()


@pytest.mark.parametrize(
    "pooled",
    [False, pytest.param(True, marks=[needs_postgresql, pytest.mark.slow])],
    ids=["direct", "behind a full pooler"],
)
def test_the_statement_fails_and_the_connection_goes_on(threads, pooled):
    worker, answers = Future(), []

    def work():
        connection.ensure_connection()
        worker.set_result(connections["default"])
        with pytest.raises(OperationalError, match=r"cancel|interrupt"):
            ask(ENDLESS[connection.vendor])
        answers.append("cancelled")
        may_go_on.wait(30)
        answers.append(ask("SELECT 1"))

    may_go_on = Event()
    with (
        PgBouncer(database_settings(), default_pool_size=1) if pooled else nullcontext() as bouncer,
        moved_to(**bouncer.database) if pooled else nullcontext(),
    ):
        thread = threads.start("worker", work, slot=0)
        wait_until(lambda: cancel(threads, worker.result(30)) or answers)
        may_go_on.set()
        thread.join()

    assert answers == ["cancelled", 1]


def test_a_connection_that_waits_on_nothing_is_left_alone(threads):
    answers = []

    def work():
        for _ in ("not yet open", "idle"):
            cancel(threads, connections["default"])
            answers.append(ask("SELECT 1"))

    threads.start("worker", work, slot=0).join()

    assert answers == [1, 1]
