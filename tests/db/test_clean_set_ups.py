"""A clean start keeps what the project's backends and receivers set up, once."""

from contextlib import contextmanager
from unittest.mock import patch

import pytest
from django.db import connection, connections, transaction
from django.db.backends.signals import connection_created

from tests.cluster.harness import database_settings, wait_for_statuses
from tests.cluster.marks import needs_postgresql, needs_server
from tests.db.sessions_site import jobs
from tests.db.test_clean_sessions import CHANGES, ask, one_thread, receiving
from tests.support import make_job

pytestmark = pytest.mark.django_db(transaction=True)
STEPS = ["get_new_connection", "init_connection_state", "connect"]
IN_MEMORY = {"ENGINE": "django.db.backends.sqlite3", "NAME": ":memory:"}


@contextmanager
def with_other_database(**settings):
    """Yields a `run` for a node that also has that database, as "other"."""
    other = connections.settings["default"] | settings
    with (
        patch.dict(connections.settings, other=other),
        # Django's test cases refuse a database that they haven't been told of.
        patch("django.db.backends.base.base.BaseDatabaseWrapper.ensure_connection", _ensure_connection),
        one_thread() as run,
    ):
        yield run
    if hasattr(connections._connections, "other"):
        del connections["other"]


def _ensure_connection(self):
    if self.connection is None:
        with self.wrap_database_errors:
            self.connect()


def with_backend(**set_up):
    return with_other_database(ENGINE="tests.db.sessions_site.backend", SET_UP=set_up)


@pytest.mark.slow
@needs_server
def test_a_node_starts_with_sqlite_beside_its_server(cluster):
    cluster.start("a", DATABASES={"default": database_settings(), "other": IN_MEMORY})
    detail = make_job(jobs.ask_other_database, data={"statements": ["SELECT 1"]})
    detail.run_now()

    assert wait_for_statuses(detail, "succeeded")[0].result == 1


@needs_postgresql
@pytest.mark.parametrize("step", STEPS)
def test_every_run_has_the_settings_and_the_role_that_a_backend_sets(step):
    set_up = """
        SET search_path = "it's", public; SET statement_timeout = '30s'; SET log_statement = 'ddl'; SET
        app.who = 'a'; SET ROLE pg_monitor
    """
    names = ["search_path", "statement_timeout", "log_statement", "app.who", "role"]

    def look_and_change():
        seen = [ask(f"SHOW {name}", "other") for name in names] + [connections["other"].set_up_in]
        ask("RESET ROLE; RESET ALL", "other")
        return seen, ask("SELECT pg_backend_pid()", "other")

    with with_backend(**{step: set_up}) as run:
        seen, sessions = zip(*[run(look_and_change) for _ in range(4)], strict=True)

    assert list(seen) == [['"it\'s", public', "30s", "ddl", "a", "pg_monitor", step]] * 4
    assert len(set(sessions[1:])) == 1


@needs_postgresql
@pytest.mark.parametrize("step", STEPS)
@pytest.mark.parametrize("name", ["temporary table", "prepared", "listening"])
def test_so_it_has_whatever_else_a_backend_makes(step, name):
    statement, query = CHANGES[name]

    with with_backend(**{step: statement}) as run:
        seen = [run(lambda: ask(query, "other")) for _ in range(4)]

    assert all(seen)


@needs_postgresql
def test_what_receivers_give_the_driver_does_not_pile_up():
    if connection.Database.__name__ == "psycopg2":
        pytest.skip("It has no handlers.")
    notices = []

    def set_up(connection, **_):
        driver = connection.connection
        driver.add_notice_handler(notices.append)
        driver.cursor_factory = type("Traced", (driver.cursor_factory,), {})
        connection.cursor().execute("SET work_mem = '5MB'")

    def count():
        notices.clear()
        ask("DO $$ BEGIN RAISE NOTICE 'once'; END $$")
        return [len(notices), len(connection.connection.cursor_factory.__mro__)]

    with receiving(connection_created, set_up), one_thread() as run:
        seen = [run(count) for _ in range(4)]

    assert seen == [[1, seen[0][1]]] * 4


@pytest.mark.parametrize("cause", ["a receiver queries", "the run has changed the object"])
def test_a_database_in_memory_stays_usable_and_its_object_clean(cause):
    def set_up(connection, **_):
        if connection.alias == "other":
            connection.is_set_up = True
            if cause == "a receiver queries":
                connection.cursor().execute("PRAGMA cache_size = -4000")

    def work():
        other = connections["other"]
        was_marked = hasattr(other, "mark")
        if cause != "a receiver queries":
            other.mark = 1
        with transaction.atomic(using="other"):
            return [was_marked, other.is_set_up, ask("SELECT 1", "other")]

    with receiving(connection_created, set_up), with_other_database(**IN_MEMORY, OPTIONS={}) as run:
        assert [run(work) for _ in range(3)] == [[False, True, 1]] * 3
