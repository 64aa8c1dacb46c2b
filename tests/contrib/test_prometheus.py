import socket
import threading
from urllib.request import ProxyHandler, build_opener

import pytest
from django.core.exceptions import ImproperlyConfigured
from django.utils import timezone

from django_quartz import Every, Scheduler, job, schedule
from django_quartz.contrib.prometheus import PrometheusPlugin
from django_quartz.testing import ManualScheduler
from tests.support import START, at, make_job, nothing, wait_until


class Plugin(PrometheusPlugin):
    latest = None

    def initialize(self, name, scheduler):
        super().initialize(name, scheduler)
        Plugin.latest = self


def test_it_counts_runs_and_one_offs_share_a_label(db):
    @job
    def slow(context):
        context.sleep(2)

    with ManualScheduler(START, plugins={"metrics": {"class": Plugin}}) as scheduler:
        make_job(slow).add_trigger(Every(seconds=1, repeat=1))
        make_job(name="never")
        for _ in range(3):
            schedule(job(lambda: 1 / 0), at(seconds=30))
        scheduler.advance(minutes=1)
        value, durable = Plugin.latest.registry.get_sample_value, {"job_key": "DEFAULT.job"}
        assert value("quartz_runs_total", {**durable, "status": "succeeded"}) == 2
        assert value("quartz_runs_total", {"job_key": "one-off", "status": "failed"}) == 3
        assert value("quartz_run_duration_seconds_sum", durable) == 4
        assert value("quartz_run_lateness_seconds_sum", durable) == 1
        assert value("quartz_last_success_timestamp_seconds", durable) == at(seconds=4).timestamp()
        labels = {
            s.labels.get("job_key") for metric in Plugin.latest.registry.collect() for s in metric.samples
        }
        assert labels == {None, "DEFAULT.job", "DEFAULT.never", "one-off"}


def test_it_serves_on_loopback_until_shutdown(transactional_db):
    scheduler = Scheduler(groups=["DEFAULT"], plugins={"metrics": {"class": Plugin, "port": 0}})
    scheduler.start()
    address = (Plugin.latest.address, Plugin.latest.port)
    try:
        assert address[0] == "127.0.0.1"
        schedule(nothing, timezone.now())
        schedule(job(lambda context: context.sleep(60)), timezone.now())

        def scrape():
            with build_opener(ProxyHandler({})).open("http://{}:{}/".format(*address)) as response:
                return response.read().decode()

        wait_until(lambda: 'quartz_runs_total{job_key="one-off",status="succeeded"} 1.0' in scrape())
        wait_until(lambda: "quartz_busy_threads 1.0" in scrape())
        with pytest.raises(ImproperlyConfigured, match="Choose another port"):
            Scheduler(plugins={"metrics": {"class": PrometheusPlugin, "port": address[1]}}).start()
    finally:
        scheduler.shutdown(wait=False)
        scheduler.stop_runs()
        scheduler.wait()
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection(address)


def test_stuck_threads_are_counted_apart_and_take_room_once_the_spares_are_used(transactional_db):
    begun, released = threading.Semaphore(0), threading.Event()
    hang = job(lambda: begun.release() or released.wait())
    scheduler = Scheduler(
        groups=["DEFAULT"], threads=1, kill_after=0, plugins={"metrics": {"class": Plugin, "port": 0}}
    )
    scheduler.start()

    def counts():
        value = Plugin.latest.registry.get_sample_value
        return [value(f"quartz_{kind}threads") for kind in ("", "busy_", "stuck_")]

    try:
        for expected in ([1, 0, 1], [0, 0, 2]):
            detail = schedule(hang, timezone.now()).job
            assert begun.acquire(timeout=30)  # Asked to stop before that, it would never start.
            detail.stop()
            wait_until(lambda expected=expected: counts() == expected, str(expected))
    finally:
        released.set()
        scheduler.shutdown()
