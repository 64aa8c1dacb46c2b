"""What a batch is given. Each write holds whole or not at all, and only if its conditions still do."""

from collections.abc import Sequence
from datetime import datetime
from typing import Any, NamedTuple, Protocol

from django_quartz.jobs.outcome import FAILURES, Status
from django_quartz.models import DataCopy
from django_quartz.store.firing import Firing

#: Values by column name.
Columns = dict[str, Any]

#: The fence. Whoever ends a run first is the only one who stores anything for it.
STILL_RUNNING = "status = 'running'"
#: The After triggers that may follow the job of the execution that is called `run`.
FOLLOWERS = "SELECT 1 FROM django_quartz_dependency WHERE job_key = run.job_key"
#: What a run's unscheduling does to a trigger. Each name in braces is an expression. The run is noted
#: on its own trigger and on those that it ends, and first, since MySQL sees what is already assigned.
UNSCHEDULED = """
    unscheduled_by = CASE WHEN NOT unscheduled AND (completed_at IS NULL OR {is_its_own})
        THEN {run} ELSE unscheduled_by END,
    version = version + 1, unscheduled = TRUE, next_fire_time = NULL, next_nominal_time = NULL,
    due_at = NULL, paused_since = NULL, completed_at = COALESCE(completed_at, {now})
"""


class Claim(NamedTuple):
    """A trigger's next step. It holds if the trigger and its job are unchanged, and nothing overlaps."""

    #: The trigger as it is afterwards, with its version raised by one.
    trigger: Columns
    job_id: int
    job_version: int
    #: Records of fires that don't run, and last the running one, if there is one.
    executions: list[Columns]
    #: The run that it starts, still without its id.
    firing: Firing | None
    misfired: bool
    #: What the executions refer to, and so must be stored first.
    copies: list[DataCopy]

    @property
    def overlap_lock(self) -> int | None:
        return self.firing.overlap_lock if self.firing else None


class Consequences(NamedTuple):
    """What an ending does beyond its run. They hold if the job, trigger and stop request are unchanged."""

    job_id: int
    job_version: int
    trigger_id: int | None
    trigger_version: int | None
    stop_cause: str
    job_data: dict[str, Any] | None
    new_triggers: list[Columns]
    #: "job", "trigger" or "".
    unschedules: str

    @property
    def change_the_job(self) -> bool:
        return self.job_data is not None or bool(self.unschedules)


class Finished(NamedTuple):
    """An execution whose final status is stored, in brief."""

    id: int
    job_key: str
    attempt: int
    status: str
    reason: str
    started_at: datetime | None
    finished_at: datetime
    refire_count: int

    @classmethod
    def of(cls, execution_id: int, job_key: str, attempt: int, row: Columns) -> "Finished":
        columns = row["status"], row["reason"], row["started_at"], row["finished_at"], row["refire_count"]
        return cls(execution_id, job_key, attempt, *columns)


class EndingWrite(NamedTuple):
    """Holds if the run is still running. A batch has only one with consequences for a job that it changes."""

    firing: Firing
    execution: Columns
    #: The number that the run's checkpoint must have, to be removed. None leaves that row alone.
    checkpoint: int | None
    consequences: Consequences | None
    #: From when what follows it counts.
    noticed_at: datetime
    #: Whether the caller fires what follows its job. If not, it holds only while nothing does.
    is_followed_up: bool = False

    @property
    def id(self) -> int:
        return self.firing.execution_id

    @property
    def retry(self) -> Columns | None:
        """The trigger of the fire's next attempt."""
        added = self.consequences.new_triggers if self.consequences else []
        return added[0] if added else None

    @property
    def outcome_of_fire(self) -> Status | None:
        """Succeeded, or failed for good. A fire that was stopped or vetoed has done neither."""
        if self.execution["status"] == Status.SUCCEEDED:
            return Status.SUCCEEDED
        return Status.FAILED if self.execution["status"] in FAILURES and not self.retry else None

    def finished(self) -> Finished:
        return Finished.of(self.id, self.firing.job_key, self.firing.attempt, self.execution)


class Written(NamedTuple):
    #: The ids of the executions that were ended.
    ended: set[int]
    #: By trigger id, for each claim that held: the ids of its executions, in order.
    won: dict[int, list[int]]


class BatchWriter(Protocol):
    def __call__(self, endings: Sequence[EndingWrite], claims: Sequence[Claim]) -> Written:
        """Writes them in one transaction, passing over those whose rows others have locked."""
