"""Fires that wait too long for a thread, or for a node with their code."""

from datetime import datetime, timedelta

from django_quartz.alerts.ledger import Ledger
from django_quartz.alerts.subjects import Subject
from django_quartz.clock import local_now
from django_quartz.health import joined, stamp
from django_quartz.health.waiting import Waiting, Wants, waiting_fires
from django_quartz.jobs.outcome import Status
from django_quartz.models import Alert, Execution

THREADS, CODE = Subject("threads"), Subject("code")
_CAUGHT_UP = "The fires have caught up."


class Lateness:
    """A fire that is overdue after downtime, or after its job's long run, hasn't waited for a thread.

    So that wait counts only as far as this node has seen fires waiting, look after look.
    """

    def __init__(self, threshold: float) -> None:
        self._threshold = timedelta(seconds=threshold)
        #: When it last looked, last saw no fire waiting, and last saw one that was late.
        self._looked_at = self._clear_at = self._late_at = local_now()
        #: Those that were at the head of the queue at the last look.
        self._waiting: list[Waiting] = []

    def begin(self, now: datetime) -> None:
        self._looked_at = self._clear_at = self._late_at = now
        self._waiting = []

    def check(self, ledger: Ledger) -> None:
        wants = waiting_fires(ledger.now)
        self._check_code(ledger, wants)
        self._check_threads(ledger, wants)
        self._looked_at = ledger.now

    def _check_code(self, ledger: Ledger, wants: Wants) -> None:
        if wants.code and self._is_overdue(wants.code[0], ledger.now):
            ledger.open(Alert.Kind.LATE, CODE, self._describe("a node with their code", wants.code[0]))
        elif wants.is_known:
            ledger.resolve(Alert.Kind.LATE, CODE.name, _CAUGHT_UP)

    def _check_threads(self, ledger: Ledger, wants: Wants) -> None:
        now, before = ledger.now, self._waiting
        # With no sign of a cause, a fire that has only just fallen due is about to be claimed.
        self._waiting = [
            each for each in wants.threads if each.why or now - each.due_at > self._threshold / 10
        ]
        late = None
        if now - self._clear_at > self._threshold:
            overdue = [each for each in self._waiting if self._is_overdue(each, now)]
            late = next(iter(overdue or self._misfired(before)), None)
        if late:
            self._late_at = now
            ledger.open(Alert.Kind.LATE, THREADS, self._describe("a thread", late))
        # Misfires keep moving the triggers on, so an overloaded cluster isn't overdue at every look.
        alert = ledger.get(Alert.Kind.LATE, THREADS.name)  # Another node may have opened it.
        late_at = max(self._late_at, alert.opened_at) if alert else now
        is_over = not self._waiting or now - late_at > 2 * self._threshold
        if is_over and wants.is_known:
            ledger.resolve(Alert.Kind.LATE, THREADS.name, _CAUGHT_UP)
        if not self._waiting:
            self._clear_at = now

    def _is_overdue(self, waiting: Waiting, now: datetime) -> bool:
        return now - waiting.due_at > self._threshold

    def _misfired(self, waited: list[Waiting]) -> list[Waiting]:
        """Those that have waited until their fires were missed."""
        if not waited:
            return []
        missed = Execution.objects.filter(status=Status.MISSED, finished_at__gte=self._looked_at)
        ids = set(missed.filter(trigger__in=[each.id for each in waited]).values_list("trigger", flat=True))
        return [each for each in waited if each.id in ids]

    def _describe(self, want: str, first: Waiting) -> str:
        seconds = self._threshold.total_seconds()
        return joined(
            f"Fires are more than {seconds:,.10g} s overdue for want of {want}.",
            f"{first.key} was due at {stamp(first.due_at)}.",
            first.why,
        )
