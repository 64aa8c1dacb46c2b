from django_quartz import Every, job, schedule
from django_quartz.jobs.targets.registry import registry
from django_quartz.models import Alert, Execution, Trigger
from django_quartz.testing import ManualScheduler
from tests.alerts.jobs import open_alerts
from tests.support import START, at, make_job, nothing, wait_until


@job
def takes_time(context, seconds):
    context.sleep(seconds)


def test_fires_that_wait_for_a_thread_are_late_until_they_have_caught_up(scheduler, heard):
    schedule(takes_time, START, data={"seconds": 300})
    schedule(nothing, at(seconds=1), name="waits")
    scheduler.advance(minutes=10)
    assert heard == [("late", "opened"), ("late", "resolved")]
    assert "for want of a thread. DEFAULT.waits:waits was due" in Alert.objects.get(subject="threads").message


def test_fires_that_no_node_has_the_code_for_are_late_until_one_has(scheduler):
    def gone(): ...

    path = registry.resolve(job(gone)).path
    schedule(gone, START)
    registry.discard(path)
    scheduler.advance(seconds=60)
    assert open_alerts() == []
    scheduler.advance(seconds=1)
    assert f"No live node has the code for {path}" in Alert.objects.open().get(subject="code").message
    job(gone)
    scheduler.run_due()
    assert open_alerts() == []


def test_waiting_for_its_own_run_a_pause_and_downtime_are_not_late(scheduler):
    make_job(takes_time, data={"seconds": 300}).add_trigger(Every(seconds=10), end_at=at(minutes=20))
    make_job(name="paused", paused=True).add_trigger(Every(seconds=10))
    scheduler.advance(minutes=30)
    make_job(name="hourly", expect_every=10**6).add_trigger("@hourly")
    scheduler.jump(days=1)
    scheduler.run_due()
    assert not Alert.objects.exists()


def test_misfires_that_keep_moving_the_triggers_on_do_not_hide_an_overload(scheduler, heard):
    """At each look, the fire at the head of the queue is less than the threshold overdue."""
    look, busy = scheduler._watcher.look, make_job(name="busy")
    trigger = make_job().add_trigger(Every(seconds=1), misfire="skip")
    run = {"scheduled_time": START, "node_id": scheduler._member.id}
    Execution.objects.create(job=busy, status="running", **run)
    for seconds in range(50, 300, 25):
        scheduler._clock.move_to(at(seconds=seconds))
        scheduler._beat()
        if seconds > 50 and seconds % 50 == 0:
            Execution.objects.create(trigger=trigger, status="missed", finished_at=scheduler.now, **run)
        Trigger.objects.update_locked(due_at=at(seconds=seconds - 50))
        look()
    assert heard == [("late", "opened")]
    trigger.pause()
    look()
    assert open_alerts() == []


def test_fires_without_code_do_not_hide_those_behind_them(scheduler):
    def gone(): ...

    path = registry.resolve(job(gone)).path
    for _ in range(25):
        schedule(gone, START)
    registry.discard(path)
    schedule(takes_time, START, data={"seconds": 300})
    schedule(nothing, at(seconds=1))
    scheduler.advance(minutes=10)
    assert set(Alert.objects.values_list("subject", flat=True)) == {"code", "threads"}


def test_a_node_under_steady_overload_is_late(make_scheduler):
    for number in range(8):
        detail = make_job(takes_time, f"job-{number}", data={"seconds": 0.2})
        detail.add_trigger(Every(seconds=0.1), misfire="skip")
    make_scheduler(threads=1, misfire_threshold=0.5).start()
    wait_until(lambda: open_alerts(kind="late", subject="threads"))
    Trigger.objects.pause()
    wait_until(lambda: not open_alerts())


def test_waiting_for_a_slot_or_for_its_own_last_fire_is_not_late(db):
    with ManualScheduler(START, group_limits={"partner": 1}) as scheduler:
        for _ in range(3):
            schedule(takes_time, START, group="partner", data={"seconds": 300})
        assert len(scheduler.advance(hours=1)) == 3
        serial = make_job(takes_time, overlap="allow", data={"seconds": 300})
        serial.add_trigger(Every(seconds=10, from_end=True))
        assert len(scheduler.advance(minutes=15)) > 1
    assert not Alert.objects.exists()
