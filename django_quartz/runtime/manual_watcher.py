"""The watcher of a ManualScheduler. With no thread, it looks just when an alert may open or resolve."""

from datetime import UTC, datetime, timedelta

from django_quartz.alerts import outbox
from django_quartz.alerts.late import THREADS
from django_quartz.alerts.recipients import deliver, recipients
from django_quartz.alerts.silent import has_own_expectations
from django_quartz.alerts.watch import Watch
from django_quartz.clock import Clock
from django_quartz.jobs.outcome import FAILURES, Status
from django_quartz.jobs.targets.registry import registry
from django_quartz.models import Alert
from django_quartz.runtime.run import Run
from django_quartz.runtime.services.announcer import guard_all
from django_quartz.store.membership import Member

_NEVER = datetime.max.replace(tzinfo=UTC)
#: A run may have made or resumed a job of which a success is expected.
_RUNS_BETWEEN_LOOKS = 100


class ManualWatcher:
    def __init__(self, member: Member, clock: Clock) -> None:
        self._member, self._clock = member, clock
        self._watch = Watch(member)
        self._threshold = timedelta(seconds=member.config.misfire_threshold)
        self._next_delivery: datetime | None = None
        self._unseen_runs = 0

    def begin(self) -> None:
        self._watch.begin()
        self._next_delivery = self._clock.now() if outbox.has_any() else None

    @property
    def next_moment(self) -> datetime:
        """When time alone calls for a look."""
        deadlines = [deadline.at for deadline in self._watch.deadlines.values()]
        return min([self._next_delivery or _NEVER, *deadlines])

    def before_time_passes(self) -> None:
        """The test may have made, paused or resumed a job, and its silence counts from now."""
        is_expecting = self._watch.deadlines or self._watch.open_alerts
        if is_expecting or any(target.options.expect_every for target in registry) or has_own_expectations():
            self.look()

    def after_downtime(self) -> None:
        self._watch.lateness.begin(self._clock.now())

    def before_ending(self, run: Run) -> None:
        """Others may have waited for its thread."""
        started_at = run.ending and run.ending.started_at
        if started_at and self._clock.now() - started_at > self._threshold:
            self._member.beat(in_standby=False)
            self.look()

    def after_ending(self, run: Run) -> None:
        assert run.ending is not None
        status, names = run.ending.instruction.status, (run.firing.job_key, run.firing.target)
        kinds = {alert.kind for alert in self._watch.open_alerts if alert.subject in names}
        self._unseen_runs += 1
        if status == Status.SUCCEEDED:
            may_change = bool(kinds)
            self._put_off_deadline(names)
        else:
            may_change = status in FAILURES and Alert.Kind.FAILING not in kinds
        is_late = any(alert.subject == THREADS.name for alert in self._watch.open_alerts)
        if may_change or is_late or self._unseen_runs >= _RUNS_BETWEEN_LOOKS:
            self._member.beat(in_standby=False)
            self.look()

    def look(self) -> None:
        while self._watch.look() and self._watch.is_behind:
            pass
        self._unseen_runs = 0
        self._next_delivery = None
        if outbox.has_any():
            while deliveries := outbox.take(self._member.id, dict.fromkeys(recipients(), 1)):
                for delivery in deliveries:
                    guard = guard_all()
                    with guard.clean_start, guard:
                        has_arrived = deliver(delivery)
                    outbox.settle(delivery, has_arrived=has_arrived)
            self._next_delivery = outbox.next_due(self._clock.now())

    def _put_off_deadline(self, names: tuple[str, str]) -> None:
        """As the next look would find. So a job that keeps succeeding needs none."""
        deadlines = self._watch.deadlines
        for name in names:
            if name in deadlines:
                deadlines[name] = deadlines[name]._replace(at=self._clock.now() + deadlines[name].period)
                return
