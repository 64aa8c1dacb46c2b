"""One look at everything. Every node looks, and the first to store what it found is the only one."""

from django_quartz import db
from django_quartz.alerts import outbox
from django_quartz.alerts.failing import count_endings
from django_quartz.alerts.fates import follow_jobs, let_lapse
from django_quartz.alerts.late import Lateness
from django_quartz.alerts.ledger import Ledger
from django_quartz.alerts.reading import read_on, starting_point
from django_quartz.alerts.silent import Deadline, check_silence
from django_quartz.alerts.stuck import check_stuck_runs
from django_quartz.alerts.subjects import Code, with_own_code
from django_quartz.jobs.targets.registry import registry
from django_quartz.models import Alert, Lookout
from django_quartz.store.membership import Member

#: On top of the time in which a node that froze inside a claim is taken for dead.
_SECONDS_FOR_A_CLAIM = 600


class Watch:
    def __init__(self, member: Member) -> None:
        self._member, self._config = member, member.config
        self.lateness = Lateness(member.config.misfire_threshold)
        self._told_revision = -1
        #: As of the last look.
        self.is_behind = False
        self.open_alerts: list[Alert] = []
        self.deadlines: dict[str, Deadline] = {}

    def begin(self) -> None:
        """Before the node's first claim, so that no run is missed, or judged without its options."""
        self._read_lookout()
        self.lateness.begin(db.now())

    def look(self) -> bool:
        """Returns False if it stored nothing, because another node was in the way."""
        lookout = self._read_lookout()
        before = _place(lookout)
        ledger, code = Ledger(db.now()), Code(lookout.code)
        news = read_on(lookout, ledger.now, _SECONDS_FOR_A_CLAIM + 2 * self._config.node_timeout)
        follow_jobs(ledger, code)
        count_endings(ledger, news, code)
        if news.is_all:  # Or a success may be among the rest.
            let_lapse(ledger, self._config.history)
            self.deadlines = check_silence(ledger, code)
        check_stuck_runs(ledger, code)
        self.lateness.check(ledger)
        self.open_alerts, self.is_behind = ledger.open_alerts(), not news.is_all
        if not ledger.is_changed and _place(lookout) == before:
            return True
        with db.transaction():
            if not _store(lookout, **_place(lookout)):
                return False
            outbox.post(ledger.store(), self._member.id, ledger.now)
        return True

    def _read_lookout(self) -> Lookout:
        lookout: Lookout | None = next(iter(Lookout.objects.all()), None)
        if lookout is None:
            first = Lookout(pk=1, **starting_point())
            db.transact(lambda: Lookout.objects.bulk_create([first], ignore_conflicts=True))
            lookout, self._told_revision = Lookout.objects.get(), -1
        assert lookout is not None
        if self._told_revision != (revision := registry.revision):
            code = with_own_code(lookout.code)
            if code == lookout.code:
                self._told_revision = revision
            elif db.transact(lambda: _store(lookout, code=code)):
                lookout.version, self._told_revision = lookout.version + 1, revision
            lookout.code = code
        return lookout


def _place(lookout: Lookout) -> dict[str, object]:
    return {"read_through": lookout.read_through, "running": lookout.running, "gaps": lookout.gaps}


def _store(lookout: Lookout, **values: object) -> bool:
    """False if another node has stored a look since this one was read, or is doing so."""
    unchanged = Lookout.objects.filter(pk=lookout.pk, version=lookout.version)
    return bool(
        unchanged.locked(skip_locked=True).ids() and unchanged.update(version=lookout.version + 1, **values)
    )
