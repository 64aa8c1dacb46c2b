"""One execution's code, from its first listener to its ending."""

import inspect
import os
import threading
import traceback
from asyncio import CancelledError
from contextlib import nullcontext
from datetime import datetime
from typing import Any

from django_quartz import forks
from django_quartz.db import sessions
from django_quartz.db.guard import TransactionGuard
from django_quartz.jobs.context import JobContext
from django_quartz.jobs.data import JobDataMap
from django_quartz.jobs.data_changes import apply_changes
from django_quartz.jobs.errors import JobExecutionError, JobStopped
from django_quartz.jobs.listeners import Listener
from django_quartz.jobs.outcome import (
    LOGGED_FAILURES,
    Instruction,
    Outcome,
    Status,
    StopCause,
    decide,
    describe_fault,
)
from django_quartz.jobs.run_log import RunLog, capture_logging, current_log
from django_quartz.jobs.targets.registry import registry
from django_quartz.jobs.targets.target import Instance, Target
from django_quartz.jobs.values import storable_result, storable_text
from django_quartz.runtime.coroutines import completed
from django_quartz.runtime.hooks import FailedRun, arounds, call_each, tell_of_failure
from django_quartz.runtime.run import Failure, Report
from django_quartz.runtime.run_data import RunData, load_map
from django_quartz.runtime.shared import Runtime
from django_quartz.runtime.stacks import describe_stack
from django_quartz.runtime.stop import Stop
from django_quartz.runtime.upstream import read_upstream
from django_quartz.store.checkpoints import Fenced
from django_quartz.store.ending import Ending
from django_quartz.store.firing import Firing

_NO_AROUNDS = nullcontext()
_SECONDS_BETWEEN_READS = 0.25


class TransactionLeftOpen(Exception):
    pass


class Attempt:
    """Takes a Firing and gives an Ending. It knows nothing of the dispatcher."""

    #: Whether it may be inside a test case's transaction, which never commits.
    is_in_test = False

    def __init__(self, firing: Firing, runtime: Runtime, log: RunLog | None = None) -> None:
        self.firing, self.runtime = firing, runtime
        self.failure: Failure | None = None
        self._log = log or RunLog(firing.secrets())
        self._secrets = self._log.secrets
        self._stop = Stop(firing, self._log)
        self._progress: dict[str, Any] | None = None
        self._data: RunData | None = None
        self._result: Any = None
        self._thread: int | None = None
        self._stack_at_cancel = ""

    # For its run, from other threads.

    def report(self) -> Report:
        has_checkpointed = self._data is not None and self._data.has_checkpointed
        return Report(self._log.text(), self._masked_progress(self._progress), has_checkpointed)

    def seconds_loading(self) -> float:
        return 0

    def request_stop(self, cause: StopCause) -> None:
        self._stop.request(cause)

    def force(self) -> None:
        if self._stop.task:
            self._stack_at_cancel = self.stack()
            self._stop.cancel_task()

    def cancel_queries(self) -> None:
        self._stop.cancel_queries()

    def stack(self) -> str:
        task = self._stop.task
        if task is None and self._stack_at_cancel:  # What it awaited goes on, such as asyncio.to_thread().
            return self._stack_at_cancel
        return describe_stack(self._thread, task, self._stop.loop_thread)

    def end_transaction(self) -> None:
        if self._data is not None:
            self._data.end_transaction()

    # For the job, through its context.

    def is_stopped(self) -> bool:
        return self._stop.is_requested()

    def sleep(self, seconds: float) -> None:
        self._stop.sleep(seconds)

    async def asleep(self, seconds: float) -> None:
        await self._stop.asleep(seconds)

    def report_progress(self, progress: dict[str, Any]) -> None:
        self._progress = progress

    def checkpoint(self, values: dict[str, Any]) -> None:
        assert self._data is not None
        try:
            self._data.checkpoint(values)
        except Fenced:
            self.request_stop(StopCause.REQUEST)
            raise JobStopped("This run was given up on, and may store nothing more.") from None

    # For the thread that runs it.

    def execute(self, guard: TransactionGuard) -> Ending:
        started_at, self._thread = self.runtime.clock.now(), threading.get_ident()
        self._stop.connections = guard.connections
        token = current_log.set(self._log)
        try:
            context = self._context()
            try:
                outcome = self._fire(context, guard)
            except BaseException as error:
                outcome = Outcome(error)
            return self._ending(outcome, started_at, context.refire_count)
        except BaseException as error:
            return self._fault(error, started_at)
        finally:
            current_log.reset(token)
            self._stop.connections = ()
            self._stop.wait_for_cancelling()  # Or the next run's query could be hit.

    def _fault(self, error: BaseException, started_at: datetime) -> Ending:
        """The ending of a run that the scheduler couldn't start or wind up. Trying again wouldn't help."""
        instruction = self._fail(
            Instruction(Status.FAILED, describe_fault(error, self.firing.options)), error
        )
        finished_at = max(started_at, self.runtime.clock.now())
        return Ending(
            instruction, started_at, finished_at, error=self._traceback(error), log=self._log.text()
        )

    def _context(self) -> JobContext:
        firing = self.firing
        self._data = RunData(firing, self._secrets, is_in_test=self.is_in_test)
        return JobContext(
            job_key=firing.job_key,
            trigger_key=firing.trigger_key,
            execution_id=firing.execution_id,
            scheduled_time=firing.scheduled_time,
            nominal_time=firing.nominal_time,
            previous_fire_time=firing.previous_fire_time,
            next_fire_time=firing.origin.next_fire_time if firing.origin else None,
            attempt=firing.attempt,
            recovering=firing.recovering,
            job_data=self._data,
            trigger_data=JobDataMap(load_map(firing.trigger_data_text, "trigger")),
            _control=self,
        )

    def _target(self) -> Target:
        return registry.resolve(self.firing.target)

    def _listeners(self, target: Target) -> list[Listener]:
        return self.runtime.listeners.for_job(self.firing.job_key, target)

    def _fire(self, context: JobContext, guard: TransactionGuard) -> Outcome:
        target = self._target()
        capture_logging(target.module or target.path)
        listeners = self._listeners(target)
        while self.firing.upstream and (outage := read_upstream(context, self.firing.upstream, guard)):
            if self.is_in_test or self.is_stopped():
                return Outcome(outage, self._stop.cause)
            sessions.disconnect()
            self.sleep(_SECONDS_BETWEEN_READS)
        call_each(listeners, "trigger_fired", guard, context)
        answers = call_each(listeners, "veto_job_execution", guard, context)
        for _, answer in answers:
            if isinstance(answer, BaseException):
                return Outcome(answer)
        for name, answer in answers:
            if answer:
                call_each(listeners, "job_execution_vetoed", guard, context)
                return Outcome(vetoed_by=name)

        instance = None
        while True:
            call_each(listeners, "job_to_be_executed", guard, context)
            self._before_call()
            instance, error = self._call(target, instance, listeners, context, guard)
            self._after_call()
            told = self._stop.told(error)
            call_each(listeners, "job_was_executed", guard, context, error)
            wants_refire = isinstance(error, JobExecutionError) and error.refire_immediately
            if not wants_refire or context.refire_count >= self.runtime.config.max_refires:
                break
            if self.is_stopped():
                told = self._stop.cause
                break
            self._log.write(f"Refiring after:\n{self._traceback(error)}")
            context.refire_count += 1
        call_each(listeners, "trigger_complete", guard, context)
        return Outcome(error, told)

    def _before_call(self) -> None:
        self.runtime.count_job()

    def _after_call(self) -> None:
        pass

    def _call(
        self,
        target: Target,
        instance: Instance | None,
        listeners: list[Listener],
        context: JobContext,
        guard: TransactionGuard,
    ) -> tuple[Instance | None, BaseException | None]:
        """Calls the job once, inside its listeners' around()."""
        result = failure = None
        try:
            with guard, arounds(listeners, context) if listeners else _NO_AROUNDS:
                try:
                    instance = instance or target.instantiate()
                    result = storable_result(self._execute(instance, context))
                except BaseException as error:
                    failure = error  # Even if a listener swallows it.
                    raise
        except BaseException as error:
            failure = error
        if failure is None and guard.left_open:
            failure = TransactionLeftOpen("The job left a transaction open or broken, so it was rolled back.")
        if failure is None:
            self._result = result
        return instance, failure

    def _execute(self, instance: Instance, context: JobContext) -> Any:
        process = os.getpid()
        try:
            if self._stop.set_hook(instance.stop):
                context.raise_if_stopped()
            result = instance.execute(context)
            if result is not None and inspect.isawaitable(result):
                result = completed(self._stop.cancellable(result))
            return result
        except SystemExit as ending:
            if os.getpid() != process or ending.code not in (None, 0):
                raise
            return None
        finally:
            if os.getpid() != process:  # The job has forked, and this copy is no worker.
                forks.exit_as_python_would()
            self._stop.set_hook(None)

    def _ending(self, outcome: Outcome, started_at: datetime, refire_count: int) -> Ending:
        assert self._data is not None
        firing = self.firing
        checkpoint, data_changes, fault = self._data.final_changes(firing.options.persist_data)
        instruction = decide(outcome, firing.options, firing.attempt, firing.recoveries)
        error = outcome.error
        if fault and instruction.status == Status.SUCCEEDED:
            # Its work is done, so it isn't retried; but the next run would start from the wrong data.
            instruction, error = Instruction(Status.FAILED, str(fault)), fault
        elif fault:
            self._log.write(f"Not stored: {fault}\n")
        if data_changes and (error is not None or self._log.text()):  # It may have changed them in place.
            self._secrets.add(apply_changes({}, data_changes))
        if instruction.status in LOGGED_FAILURES:
            instruction = self._fail(instruction, error)
        elif isinstance(error, JobStopped | CancelledError):
            # Where a run was when its time ran out is worth keeping. Where it was stopped isn't.
            error = None
        return Ending(
            instruction=instruction,
            started_at=started_at,
            finished_at=max(started_at, self.runtime.clock.now()),
            refire_count=refire_count,
            result=self._result,
            error="" if error is None else self._traceback(error),
            log=self._log.text(),
            progress=self._masked_progress(self._progress),
            data_changes=data_changes,
            checkpoint=checkpoint,
            schedule_text=firing.origin.schedule_text if firing.origin else None,
        )

    def _fail(self, instruction: Instruction, error: BaseException | None) -> Instruction:
        """Notes the failure for the node's log, and returns the instruction without the run's secrets."""
        self._tell(FailedRun(self.firing, instruction.status, instruction.reason, error, self._secrets))
        if self._secrets:
            instruction = instruction._replace(reason=self._secrets.hide(instruction.reason))
            error = None if error is None else self._secrets.stand_in(error)
        self.failure = Failure(instruction, error)
        return instruction

    def _tell(self, run: FailedRun) -> None:
        tell_of_failure(self.runtime.listeners.all(), run)

    def _masked_progress(self, progress: dict[str, Any] | None) -> dict[str, Any] | None:
        return progress and progress | {"message": self._secrets.hide(progress["message"])}

    def _traceback(self, error: BaseException | None) -> str:
        return storable_text(self._secrets.hide("".join(traceback.format_exception(error))))
