"""Works out what claiming a due trigger would write."""

import json
import math
from datetime import datetime, timedelta

from django.db.models import Q

from django_quartz.jobs.options import JobOptions
from django_quartz.jobs.outcome import Status, delay_if_interrupted
from django_quartz.jobs.targets.registry import registry
from django_quartz.models import Execution, Trigger
from django_quartz.models.execution import describe_missed
from django_quartz.models.repeats import repeated_run
from django_quartz.models.timing import ON_EXCLUDED, due_time
from django_quartz.schedules import At, Fire, Missed, Step, Timeline, schedule_from_text
from django_quartz.store.batch.writes import Claim, Columns
from django_quartz.store.claim import backfill
from django_quartz.store.claim.data import data_columns
from django_quartz.store.claim.due import Due, Reading
from django_quartz.store.firing import Firing, Origin
from django_quartz.store.membership import Member

_RUNNING, _REGULAR, _RECOVERY = Status.RUNNING.value, Trigger.Kind.REGULAR.value, Trigger.Kind.RECOVERY.value
_BACKFILL = Trigger.Kind.BACKFILL.value


def plan_claim(
    due: Due, reading: Reading, node: Member, now: datetime, full_since: datetime | None = None
) -> Claim:
    """`full_since` is for a fire that has waited for a slot: since when its group has been full."""
    if due.kind == _BACKFILL:
        return _backfill_claim(due, reading, node, now)
    return _claim(due, reading, node, now, full_since)


def _backfill_claim(due: Due, reading: Reading, node: Member, now: datetime) -> Claim:
    """That of a rerun of its next time, but for staying due while it has more."""
    turn = backfill.next_turn(due)
    claim = _claim(turn.due, reading, node, now, None)
    claim.trigger["previous_fire_time"] = turn.due.original_time
    if not turn.is_last:
        claim.trigger.update(next_fire_time=now, next_nominal_time=now, due_at=now, completed_at=None)
    if turn.why_skipped:
        skipped = _not_run(claim.executions[0], Status.SKIPPED, turn.why_skipped)
        return claim._replace(executions=[skipped], firing=None)
    return claim


def _claim(due: Due, reading: Reading, node: Member, now: datetime, full_since: datetime | None) -> Claim:
    target, job_data_text = _work(due)
    options = registry.resolve(target).options
    if due.overrides:
        options = options.overridden_by(due.overrides)
    pending = Fire(due.next_fire_time, due.next_nominal_time)
    may_skip = options.overlap == "skip" and due.original_time is None
    # A fire inside a run is skipped however late we see it, so it isn't a misfire.
    in_run = _run_at(due.job_id, pending.time, full_since) if may_skip else None
    judged_at = _before_the_wait(due, pending, options, node, full_since, now) if full_since else now
    if not (in_run or due.original_time) and _is_misfire(due, pending, node, judged_at):
        threshold = timedelta(seconds=node.config.misfire_threshold)
        judged_at = min(judged_at, backfill.misfire_time(due, reading, threshold, judged_at))
    step, why_missed = _step(due, pending, reading, node, pending.time if in_run else judged_at)
    if may_skip and step.run and step.run != pending:
        in_run = _run_at(due.job_id, step.run.time, full_since)

    runs = step.run is not None and not in_run
    trigger = _moved_trigger(due, step, runs, now)
    origin = reading.origins[due.parent_id] if due.parent_id else _own_origin(due, trigger)
    firing = _firing(due, step.run or pending, origin, node, options, target, job_data_text)
    # After a misfire, what runs is a later fire than the one that was waited for.
    due_at = step.run.time if step.run and step.missed else due.due_at
    running = _running_execution(due, due_at, firing, node, now)
    data, copies = data_columns(firing, due.job_id)
    running.update(data, ends_trigger=step.following is None)
    executions = []
    if step.missed:
        missed = _not_run(running, Status.MISSED, f"{describe_missed(step.missed)}: {why_missed}.")
        executions.append(missed | {"scheduled_time": step.missed.first, "nominal_time": pending.nominal})
    if runs:
        executions.append(running)
    elif step.run:
        during = (
            "during run #{} of this job, or its wait for a slot"
            if full_since
            else "during run #{} of this job"
        )
        executions.append(_not_run(running, Status.SKIPPED, f"Fell due {during.format(in_run)}."))

    # A backlog that runs fire by fire is one misfire, which is told at its end.
    misfired = bool(why_missed) and not (step.following and _is_misfire(due, step.following, node, judged_at))
    return Claim(trigger, due.job_id, due.job_version, executions, firing if runs else None, misfired, copies)


def _before_the_wait(
    due: Due, pending: Fire, options: JobOptions, node: Member, full_since: datetime, now: datetime
) -> datetime:
    """When the fire would have started but for its group's limit. Its lateness is judged as of then."""
    if options.overlap == "wait" and not due.original_time and _is_misfire(due, pending, node, now):
        runs = Execution.objects.filter(job=due.job_id, started_at__isnull=False).order_by("-id")
        ends = runs.values_list("finished_at", flat=True)
        end_of_its_time = ends.filter(started_at__lte=pending.time).first()
        # It fell due during a run of its own job, and would have waited for that job's runs anyway.
        if end_of_its_time and end_of_its_time > pending.time:
            return max(full_since, ends.first() or now)
    return max(full_since, pending.time)


def _work(due: Due) -> tuple[str, str]:
    """The target, and the job's data as text."""
    if due.superseded_text is None:
        return due.job_target, due.job_data_text
    superseded = json.loads(due.superseded_text)
    return superseded["target"], json.dumps(superseded["data"])


def _step(due: Due, pending: Fire, reading: Reading, node: Member, now: datetime) -> tuple[Step, str]:
    """The step, and after a misfire, why fires are missed."""
    if due.original_time:  # It repeats a fire, however late.
        return Step(pending, None, None), ""
    if due.counted_from:
        return _step_from_end(due, pending, reading, node, now)
    late = now - pending.time
    if (
        late > node.config.history
        and due.kind == _REGULAR
        and isinstance(schedule_from_text(due.schedule_text), At)
    ):
        why = "it is older than the history, so it can't be told from one that has already run"
        return Step(None, Missed(pending.time, pending.time, 1, True), None), why
    if _is_misfire(due, pending, node, now):
        return _timeline(due, reading).settle_misfire(pending, now, due.misfire), _why_misfired(due, late)
    # Triggers that fall due together are often alike.
    times = due.schedule_text, due.start_at, due.end_at, due.calendar_id, due.on_excluded, due.carry, pending
    if times not in reading.steps:
        reading.steps[times] = Step(pending, None, _timeline(due, reading).after(pending.time))
    return reading.steps[times], ""


def _step_from_end(
    due: Due, pending: Fire, reading: Reading, node: Member, now: datetime
) -> tuple[Step, str]:
    """However late it is, only one fire is due. The next is the earliest that its ending could leave."""
    start = max(now, pending.time)
    following = _timeline(due._replace(start_at=start), reading).after(start)
    if not _is_misfire(due, pending, node, now):
        return Step(pending, None, following), ""
    why = _why_misfired(due, now - pending.time)
    if due.misfire == Trigger.Misfire.SKIP:
        return Step(None, Missed(pending.time, pending.time, 1, True), following), why
    return Step(pending, None, following), why


def _why_misfired(due: Due, late: timedelta) -> str:
    rounded = timedelta(seconds=round(late.total_seconds()))
    return f"the trigger was {rounded} late, and its policy is {due.misfire}"


def _timeline(due: Due, reading: Reading) -> Timeline:
    if due.on_excluded not in ON_EXCLUDED:
        raise ValueError(f"on_excluded={due.on_excluded!r} isn't known to this release.")
    return Timeline(
        schedule=schedule_from_text(due.schedule_text),
        start_at=due.start_at,
        end_at=due.end_at,
        calendar=reading.calendars[due.calendar_id].stored_rules if due.calendar_id else None,
        on_excluded=due.on_excluded,
        carry=due.carry,
    )


def _is_misfire(due: Due, fire: Fire, node: Member, now: datetime) -> bool:
    return (now - fire.time).total_seconds() - due.jitter > node.config.misfire_threshold


def _moved_trigger(due: Due, step: Step, runs: bool, now: datetime) -> Columns:
    following = step.following
    last = step.run.time if step.run else step.missed and step.missed.last
    return {
        "id": due.id,
        "version": due.version + 1,
        "next_fire_time": following.time if following else None,
        "next_nominal_time": following.nominal if following else None,
        "due_at": due_time(following.time, due.jitter) if following else None,
        "previous_fire_time": last if runs else due.previous_fire_time,
        "settled_through": last,
        "completed_at": None if following else now,
        "times_fired": due.times_fired + runs,
    }


def _own_origin(due: Due, moved: Columns) -> Origin:
    return Origin(
        id=due.id,
        version=moved["version"],
        name=due.name,
        priority=due.priority,
        paused=False,  # Or it wouldn't be due.
        retired=False,
        unscheduled=False,
        next_fire_time=moved["next_fire_time"],
        schedule_text=due.schedule_text,
        counted_from=due.counted_from,
    )


def _firing(
    due: Due, fire: Fire, origin: Origin, node: Member, options: JobOptions, target: str, job_data_text: str
) -> Firing:
    job_key = due.job_key
    return Firing(
        execution_id=0,
        node_id=node.id,
        job_key=job_key,
        trigger_key=f"{job_key}:{origin.name}",
        scheduled_time=due.original_time or fire.time,
        nominal_time=fire.nominal,
        previous_fire_time=due.previous_fire_time,
        attempt=due.attempt,
        recovering=due.kind == _RECOVERY,
        recoveries=due.recoveries,
        trigger_data_text=due.data_text,
        overlap_lock=None if options.overlap == "allow" else due.job_id,
        upstream=json.loads(due.upstream_text) if due.upstream_text else None,
        origin=origin,
        job_id=due.job_id,
        job_version=due.job_version,
        job_paused=due.job_paused,
        job_retired=due.job_retired,
        options=options,
        target=target,
        job_data_text=job_data_text,
        is_superseded=due.superseded_text is not None,
    )


def _running_execution(due: Due, due_at: datetime, firing: Firing, node: Member, now: datetime) -> Columns:
    return {
        "job_id": firing.job_id,
        "trigger_id": firing.origin and firing.origin.id,
        "job_key": firing.job_key,
        "trigger_key": firing.trigger_key,
        "node_id": firing.node_id,
        "node_name": node.name,
        "kind": due.kind,
        "repeats_id": repeated_run(due.name) if due.original_time else None,
        "status": _RUNNING,
        "reason": "",
        "scheduled_time": firing.scheduled_time,
        "nominal_time": firing.nominal_time,
        "previous_fire_time": firing.previous_fire_time,
        "due_at": due_at,
        "started_at": now,
        "finished_at": None,
        "attempt": firing.attempt,
        "recoveries": firing.recoveries,
        "recovering": firing.recovering,
        "recoverable": firing.options.recover,
        "retry_after": _retry_after(firing),
        "in_process": firing.options.process,
        "upstream": firing.upstream,
        "overlap_lock": firing.overlap_lock,
        "refire_count": 0,
        "error": "",
        "log": "",
        "stop_cause": "",
    }


def _retry_after(firing: Firing) -> float | None:
    """An option that update() has let through costs the run its retry. It mustn't fail the claim."""
    try:
        delay = delay_if_interrupted(firing.options, firing.attempt, firing.recoveries)
    except (TypeError, ValueError):  # SQLite stores text in any column.
        return None
    return delay if delay is not None and math.isfinite(delay) else None


def _not_run(running: Columns, status: Status, reason: str) -> Columns:
    times = {"started_at": None, "finished_at": running["started_at"]}
    return running | times | {"status": status.value, "reason": reason, "overlap_lock": None}


def _run_at(job_id: int, instant: datetime, full_since: datetime | None) -> int | None:
    """The id of the run of this job that `instant` fell inside. A run's wait for a slot is part of it."""
    begun = Q(started_at__lte=instant) | Q(scheduled_time=instant, started_at__isnull=False)
    if full_since and full_since <= instant:
        begun |= Q(due_at__lte=instant, started_at__isnull=False)
    runs = Execution.objects.filter(begun, job=job_id).order_by("-id")
    run_id, finished_at, trigger_id = runs.values_list("id", "finished_at", "trigger").first() or (None,) * 3
    is_inside = run_id and (finished_at is None or finished_at > instant)
    # Behind a backfill's run a fire waits, or a long backfill would cost the job all its regular fires.
    return run_id if is_inside and not backfill.is_of_backfill(trigger_id) else None
