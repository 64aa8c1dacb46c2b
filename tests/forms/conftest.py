from types import SimpleNamespace

import pytest

from django_quartz.clock import virtual_time
from tests.support import START


@pytest.fixture(autouse=True)
def _on_a_monday_at_noon():
    with virtual_time(SimpleNamespace(now=lambda: START)):
        yield
