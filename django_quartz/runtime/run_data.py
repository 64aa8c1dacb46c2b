"""A run's copy of its job's data."""

import json
import threading
from collections.abc import Iterable, MutableMapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.db import Error
from django.db.backends.base.base import BaseDatabaseWrapper

from django_quartz import db
from django_quartz.db import private
from django_quartz.db.faults import is_spoilt
from django_quartz.jobs.data import JobDataMap
from django_quartz.jobs.data_changes import DataChanges, apply_changes, describe_changes
from django_quartz.jobs.secret_values import SecretValues
from django_quartz.jobs.secrets import masked
from django_quartz.jobs.values import ABSENT, UnstorableValue, as_json, changed_keys, with_changes
from django_quartz.runtime.checkpoint_writer import CheckpointWriter
from django_quartz.runtime.coroutines import is_in_event_loop, on_another_thread
from django_quartz.store.checkpoints import checkpoint_other_than
from django_quartz.store.firing import Firing


@dataclass(eq=False)
class _Doubt:
    """Checkpoints that may yet roll back, or may have."""

    connection: BaseDatabaseWrapper
    keys: set[str]
    is_being_written: bool = True

    @property
    def is_over(self) -> bool:
        """Whether their transaction has ended, one way or the other."""
        if private.atomic_depth(self.connection):
            return False
        return self.connection.connection is None or private.in_autocommit(self.connection)


class RunData(JobDataMap):
    """`context.job_data`. When a checkpoint rolls back, so do the keys that it stored.

    Django doesn't tell of rollbacks, and can be wrong about commits. So until a checkpoint is known to have
    committed, each use of a key that it changed first asks the database which checkpoint stands.
    """

    def __init__(self, firing: Firing, secrets: SecretValues, *, is_in_test: bool) -> None:
        super().__init__(load_map(firing.job_data_text, "job"))
        self._at_start = load_map(firing.job_data_text, "job")
        self._execution_id, self._is_in_test = firing.execution_id, is_in_test
        self._writer = CheckpointWriter(firing, publishes_in_transaction=is_in_test)
        #: The checkpoint that stands, as far as is known, and all that has changed up to it.
        self._number = 0
        self._checkpointed: DataChanges = {}
        self._doubt: _Doubt | None = None
        #: For the three above, as a job may use its data from several threads. Never held during a query.
        self._lock = threading.Lock()
        self._has_ended = False
        self._secrets = secrets

    def __setitem__(self, key: str, value: Any) -> None:
        super().__setitem__(key, value)
        self._secrets.add_renewed({key: value})  # Say, a token that the job has renewed.

    @property
    def has_checkpointed(self) -> bool:
        return self._writer.count > 0

    def checkpoint(self, values: dict[str, Any]) -> None:
        wanted = as_json({**self._current(), **values}, "job_data")
        self._secrets.add_renewed(values)
        connection = db.connection()
        with self._lock:
            changed = changed_keys(self._stored(), wanted)
            # As if it stood already, so that a failure to store it is undone like any rollback.
            number = self._number = self._writer.next_number()
            changes = self._checkpointed = self._checkpointed | describe_changes(self._at_start, changed)
            earlier_keys = self._doubt.keys if self._doubt else set()
            doubt = self._doubt = _Doubt(connection, earlier_keys | changed.keys())
        try:
            self._writer.write(number, changes)
            self._adopt(values, wanted)
        finally:
            doubt.is_being_written = False
        if connection.get_autocommit():
            self._settle(doubt, None, is_over=True)
        elif any(isinstance(wanted.get(key), list | dict) for key in doubt.keys):
            # The job may change those through a reference that it holds, which asks nothing.
            private.after_each_atomic(connection, self._look_if_possible)

    def end_transaction(self) -> None:
        """From another thread: rolls back the transaction that holds the run's checkpoint."""
        self._writer.end_transaction()

    def final_changes(self, persist: bool) -> tuple[int, DataChanges, UnstorableValue | None]:
        """The checkpoint that stands, all the changes to store, and the fault of any that can't be."""
        if not (self._values or self._at_start or self.has_checkpointed):
            return 0, {}, None
        self._look_if_possible()
        self._has_ended = True
        later, fault = self._storable_changes() if persist else ({}, None)
        if self._doubt is None:
            unpublished = {} if self._writer.published == self._number else self._checkpointed
            return self._number, unpublished | later, fault
        # The ending will find out which checkpoint stands, and only that may set the keys in doubt.
        return 0, {key: change for key, change in later.items() if key not in self._doubt.keys}, fault

    def _adopt(self, given: dict[str, Any], copies: dict[str, Any]) -> None:
        """Copies, or the caller's later changes to its own list would be stored without their work."""
        for key, value in given.items():
            if value is not self._values.get(key, ABSENT):
                self._values[key] = deepcopy(copies[key])

    def _storable_changes(self) -> tuple[DataChanges, UnstorableValue | None]:
        stored = self._stored()
        changed = changed_keys(stored, self._values)
        if not changed:
            return {}, None
        try:
            return self._describe(changed, as_json(self._values, "job_data")), None
        except UnstorableValue as error:
            fault = error
        changed = {key: value for key, value in changed.items() if _is_storable(key, value)}
        try:
            return self._describe(changed, as_json(with_changes(stored, changed))), fault
        except UnstorableValue:  # Together they are too large.
            return {}, fault

    def _describe(self, keys: Iterable[str], data: dict[str, Any]) -> DataChanges:
        return describe_changes(self._at_start, {key: data.get(key, ABSENT) for key in keys})

    def _stored(self) -> dict[str, Any]:
        return apply_changes(self._at_start, self._checkpointed) if self._checkpointed else self._at_start

    def _current(self, key: str | None = None) -> MutableMapping[str, Any]:
        doubt = self._doubt
        if doubt is not None and not doubt.is_being_written and (key is None or key in doubt.keys):
            self._ask_about(doubt)
        return self._values

    def _look_if_possible(self) -> None:
        if not self._has_ended:
            with suppress(Error):
                self._current()

    def _ask_about(self, doubt: _Doubt) -> None:
        """Only its own connection can see into a transaction that is still open."""
        is_over = doubt.is_over
        ask = partial(checkpoint_other_than, self._execution_id, self._number)
        if is_in_event_loop():
            if is_over or (self._is_in_test and not is_spoilt(doubt.connection)):
                self._settle(doubt, on_another_thread(ask, None if is_over else doubt.connection), is_over)
            return
        own = db.connection()
        if (is_over or own is doubt.connection) and not is_spoilt(own):
            self._settle(doubt, ask(), is_over)

    def _settle(self, doubt: _Doubt, standing: tuple[int, DataChanges] | None, is_over: bool) -> None:
        with self._lock:
            if self._doubt is not doubt:  # Another thread was quicker, or has made the next checkpoint.
                return
            if standing is not None:
                before = self._stored()
                self._number, self._checkpointed = standing
                _restore(self._values, changed_keys(before, self._stored()))
            if is_over:
                self._doubt = None


def _restore(values: MutableMapping[str, Any], earlier: dict[str, Any]) -> None:
    """In place, since the job may be holding on to a list or a dict."""
    for key, value in earlier.items():
        held = values.get(key)
        if value is ABSENT:
            values.pop(key, None)
        elif isinstance(held, list) and isinstance(value, list):
            held[:] = deepcopy(value)
        elif isinstance(held, dict) and isinstance(value, dict):
            _restore(held, changed_keys(held, value))
        else:
            values[key] = deepcopy(value)


def _is_storable(key: str, value: Any) -> bool:
    try:
        as_json({key: None if value is ABSENT else value})
    except UnstorableValue:
        return False
    return True


def load_map(text: str, owner: str) -> dict[str, Any]:
    values = {} if text == "{}" else json.loads(text)
    if not isinstance(values, dict):
        raise TypeError(
            f"The {owner}'s data must be a dict, not {json.dumps(masked(values), ensure_ascii=False)[:50]}."
        )
    return values
