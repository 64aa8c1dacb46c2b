import re
from argparse import ArgumentParser
from collections.abc import Iterator
from datetime import datetime
from typing import Any

from django.db.models import Prefetch, Q
from django.utils import timezone

from django_quartz.health import (
    Cluster,
    State,
    TriggerStatus,
    job_statuses,
    joined,
    label,
    state_of_runs,
    trigger_statuses,
)
from django_quartz.management.subcommands.subcommand import Report, Subcommand, count, lookup_job, no_such
from django_quartz.models import Alert, Execution, JobDetail, Trigger
from django_quartz.models.masked_runs import masked_runs
from django_quartz.schedules import Cron
from django_quartz.terminal import printable, table

_EXECUTION_FIELDS = (
    *("id", "job_key", "trigger_key", "node_name", "status", "reason", "scheduled_time", "started_at"),
    *("finished_at", "attempt", "refire_count", "data", "result", "error", "log", "progress"),
    *("left_out", "left_out_count"),
)


class List(Subcommand):
    """List jobs with their triggers, durable ones first."""

    name = "list"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--group", help="only this job group")
        parser.add_argument("--limit", type=count, default=200, help="at most this many jobs (default: 200)")

    def run(self, *, group: str | None, limit: int, **_: Any) -> Report:
        jobs = JobDetail.objects.defer(*JobDetail.bulky_fields)
        if group:
            jobs = jobs.filter(group=group)
        triggers = Trigger.objects.with_state().defer(*Trigger.bulky_fields).order_by("pk")
        triggers = triggers.regular() | triggers.live()
        shown = jobs.order_by("-durable", "group", "name").prefetch_related(Prefetch("triggers", triggers))
        listed, cluster = list(shown[:limit]), Cluster()
        statuses = trigger_statuses((each for job in listed for each in job.triggers.all()), cluster)
        states = {status.trigger.pk: status for status in statuses}
        bare = job_statuses([job for job in listed if not job.triggers.all()], cluster)
        of_jobs = {status.job.pk: status.state for status in bare}
        rows = [row for job in listed for row in self._rows(job, of_jobs.get(job.pk), states, cluster)]
        # `state` is Trigger.state, for programs. People get the same word as in the admin.
        worded = [row | {"state": label(row["status"]).lower()} for row in rows]
        lines = table(worded, ["job", "trigger", "state", "next_fire_time", "schedule", "note"])
        hidden = jobs.count() - limit
        notes = [f"{hidden:,} more job(s) aren't shown. Use --group or --limit."] if hidden > 0 else []
        return Report(rows, lines if rows else ["There are no jobs."], notes=notes + _node_alarms(cluster))

    def _rows(
        self, job: JobDetail, if_bare: State | None, states: dict[int, TriggerStatus], cluster: Cluster
    ) -> Iterator[dict[str, Any]]:
        row = {"job": job.key, "target": job.target, "paused": job.paused}
        row |= dict.fromkeys(["trigger", "state", "status", "next_fire_time", "previous_fire_time"])
        row |= {"schedule": None}
        of_runs = state_of_runs(job, cluster)
        for trigger in job.triggers.all():
            status = states[trigger.pk]
            state = status.state
            is_for_another_time = trigger.kind in (Trigger.Kind.CHAINED, Trigger.Kind.BACKFILL)
            # A trigger that doesn't wait for it, as a paused one, would hide a run that needs seeing to.
            is_untold = of_runs and of_runs.is_alarming and of_runs.execution_id != state.execution_id
            yield row | {
                "trigger": trigger.name,
                "state": trigger.state,
                "status": state.name,
                "next_fire_time": trigger.next_fire_time,
                "previous_fire_time": trigger.previous_fire_time,
                "schedule": status.schedule if is_for_another_time else trigger.schedule.describe(),
                "note": (_both(state, of_runs) if of_runs and is_untold else state.sentence) or None,
            }
        if if_bare:
            yield row | {"status": if_bare.name, "note": joined(if_bare.sentence, "It has no triggers.")}


def _both(of_trigger: State, of_run: State) -> str:
    """What the two have in common, such as a silent node, is said once."""
    sentences = re.split(r"(?<=\.) ", of_trigger.sentence)
    return joined(*(each for each in sentences if each not in of_run.sentence), of_run.sentence)


def _node_alarms(cluster: Cluster) -> list[str]:
    alarms = []
    for node in cluster.members:
        state, threads = cluster.node_state(node), cluster.threads(node)
        if state.is_alarming or (threads and threads.stuck):
            counts = f"Threads: {threads}." if threads else ""
            alarms.append(joined(f"Node {node.name} is {state.name}.", counts, state.sentence))
    return alarms


class History(Subcommand):
    """Show the latest executions."""

    name = "history"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("key", nargs="?", help="only this job, as group.name")
        parser.add_argument("--status", choices=Execution.Status.values)
        parser.add_argument("--limit", type=count, default=20, help="at most this many (default: 20)")

    def run(self, *, key: str | None, status: str | None, limit: int, **_: Any) -> Report:
        runs = Execution.objects.all()
        if key:
            job = lookup_job(key)
            # A job may have been renamed, or deleted and made again.
            runs = runs.filter(
                Q(job=job) | Q(job_key=job.key) if job else Q(job_key__in=[key, f"DEFAULT.{key}"])
            )
            if job is None and not runs.exists():
                raise no_such(key)
        found = (runs.filter(status=status) if status else runs).order_by("-pk")[:limit].whole_rows()
        cluster = Cluster()
        rows, worded = [], []
        for run in masked_runs(found):
            state = cluster.run_state(run)
            row = {field: getattr(run, field) for field in _EXECUTION_FIELDS}
            row["seconds"] = None if run.duration is None else run.duration.total_seconds()
            rows.append(row | {"note": state.sentence or None})
            worded.append(row | {"status": state.name, "reason": joined(run.reason, state.sentence)})
        columns = ["id", "job_key", "status", "scheduled_time", "seconds", "attempt", "node_name", "reason"]
        return Report(rows, table(worded, columns) if rows else ["There are no executions."])


class Next(Subcommand):
    """Describe a cron expression and show its next fire times."""

    name = "next"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("expression", help='in quotes, such as "0 30 2 * * ?"')
        parser.add_argument("--tz", help="a time zone (default: TIME_ZONE)")
        parser.add_argument("--count", type=count, default=5)

    def run(self, *, expression: str, tz: str | None, count: int, **_: Any) -> Report:
        cron, times = Cron(expression, tz=tz), list[datetime]()
        while len(times) < count and (time := cron.next_after(times[-1] if times else timezone.now())):
            times.append(time)
        times = [time.astimezone(cron.zone) for time in times]
        return Report(
            {"description": cron.describe(), "tz": cron.zone.key, "next": times},
            [cron.describe(), *(f"  {time:%a %Y-%m-%d %X %Z}" for time in times)],
            "" if times else "It never fires from now on.",
        )


class Health(Subcommand):
    """Exit with 1, and say why, if jobs aren't being run. Also lists the open alerts."""

    name = "health"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--node", metavar="NAME", help="check only that this node is alive and can take work"
        )

    def run(self, *, node: str | None, **_: Any) -> Report:
        cluster = Cluster()
        problems = [printable(f"{problem.summary} {problem.detail}") for problem in cluster.problems(node)]
        alerts = list(Alert.objects.open().order_by("pk").values("kind", "subject", "message", "opened_at"))
        lines = [] if problems else [f"Healthy, with {len(cluster.nodes)} live node(s)."]
        return Report(
            {"healthy": not problems, "nodes": len(cluster.nodes), "problems": problems, "alerts": alerts},
            lines + ["Open alert ({kind}): {message}".format(**alert) for alert in alerts],
            " ".join(problems),
        )
