"""The reading of `context.upstream`, which is the scheduler's own query."""

from types import SimpleNamespace

import pytest
from django.db import OperationalError, connection

from django_quartz.db.guard import TransactionGuard
from django_quartz.runtime.upstream import read_upstream


@pytest.mark.django_db(transaction=True)
def test_a_failure_to_connect_is_an_outage_even_if_the_next_try_succeeds(monkeypatch):
    def refuse_once(parameters):
        monkeypatch.undo()
        raise OperationalError("connection timeout expired")

    def read():
        return read_upstream(context, {"etl.extract": 1}, TransactionGuard([connection]))

    context = SimpleNamespace(job_key="etl.load")
    connection.close()
    monkeypatch.setattr(connection, "get_new_connection", refuse_once)

    assert isinstance(read(), OperationalError)
    assert read() is None
    assert context.upstream.ids == {"etl.extract": 1}
