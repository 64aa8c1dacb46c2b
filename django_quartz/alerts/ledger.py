"""The open alerts and the tallies during one look. Rules change them, and it stores the difference."""

from datetime import datetime, timedelta
from typing import Any

from django_quartz import db
from django_quartz.alerts.outbox import Change
from django_quartz.alerts.subjects import Subject
from django_quartz.db.faults import is_bad_value
from django_quartz.jobs.values import escaped, storable_text
from django_quartz.models import Alert, Tally

#: A subject that flaps more often than this in an hour gets its latest alert back, and not a new one.
_MOST_IN_AN_HOUR = 10
_MAX_MESSAGE = 2000


class Ledger:
    def __init__(self, now: datetime) -> None:
        self.now = now
        self.tallies: dict[str, Tally] = Tally.objects.in_bulk()
        self._stored_tallies = {name: _figures(tally) for name, tally in self.tallies.items()}
        self._open = {(alert.kind, alert.subject): alert for alert in Alert.objects.open().defer("detail")}
        #: In order, since a subject must be free before another alert takes it.
        self._edited: list[Alert] = []
        self._changes: list[Change] = []

    def open_alerts(self, *kinds: str) -> list[Alert]:
        return [alert for alert in self._open.values() if not kinds or alert.kind in kinds]

    def get(self, kind: str, subject: str) -> Alert | None:
        return self._open.get((kind, subject))

    def tally(self, subject: Subject) -> Tally:
        if subject.name not in self.tallies:
            self.tallies[subject.name] = Tally(subject=subject.name, job_id=subject.job_id)
        return self.tallies[subject.name]

    def open(
        self, kind: str, subject: Subject, message: str, *, detail: str = "", execution_id: int | None = None
    ) -> None:
        """Or brings the one that is open up to date."""
        alert, message = self.get(kind, subject.name), storable_text(message, _MAX_MESSAGE)
        if alert and (alert.message, alert.execution_id) == (message, execution_id):
            return
        if alert is None:
            alert = self._open[kind, subject.name] = self._new(kind, subject)
        alert.message, alert.detail, alert.execution_id = message, detail, execution_id
        self._edited.append(alert)

    def resolve(self, kind: str, subject: str, why: str) -> None:
        if alert := self._open.pop((kind, subject), None):
            alert.resolved_at, alert.resolution = self.now, why
            self._edited.append(alert)
            self._changes.append(Change(alert, self.now))

    def move(self, alert: Alert, subject: Subject) -> None:
        if alert.subject != subject.name and self.get(alert.kind, subject.name):
            self.resolve(
                alert.kind, alert.subject, "Its job has been renamed to a subject that has an alert."
            )
            return
        del self._open[alert.kind, alert.subject]
        alert.message = alert.message.replace(alert.subject, subject.name, 1)
        alert.subject, alert.job_id = subject
        self._open[alert.kind, alert.subject] = alert
        self._edited.append(alert)

    @property
    def is_changed(self) -> bool:
        return bool(self._edited or self._changed_tallies())

    def store(self) -> list[Change]:
        """Under the lookout's lock. Returns the openings and resolvings, in order."""
        for names in db.batches(self._changed_tallies()):
            Tally.objects.filter(pk__in=names).delete()
            Tally.objects.bulk_create(self.tallies[name] for name in names if self._is_needed(name))
        for alert in {id(alert): alert for alert in self._edited}.values():
            _save(alert)
        return self._changes

    def _new(self, kind: str, subject: Subject) -> Alert:
        alert = Alert(kind=kind, subject=subject.name, job_id=subject.job_id, opened_at=self.now)
        its_kind = Alert.objects.filter(subject=subject.name, kind=kind, resolved_at__isnull=False)
        recent = its_kind.filter(opened_at__gt=self.now - timedelta(hours=1)).ids()
        if len(recent) >= _MOST_IN_AN_HOUR:
            alert.pk = max(recent)
        self._changes.append(Change(alert, None, is_reopening=alert.pk is not None))
        return alert

    def _is_needed(self, name: str) -> bool:
        tally = self.tallies.get(name)
        return bool(tally and (tally.failures or tally.quiet_since))

    def _changed_tallies(self) -> list[str]:
        needed = {name: _figures(tally) for name, tally in self.tallies.items() if self._is_needed(name)}
        names = needed.keys() | self._stored_tallies.keys()
        return sorted(name for name in names if needed.get(name) != self._stored_tallies.get(name))


def _save(alert: Alert) -> None:
    """One text that the database's character set can't hold mustn't stop all watching."""
    if (alert.message + vars(alert).get("detail", "")).isascii():
        alert.save(using=db.alias())
        return
    try:
        with db.transaction():
            alert.save(using=db.alias())
    except Exception as error:
        if not is_bad_value(error):
            raise
        alert.message, alert.detail = escaped(alert.message), escaped(alert.detail)
        alert.save(using=db.alias())


def _figures(tally: Tally) -> tuple[Any, ...]:
    return tally.job_id, tally.failures, tally.first_failure, tally.last_failure, tally.quiet_since
