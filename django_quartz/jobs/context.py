from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING, Any, Protocol

from django_quartz.jobs.data import JobDataMap, MergedData
from django_quartz.jobs.errors import JobStopped
from django_quartz.jobs.upstream import Upstream
from django_quartz.jobs.values import as_json, storable_text

if TYPE_CHECKING:
    from django_quartz.models import Execution


class RunControl(Protocol):
    """What a context needs from the scheduler that runs it."""

    def is_stopped(self) -> bool: ...

    def sleep(self, seconds: float) -> None: ...

    async def asleep(self, seconds: float) -> None: ...

    def report_progress(self, progress: dict[str, Any]) -> None: ...

    def checkpoint(self, values: dict[str, Any]) -> None: ...


@dataclass(kw_only=True, eq=False)
class JobContext:
    """One run of a job: what fired it, its data, and its line to the scheduler."""

    job_key: str
    trigger_key: str
    execution_id: int
    scheduled_time: datetime
    #: The scheduled time before a calendar moved it.
    nominal_time: datetime
    previous_fire_time: datetime | None
    next_fire_time: datetime | None
    #: 1 at first; each retry or recovery adds one.
    attempt: int
    recovering: bool
    refire_count: int = 0
    # Data stays out of the repr, which error trackers record.
    job_data: JobDataMap = field(repr=False)
    trigger_data: JobDataMap = field(repr=False)
    #: If an After trigger fired it, the runs that it follows, by their jobs' keys.
    upstream: Mapping[str, "Execution"] = field(default_factory=Upstream, repr=False)
    _control: RunControl = field(repr=False)

    @property
    def data(self) -> JobDataMap:
        """The job's and the trigger's data together, read-only. The trigger wins."""
        return MergedData(self.job_data, self.trigger_data)

    def is_stopped(self) -> bool:
        """Whether this run has been asked to stop. It is cheap enough for an inner loop."""
        return self._control.is_stopped()

    def raise_if_stopped(self) -> None:
        if self.is_stopped():
            raise JobStopped

    def sleep(self, seconds: float) -> None:
        """Like time.sleep, but it returns at once on a stop request."""
        self._control.sleep(seconds)

    async def asleep(self, seconds: float) -> None:
        """The same for an async job, whose other tasks go on meanwhile."""
        await self._control.asleep(seconds)

    def progress(self, done: float, total: float | None = None, message: str = "") -> None:
        """Report progress, which the admin shows. It is stored about once a second, so call it freely."""
        progress = {"done": _number(done), "total": None if total is None else _number(total)}
        self._control.report_progress(
            {**as_json(progress, "progress"), "message": storable_text(str(message), 500)}
        )

    def checkpoint(self, **values: Any) -> None:
        """Stores `job_data` and `values` now. They commit or roll back with the open transaction."""
        self._control.checkpoint(values)


def _number(value: float) -> float:
    return value if isinstance(value, int) else float(value)
