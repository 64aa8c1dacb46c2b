"""Keeps what one run sets in Python from the next. Its database sessions are for `db` to reset."""

from contextlib import suppress
from contextvars import Context

from django.core.cache import caches


def blank_context() -> Context:
    """For a thread's runs to copy: no zone, language or decimal precision is set in it.

    Django keeps its cache clients there too. They carry over, or each run would connect to the cache anew.
    """
    context = Context()
    for alias in caches:
        with suppress(Exception):  # For a job that uses it to report.
            context.run(caches.__setitem__, alias, caches[alias])
    return context
