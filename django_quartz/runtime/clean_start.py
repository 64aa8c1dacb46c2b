"""Keeps what one run sets in Python from the next. Its database sessions are for `db` to reset."""

import sys
from contextlib import suppress
from contextvars import Context
from typing import Any

from django.core.cache import caches


def blank_context() -> Context:
    """For a thread's runs to copy: no zone, language or decimal precision is set in it.

    Django keeps its cache clients and task backends there too. They carry over, or each run would connect
    anew, and a test wouldn't see what a job had enqueued on its dummy backend.
    """
    handlers: list[Any] = [caches]
    if tasks := sys.modules.get("django.tasks"):
        handlers.append(tasks.task_backends)
    context = Context()
    for handler in handlers:
        for alias in handler:
            with suppress(Exception):  # For a job that uses it to report.
                context.run(handler.__setitem__, alias, handler[alias])
    return context
