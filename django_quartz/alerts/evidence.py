"""What an alert quotes of a run. It goes to mailboxes and chats, so it has no secret."""

from collections.abc import Iterable

from django_quartz import db
from django_quartz.models import Execution
from django_quartz.models.masked_runs import secrets_of_runs

_MAX_TRACEBACK = 16_000


def read_evidence(ids: Iterable[int]) -> dict[int, tuple[str, str]]:
    """By id, each run's reason and the end of its traceback."""
    evidence = {}
    for batch in db.batches(ids, 100):
        secrets = secrets_of_runs(batch)  # A run from before the upgrade didn't hide its own.
        for pk, reason, error in Execution.objects.filter(pk__in=batch).values_list("pk", "reason", "error"):
            evidence[pk] = secrets.masked(reason), secrets.masked(error)[-_MAX_TRACEBACK:]
    return evidence
