"""Which database the models live in, its clock, and how to write to it safely."""

import random
import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from itertools import islice
from typing import TypeVar

from django.apps import apps
from django.db import OperationalError, connections, router, transaction
from django.db.backends.base.base import BaseDatabaseWrapper
from django.dispatch import Signal

from django_quartz.clock import virtual_now

T = TypeVar("T")

BATCH_SIZE = 500
_ATTEMPTS = 5

#: Sent after a commit that schedulers should notice before their next poll.
look_now = Signal()


def alias() -> str:
    """The database that routers choose for writing. It serves reads too, because a replica may lag."""
    return router.db_for_write(apps.get_model("django_quartz", "JobDetail"))


def connection() -> BaseDatabaseWrapper:
    return connections[alias()]


def now() -> datetime:
    """The time by the one clock that all nodes share: the database server's."""
    return virtual_now() or server_time()


def server_time() -> datetime:
    database = connection()
    if database.vendor == "sqlite":
        return datetime.now(UTC)
    with database.cursor() as cursor:
        if database.vendor == "mysql":
            cursor.execute("SELECT UTC_TIMESTAMP(6)")
        else:
            cursor.execute("SELECT clock_timestamp() AT TIME ZONE 'UTC'")
        instant: datetime = cursor.fetchone()[0]
    return instant.replace(tzinfo=UTC)


@contextmanager
def writing() -> Iterator[None]:
    """A transaction, or a savepoint in the caller's, that may read and then write."""
    database = connection()
    with transaction.atomic(using=database.alias):
        if database.vendor == "sqlite":
            # SQLite waits for the write lock only if a transaction asks for it before it reads.
            with database.cursor() as cursor:
                cursor.execute("UPDATE django_quartz_node SET dead = dead WHERE 0")
        yield


def write(work: Callable[[], T]) -> T:
    """Does `work` inside writing(), again after a deadlock unless that also undid the caller's work."""
    for attempt in range(1, 1 if connection().in_atomic_block else _ATTEMPTS):
        try:
            with writing():
                return work()
        except OperationalError as error:
            if not is_contention(error):
                raise
            time.sleep(random.uniform(0, 0.02 * attempt))
    with writing():
        return work()


def is_contention(error: Exception) -> bool:
    """Whether a transaction failed only because another was in its way."""
    cause = error.__cause__
    return (
        getattr(cause, "sqlstate", getattr(cause, "pgcode", None)) in ("40P01", "40001")
        or error.args[:1] == (1213,)
        or getattr(cause, "sqlite_errorname", "").startswith(("SQLITE_BUSY", "SQLITE_LOCKED"))
    )


def after_commit(callback: Callable[[], object]) -> None:
    transaction.on_commit(callback, using=alias(), robust=True)


def wake_schedulers() -> None:
    after_commit(lambda: look_now.send_robust(None))


def batches(items: Iterable[T], size: int = BATCH_SIZE) -> Iterator[list[T]]:
    iterator = iter(items)
    while batch := list(islice(iterator, size)):
        yield batch
