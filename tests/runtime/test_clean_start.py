"""What one run sets in Python doesn't reach the next."""

import decimal
from contextvars import ContextVar

from django.core.cache import caches
from django.urls import get_script_prefix, set_script_prefix
from django.utils import timezone, translation

from django_quartz import Every, job, schedule
from tests.runtime.anywhere import everywhere
from tests.support import ended

tenant = ContextVar("tenant", default="nobody")
DEFAULTS = ["UTC", "en-us", "nobody", "1234.56", "/"]


def state():
    total = str(decimal.Decimal("1234.56") + 0)
    return [
        timezone.get_current_timezone_name(),
        translation.get_language(),
        tenant.get(),
        total,
        get_script_prefix(),
    ]


def litters(context):
    timezone.activate("Asia/Tokyo")
    translation.activate("de")
    tenant.set("a")
    decimal.getcontext().prec = 3
    set_script_prefix("/a/")
    return state()


async def litters_in_a_loop(context):
    return litters(context)


async def looks_in_a_loop(context):
    return state()


@everywhere
def test_each_run_sees_the_defaults(run):
    for before in (litters, litters_in_a_loop):
        assert run(before).result == ["Asia/Tokyo", "de", "a", "1.23E+3", "/a/"]
        assert run(lambda context: state()).result == DEFAULTS
        assert run(looks_in_a_loop).result == DEFAULTS
    assert state() == DEFAULTS


def test_a_threads_runs_share_its_cache_client(make_scheduler):
    clients = []
    schedule(job(lambda: clients.append(caches["default"])), Every(seconds=0.01, repeat=1))
    make_scheduler(threads=1).start()
    ended(2)
    assert clients[0] is clients[1] is not caches["default"]
