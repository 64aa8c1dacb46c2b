"""Each run finds its connections as they were when new."""

from contextlib import closing, contextmanager
from contextvars import ContextVar
from itertools import count
from unittest.mock import Mock
from zoneinfo import ZoneInfo

import pytest
from django.db import DatabaseError, connection, connections, transaction
from django.db.backends.signals import connection_created

from django_quartz import JobListener, Scheduler, job
from django_quartz.db import drivers
from django_quartz.db.clean import mysql, postgresql
from django_quartz.db.clean.stored_code import Lookups
from django_quartz.models import Calendar
from django_quartz.signals import execution_finished
from tests.cluster.harness import database_settings, moved_to, wait_for_statuses
from tests.cluster.marks import needs_mysql, needs_postgresql, needs_server
from tests.db.sessions_site import jobs
from tests.db.test_server_setups import role
from tests.servers import PgBouncer
from tests.support import ended, make_job, wait_until

#: By name: what a job does, and a query that shows it.
CHANGES = {
    "postgresql": {
        "setting": ("SET statement_timeout = 12345", "SHOW statement_timeout"),
        "zone": ("/* why */ set time zone 'Asia/Tokyo'", "SHOW TimeZone"),
        "name": ("SET application_name = 'mine'", "SHOW application_name"),
        "read only": ("SET default_transaction_read_only = on", "SHOW transaction_read_only"),
        "search path": ("SELECT set_config('search_path', 'a', false)", "SHOW search_path"),
        "custom setting": ("SET app.who = 'a'", "SELECT NULLIF(current_setting('app.who', true), '')"),
        "role": ("SET ROLE pg_monitor", "SELECT current_user"),
        "temporary table": ("SELECT 1 INTO TEMP scratch", "SELECT to_regclass('scratch')::text"),
        "lock": (
            "SELECT pg_advisory_lock(7)",
            "SELECT COUNT(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()",
        ),
        "prepared": (
            "PREPARE mine AS SELECT 1",
            "SELECT COUNT(*) FROM pg_prepared_statements WHERE from_sql",
        ),
        "listening": ("LISTEN news", "SELECT COUNT(*) FROM pg_listening_channels()"),
        "cursor": ("DECLARE mine CURSOR WITH HOLD FOR SELECT 1", "SELECT COUNT(*) FROM pg_cursors"),
    },
    "mysql": {
        "setting": ("SET sql_mode = 'ANSI_QUOTES'", "SELECT @@sql_mode"),
        "zone": ("/* why */ set session time_zone = '+09:00'", "SELECT @@time_zone"),
        "variable": ("SELECT @who := 'a'", "SELECT @who"),
        "numbers": (
            "SET long_query_time = 1.5, @@max_sort_length = 99, foreign_key_checks = 0",
            "SELECT CONCAT(@@long_query_time, @@max_sort_length, @@foreign_key_checks)",
        ),
        "variable by into": ("SELECT 1 INTO @who", "SELECT @who"),
        "temporary table": ("CREATE TEMPORARY TABLE scratch (a int)", "SELECT COUNT(*) FROM scratch"),
        "lock": ("SELECT GET_LOCK(DATABASE(), 0)", "SELECT IS_FREE_LOCK(DATABASE())"),
    },
    "sqlite": {
        "setting": ("PRAGMA recursive_triggers = ON", "PRAGMA recursive_triggers"),
        "timeout": ("/* why */ pragma busy_timeout = 1", "PRAGMA busy_timeout"),
        "temporary table": ("CREATE TEMP TABLE scratch (a)", "SELECT COUNT(*) FROM scratch"),
        "temporary view": ("CREATE VIEW temp.scratch AS SELECT 1", "SELECT COUNT(*) FROM scratch"),
    },
}[connection.vendor]
#: Those that a test's transaction wouldn't allow, or that nothing lists.
NODES_CHANGES = {
    "postgresql": {"user": ("SET SESSION AUTHORIZATION pg_monitor", "SELECT session_user")},
    "mysql": {
        "database": ("USE information_schema", "SELECT DATABASE()"),
        "prepared": ("PREPARE mine FROM 'SELECT 1'", "EXECUTE mine"),
        "second statement": ("SELECT 1; SET @who = 1", "SELECT @who"),
        "between quotes": ("SELECT 1 AS `'`, '\\\\' /* ' */; SET @who = 1 -- '", "SELECT @who"),
        "isolation": ("SET SESSION TRANSACTION ISOLATION LEVEL SERIALIZABLE", "SELECT @@tx_isolation"),
    },
    "sqlite": {
        "attached": ("ATTACH ':memory:' AS other", "SELECT COUNT(*) FROM other.sqlite_master"),
        "foreign keys": ("PRAGMA foreign_keys = OFF", "PRAGMA foreign_keys"),
    },
}[connection.vendor]
_steps, _numbers = {}, count()


@job
def step(number):
    return _steps.pop(number)()


def ask(statement, alias="default"):
    with connections[alias].cursor() as cursor:
        cursor.execute(statement)
        return cursor.fetchone()[0] if cursor.description else None


def look(query, alias="default"):
    try:
        with transaction.atomic(using=alias):
            return ask(query, alias)
    except DatabaseError:
        return "refused"


def submit(function):
    _steps[number := next(_numbers)] = function
    make_job(step, f"step-{number}", data={"number": number}).run_now()


@contextmanager
def one_thread():
    """Yields a function that has another called as a job, and returns its result."""
    node, runs = Scheduler(groups=["DEFAULT"], threads=1, poll_interval=0.02), count(1)

    def run(function):
        submit(function)
        last = ended(next(runs))[-1]
        assert last.status == "succeeded", last.error
        return last.result

    run.node = node
    node.start()
    try:
        yield run
    finally:
        node.shutdown()


@pytest.fixture
def run(transactional_db):
    with one_thread() as run:
        yield run


@pytest.fixture
def run_in_test(scheduler):
    def run(function):
        submit(function)
        [last] = scheduler.run_due()
        assert last.status == "succeeded", last.error
        return last.result

    return run


@contextmanager
def receiving(signal, receiver):
    signal.connect(receiver)
    try:
        yield
    finally:
        signal.disconnect(receiver)


def assert_taken_back(run, change, query):
    as_new = run(lambda: look(query))
    for _ in range(2):
        assert run(lambda: [change(), look(query)][1]) != as_new
        assert run(lambda: look(query)) == as_new


@pytest.mark.parametrize("name", CHANGES | NODES_CHANGES)
def test_what_a_job_does_to_its_session_ends_with_it(run, name):
    statement, query = (CHANGES | NODES_CHANGES)[name]

    assert_taken_back(run, lambda: ask(statement), query)


@pytest.mark.parametrize("name", CHANGES)
def test_so_it_does_inside_a_tests_transaction(run_in_test, name):
    if name in ("read only", "listening"):
        pytest.skip("It takes effect only after a commit.")
    statement, query = CHANGES[name]

    assert_taken_back(run_in_test, lambda: ask(statement), query)


def test_a_test_keeps_what_it_had_set_itself(run_in_test):
    statement, query = CHANGES["temporary table"]
    ask(statement)
    connection.mark = "the test's"

    def change():
        connection.mark = "the job's"
        ask(CHANGES["setting"][0])

    run_in_test(change)

    assert vars(connections["default"]).pop("mark") == "the test's"
    assert look(query) not in (None, "refused")
    ask(f"DROP {'TEMPORARY' if connection.vendor == 'mysql' else ''} TABLE scratch")


@needs_mysql
def test_a_word_that_is_also_a_variables_name_does_not_stop_a_tests_clock(run_in_test):
    run_in_test(lambda: ask("CREATE TEMPORARY TABLE stage (id int, timestamp datetime)"))

    assert ask("SELECT NOW(6)") < ask("SELECT NOW(6)")


@needs_mysql
def test_a_value_that_looks_like_a_statement_costs_no_session(run):
    def search():
        Calendar.objects.filter(name="it's \\'; SET @a := 1 /*! (X11; Linux)").count()
        return ask("SELECT CONNECTION_ID()")

    assert len({run(search) for _ in range(3)}) == 1


def test_so_does_what_it_does_through_the_driver_alone(run):
    statement, query = CHANGES["setting"]

    def change():
        with closing(connection.connection.cursor()) as cursor:
            cursor.execute(statement)

    as_new = run(lambda: look(query))
    run(change)

    assert run(lambda: look(query)) == as_new


def test_so_do_the_drivers_own_options(run):
    name = {"postgresql": "cursor_factory", "mysql": "cursorclass", "sqlite": "row_factory"}[
        connection.vendor
    ]
    run(lambda: ask("SELECT 1"))

    run(lambda: setattr(connection.connection, name, lambda *_: 1 / 0))

    assert run(lambda: ask("SELECT 1")) == 1


@needs_server
@pytest.mark.parametrize("way", ["function", "view", "trigger"])
def test_so_does_what_the_databases_own_code_does_for_it(run, way):
    if connection.vendor == "postgresql":
        query = CHANGES["custom setting"][1]
        body = "LANGUAGE plpgsql AS $$ BEGIN SET app.who = 'a'; RETURN NULL; END $$"
        ask(f"CREATE FUNCTION sly() RETURNS int {body}; CREATE FUNCTION on_write() RETURNS trigger {body}")
        action = "EXECUTE FUNCTION on_write()"
    else:
        query, action = "SELECT @who", "SET @who = 'a'"
        ask("CREATE FUNCTION sly() RETURNS int NO SQL BEGIN SET @who = 'a'; RETURN 1; END")
        mysql.stored_code.forget("default")
    ask("CREATE VIEW inner_view AS SELECT sly() AS a")
    ask("CREATE VIEW outer_view AS SELECT a FROM inner_view")
    ask("CREATE TABLE watched (a int)")
    ask(f"CREATE TRIGGER watching AFTER INSERT ON watched FOR EACH ROW {action}")
    statement = {"function": "SELECT sly()", "view": "SELECT * FROM outer_view"}.get(way)
    try:
        assert_taken_back(run, lambda: ask(statement or "INSERT INTO watched VALUES (1)"), query)
    finally:
        for thing in ("VIEW outer_view, inner_view", "TABLE watched", "FUNCTION sly"):
            ask(f"DROP {thing}")
        ask("DROP FUNCTION IF EXISTS on_write")


@needs_server
def test_a_lock_is_free_once_its_run_has_ended_and_the_session_is_still_the_nodes(run):
    token = run.node._member.token
    if connection.vendor == "postgresql":
        take, is_free = "SELECT pg_advisory_lock(7)", "SELECT pg_try_advisory_xact_lock(7)"
        is_named = f"SELECT starts_with(current_setting('application_name'), 'quartz-{token}')"
    else:
        take, is_free = CHANGES["lock"]
        is_named = f"SELECT IS_USED_LOCK(CONCAT('quartz-{token}-12-', CRC32('default'))) = CONNECTION_ID()"

    run(lambda: ask(take))

    assert ask(is_free)
    assert run(lambda: ask(is_named))


def test_ordinary_jobs_keep_their_session_and_one_without_a_query_opens_none(run):
    opened = []

    def work():
        connection.tenant = "a"
        with transaction.atomic():
            Calendar.objects.create(name=f"{next(_numbers)}", description="someone@example.com")
        Calendar.objects.filter(name__icontains="a").count()
        opened.append(connection.connection)

    for _ in range(2):
        assert run(lambda: connection.connection is None)
    for _ in range(4):
        run(work)

    assert opened[1] is opened[2] is opened[3]


@needs_postgresql
def test_runs_in_a_burst_are_reset_unless_they_only_read_tables(transactional_db, monkeypatch):
    if connection.Database.__name__ == "psycopg2":
        pytest.skip("It doesn't show what a cursor sends, so each run is reset.")
    monkeypatch.setattr("django_quartz.db.watch._TRUSTED_SECONDS", 1000)  # No ping, as in a burst.
    monkeypatch.setattr(postgresql, "_stored_code", Lookups())
    monkeypatch.setattr(drivers, "run_script", reset := Mock(wraps=drivers.run_script))
    ask("CREATE VIEW sly AS SELECT set_config('work_mem', '5MB', false)")
    try:
        with one_thread() as run:
            for _ in range(2):
                run(lambda: ask("SELECT 1"))
            reset.reset_mock()
            run(lambda: Calendar.objects.filter(name__iexact="a", pk__in=[1, 2]).count())
            assert reset.call_count == 0

            for statement in ["SELECT * FROM sly", "SELECT setseed (0)", 'SELECT "setseed"/**/(0)']:
                run(lambda statement=statement: ask(statement))
            run(lambda: Calendar.objects.update(description=""))
            run(lambda: list(Calendar.objects.iterator()))
            assert reset.call_count == 5
    finally:
        ask("DROP VIEW sly")


def test_what_the_projects_receivers_set_up_is_there_for_every_run(transactional_db):
    (setting, show), (create, _) = CHANGES["setting"], CHANGES["temporary table"]

    def set_up(connection, **_):
        if connection is not main:
            connection.execute_wrappers.append(lambda execute, *arguments: execute(*arguments))
            with connection.cursor() as cursor:
                cursor.execute(setting)
                cursor.execute(create)

    def state():
        return [ask(show), ask("SELECT COUNT(*) FROM scratch"), len(connection.execute_wrappers)]

    main = connections["default"]
    with receiving(connection_created, set_up), one_thread() as run:
        as_new = run(state)
        assert as_new[0] != ask(show)
        for statement in ["INSERT INTO scratch VALUES (2)", "DROP TABLE scratch", "SELECT 1"]:
            run(lambda statement=statement: ask(statement))
            assert run(state) == as_new


def test_what_a_receiver_sets_for_the_run_that_connects_is_that_runs_alone(transactional_db):
    statement, query = CHANGES["setting"]
    wanted = ContextVar("wanted", default=False)

    def set_up(connection, **_):
        if wanted.get():
            connection.cursor().execute(statement)

    with receiving(connection_created, set_up), one_thread() as run:
        first = run(lambda: [wanted.set(True), ask(query)][1])

        assert run(lambda: ask(query)) != first


@pytest.mark.slow
def test_every_database_of_the_project_starts_clean(cluster):
    statement, query = CHANGES["setting"]
    cluster.start("a", "--threads", "1", DATABASES=dict.fromkeys(["default", "other"], database_settings()))
    seen = []

    for number, statements in enumerate([[query], [statement, query], [query]]):
        detail = make_job(jobs.ask_other_database, f"job-{number}", data={"statements": statements})
        detail.run_now()
        seen += [run.result for run in wait_for_statuses(detail, "succeeded")]

    assert seen[0] == seen[2] != seen[1]


@needs_postgresql
@pytest.mark.parametrize("binding", [{}, {"server_side_binding": True, "prepare_threshold": 0}], ids=str)
def test_so_is_what_the_settings_ask_for(transactional_db, binding):
    if binding and connection.Database.__name__ == "psycopg2":
        pytest.skip("It is an option of psycopg 3.")
    query = "SELECT current_user || current_setting('work_mem') || current_setting('application_name')"
    with role() as owner:
        options = {"assume_role": owner, "options": "-c work_mem=5MB", "application_name": "it's 100%"}
        with moved_to(OPTIONS=options | binding), one_thread() as run:
            as_new = run(lambda: ask(query))
            assert as_new.startswith(f"{owner}5MBquartz-")
            assert as_new.endswith(" it's 100%")
            for statement in ["RESET ROLE", "SET work_mem = '6MB'", *["PREPARE mine AS SELECT 1"] * 2]:
                run(lambda statement=statement: ask(statement))
                assert run(lambda: ask(query)) == as_new


@pytest.mark.parametrize("runner", ["run", "run_in_test"])
@pytest.mark.parametrize("is_open", [False, True])
@pytest.mark.django_db(transaction=True)
def test_what_is_kept_on_djangos_connection_ends_with_the_run(request, runner, is_open):
    run = request.getfixturevalue(runner)

    def change():
        connection.tenant = "a"
        connection.settings_dict["TIME_ZONE"] = "Asia/Tokyo"
        connection.timezone = ZoneInfo("Asia/Tokyo")
        ask("SELECT 1")
        connection.settings_dict["OPTIONS"]["mine"] = 1
        connection.force_debug_cursor = True
        connection.execute_wrappers.append(lambda *_: 1 / 0)

    def state():
        kept = [hasattr(connection, "tenant"), connection.force_debug_cursor, str(connection.timezone)]
        return [*kept, connection.settings_dict["TIME_ZONE"], "mine" in connection.settings_dict["OPTIONS"]]

    if is_open:
        run(lambda: ask("SELECT 1"))
    run(change)

    assert run(state) == [False, False, "UTC", None, False]
    assert run(lambda: ask("SELECT 1")) == 1


def test_a_connection_that_a_job_puts_in_the_workers_place_is_closed(run):
    seen = []

    def swap():
        seen.append(connections["default"])
        connections["default"] = stranger = connections.create_connection("default")
        stranger.ensure_connection()
        seen.append(stranger)

    run(swap)

    assert run(lambda: connections["default"] is seen[0])
    assert seen[1].connection is None


def test_a_session_lasts_from_a_runs_first_listener_to_its_last(run):
    statement, query = CHANGES["setting"]
    seen = []

    class Setting(JobListener):
        def job_to_be_executed(self, context):
            seen.append(ask(query))
            ask(statement)

        def job_was_executed(self, context, error):
            seen.append(ask(query))

    run.node.add_listener(Setting())

    for _ in range(2):
        during = run(lambda: ask(query))
        assert seen[-1] == during != seen[-2]


def test_signal_receivers_start_clean_too(run):
    statement, query = CHANGES["setting"]
    seen = []

    def receive(**_):
        seen.append(ask(query))
        ask(statement)

    with receiving(execution_finished, receive):
        for number in (1, 2):
            run(lambda: None)
            wait_until(lambda number=number: len(seen) == number)

    assert seen == [ask(query)] * 2


@pytest.mark.slow
@needs_postgresql
def test_behind_a_pooler_other_clients_get_nothing_of_ours_and_lose_nothing(transactional_db):
    def name_in_transaction():
        with transaction.atomic():
            return ask("SHOW application_name")

    with PgBouncer(database_settings(), default_pool_size=1) as bouncer, moved_to(**bouncer.database):
        ask("SET work_mem = '5MB'")
        with one_thread() as run:
            assert run(name_in_transaction).startswith("quartz-")
            assert run(lambda: [ask(each) for each in ("BEGIN", "SHOW application_name", "END")])[1]
            assert_taken_back(run, lambda: ask(CHANGES["zone"][0]), "SHOW TimeZone")

            assert ask("SHOW application_name") == ""
            assert ask("SHOW work_mem") == "5MB"


@pytest.mark.slow
@needs_postgresql
def test_a_pooler_of_sessions_resets_one_that_a_job_has_changed_and_no_other(transactional_db):
    opened = []

    def set_for_a_transaction():
        with transaction.atomic():
            ask("SET LOCAL work_mem = '5MB'")
            ask("SELECT set_config('app.who', 'a', true), pg_advisory_xact_lock(1)")
        opened.append(connection.connection)

    with (
        PgBouncer(database_settings(), pool_mode="session") as bouncer,
        moved_to(**bouncer.database),
        one_thread() as run,
    ):
        for name in ("setting", "search path", "temporary table", "lock"):
            statement, query = CHANGES[name]
            assert_taken_back(run, lambda statement=statement: ask(statement), query)
        for _ in range(2):
            run(set_for_a_transaction)
        assert opened[0] is opened[1]


@pytest.mark.slow
@needs_postgresql
def test_so_it_does_after_the_databases_own_code_has_changed_it(transactional_db):
    def call(function, *arguments):
        with connection.cursor() as cursor:
            cursor.callproc(function, arguments)

    def write_harmlessly():
        ask("INSERT INTO sly.stamped VALUES (1)")
        call("lower", "A")
        opened.append(connection.connection)

    opened, query = [], CHANGES["custom setting"][1]
    create = """
        CREATE SCHEMA sly;
        CREATE FUNCTION enter(who text) RETURNS text RETURN set_config('app.who', who, false);
        CREATE VIEW sly.entering AS SELECT enter('a');
        CREATE TABLE sly.watched (a int);
        CREATE FUNCTION sly.on_write() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN SET app.who = 'a'; RETURN NULL; END $$;
        CREATE TRIGGER watching AFTER INSERT ON sly.watched EXECUTE FUNCTION sly.on_write();
        CREATE TABLE sly.stamped (a int);
        CREATE FUNCTION sly.stamp() RETURNS trigger LANGUAGE plpgsql
        AS $$ BEGIN UPDATE sly.stamped SET a = 2; RETURN NULL; END $$;
        CREATE TRIGGER stamping AFTER INSERT ON sly.stamped EXECUTE FUNCTION sly.stamp()
    """
    with (
        PgBouncer(database_settings(), pool_mode="session") as bouncer,
        moved_to(**bouncer.database),
        one_thread() as run,
    ):
        run(lambda: ask(create))
        try:
            for change in (
                lambda: ask("SELECT enter('a')"),
                lambda: ask("SELECT * FROM sly.entering"),
                lambda: ask("INSERT INTO sly.watched VALUES (1)"),
                lambda: call("enter", "a"),
                lambda: call("set_config", "app.who", "a", False),
            ):
                assert_taken_back(run, change, query)
            for _ in range(2):
                run(write_harmlessly)
            assert opened[0] is opened[1]
        finally:
            ask("DROP SCHEMA sly CASCADE; DROP FUNCTION enter")
