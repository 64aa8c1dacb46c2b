"""PostgreSQL resets a session in one round trip, so it does unless a run has surely only read tables."""

from collections.abc import Callable
from typing import Any

from django.db.backends.base.base import BaseDatabaseWrapper

from django_quartz.db import dedicated, drivers, private
from django_quartz.db.clean import statements
from django_quartz.db.clean.session import Session
from django_quartz.db.clean.stored_code import Lookups, Names

#: DISCARD ALL, but that stands alone, and drops the plans of foreign keys and functions.
_RESET = (
    "SET SESSION AUTHORIZATION DEFAULT; RESET ROLE; RESET ALL; CLOSE ALL; UNLISTEN *; DISCARD TEMP; "
    "DISCARD SEQUENCES; SELECT pg_advisory_unlock_all()"
)
#: For a driver that prepares statements itself, and counts on finding them again.
_DEALLOCATE_THE_JOBS = (
    "DO $$ DECLARE found text; BEGIN FOR found IN SELECT name FROM pg_prepared_statements WHERE from_sql "
    "LOOP EXECUTE format('DEALLOCATE %I', found); END LOOP; END $$"
)
#: Django, psycopg2 and we set these on a new session.
_FIRST_SETTINGS = ("TimeZone", "DateStyle", "application_name")
#: Reading these may run any code.
_VIEWS_AND_POLICIES = """
    SELECT DISTINCT relname FROM pg_class WHERE (relkind = 'v' OR relrowsecurity)
    AND relnamespace NOT IN ('pg_catalog'::regnamespace, 'information_schema'::regnamespace)
"""
#: A run that makes more won't notice a reset.
_MOST_READS = 10
_stored_code: Lookups[Names] = Lookups()


class PostgresSession(Session):
    def __init__(self, connection: BaseDatabaseWrapper, driver: Any) -> None:
        super().__init__(connection, driver)
        own = dedicated.of(connection)
        assert own is not None
        self._own, self._script = own, ""
        self._our_wrappers = private.count_wrappers(connection) + 1
        self._reads: list[str] = []
        self._is_reading = self._was_changed = False
        drivers.before_each_query(connection.vendor, driver, self._note_use)

    def settle(self) -> None:
        self._script = self._script or self._write_script()
        wrapper = self._execute if self._own.is_direct else self._execute_pooled
        private.wrap_statements(self.connection, wrapper)
        super().settle()

    def reset(self) -> bool:
        if not self._own.is_direct:
            # Each statement may reach another session, which others use too. Hanging up is all that we may
            # do: the pooler then forgets our settings, and resets a session that was ours alone.
            return not self._was_changed
        self.has_lost_set_up = self._was_changed or self._views_and_policies().occur_in(self._reads)
        if self.has_lost_set_up:
            drivers.run_script(self.connection, self._script)
        return True

    def forget_use(self) -> None:
        self._reads, self.was_used, self._was_changed = [], False, False

    def _views_and_policies(self) -> Names:
        return _stored_code.get(self.connection.alias, self._read_views_and_policies)

    def _read_views_and_policies(self) -> Names:
        rows = drivers.ask(self.connection, _VIEWS_AND_POLICIES)
        self.driver.commit()  # For a project that has turned autocommit off.
        return Names(name for (name,) in rows)

    def _write_script(self) -> str:
        prepares = getattr(self.driver, "prepare_threshold", None) is not None
        script = [_RESET, _DEALLOCATE_THE_JOBS if prepares else "DEALLOCATE ALL"]
        for name in _FIRST_SETTINGS:
            value = self.driver.info.parameter_status(name)
            if value:
                script.append(f"SET {name} = {drivers.quote(value)}")
        return "; ".join(script)

    def _note_use(self, *_: object) -> None:
        self.was_used = True
        if self._own.is_direct:
            self._was_changed |= not self._is_reading
        elif self._own.watch and not self._own.watch.is_in_call:  # Past Django, so we can't see what it is.
            self._was_changed = True

    def _execute(self, execute: Callable[..., Any], sql: str, params: Any, many: bool, context: Any) -> Any:
        # A wrapper of the project's gets the statement after us, and may send anything in its place.
        is_final = type(sql) is str and private.count_wrappers(self.connection) == self._our_wrappers
        if is_final and not self._was_changed and len(self._reads) < _MOST_READS:
            self._reads.append(lowered := sql.lower())
            is_held = hasattr(context["cursor"].cursor, "withhold")
            self._is_reading = not is_held and statements.only_reads(lowered)
        try:
            return execute(sql, params, many, context)
        finally:
            self._is_reading = False

    def _execute_pooled(self, execute: Callable[..., Any], sql: str, *arguments: Any) -> Any:
        lowered = statements.lower(sql)
        if statements.may_change_session(lowered) and not statements.lasts_one_transaction(lowered):
            self._was_changed = True
        return execute(sql, *arguments)
