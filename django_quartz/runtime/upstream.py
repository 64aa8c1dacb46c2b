"""`context.upstream`."""

from django_quartz.db.faults import is_refusal
from django_quartz.db.guard import TransactionGuard
from django_quartz.jobs.context import JobContext
from django_quartz.models import Execution
from django_quartz.validation import suggestion


class Upstream(dict[str, Execution]):
    """It is read before the job starts, so that an async job can use it too."""

    def __init__(self, ids: dict[str, int]) -> None:
        runs = Execution.objects.in_bulk(ids.values())
        super().__init__({key: runs[pk] for key, pk in ids.items() if pk in runs})
        self._ids = ids

    def __missing__(self, key: str) -> Execution:
        if key in self._ids:
            raise KeyError(f"Run #{self._ids[key]} of {key} is no longer in the history. Run that job again.")
        raise KeyError(f"This run doesn't follow {key}.{suggestion(key, self._ids)}")


def read_upstream(context: JobContext, ids: dict[str, int], guard: TransactionGuard) -> Exception | None:
    """Returns the error if the database is down. The query is ours, so that mustn't fail the run."""
    with guard:
        try:
            context.upstream = Upstream(ids)
        except Exception as error:
            if is_refusal(error):
                raise
            return error
    return None
