import shlex
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from typing import Any

from django.core.exceptions import ValidationError
from django.core.management import CommandError
from django.utils import timezone

from django_quartz import db
from django_quartz.health import Cluster, stamp
from django_quartz.management.subcommands.subcommand import Report, Subcommand, find_job_or_trigger
from django_quartz.models import Trigger
from django_quartz.models.backfill import queue_backfill
from django_quartz.models.backfill_plan import BackfillPlan, plan_backfill
from django_quartz.models.backfill_reasons import Why
from django_quartz.schedules.time_range import read_past_range
from django_quartz.terminal import table

_MOST_NAMED = 20
_LEFT_OUT = {
    Why.SUCCEEDED: "have succeeded (--again runs them too)",
    Why.RUNNING: "are running",
    Why.DUE: "are due, and wait for the trigger itself",
    Why.REPEATING: "have another attempt queued",
    Why.BACKFILLING: "are in a backfill already",
}


class Backfill(Subcommand):
    """Run a trigger's fires of a past range, oldest first and one at a time."""

    name = "backfill"

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("key", help="a trigger, as group.name:trigger; or a job that has only one")
        parser.add_argument(
            "--from",
            dest="start",
            required=True,
            metavar="TIME",
            help='in the trigger\'s zone, such as 2027-01-01, "2027-01-01 18:00" or "7 days ago"',
        )
        parser.add_argument(
            "--to",
            dest="end",
            required=True,
            metavar="TIME",
            help="included: all of a day, or today until now",
        )
        parser.add_argument("--again", action="store_true", help="also run the fires that have succeeded")
        parser.add_argument("--dry-run", action="store_true", help="list the fires, and queue nothing")

    def run(self, *, key: str, start: str, end: str, again: bool, dry_run: bool, **_: Any) -> Report:
        trigger, backfill = _find_trigger(key), None
        with timezone.override(trigger.schedule.shown_zone):
            try:
                first, last = read_past_range(start, end, db.now())
                if dry_run:
                    plan = plan_backfill(trigger, first, last, again)
                else:
                    plan, backfill = queue_backfill(trigger, first, last, again)
            except ValidationError as error:
                raise CommandError(" ".join(error.messages).replace("“again”", "--again")) from error
            verb, span = "Would queue" if dry_run else "Queued", f"from {stamp(first)} to {stamp(last)}"
            lines = list(_table(plan)) if dry_run else []
            lines += [f"{verb} {len(plan.to_run):,} fire(s) of {trigger.key}, {span}.", *_left_out(plan)]
        obstacle = Cluster().obstacle(backfill) if backfill else None
        if backfill:
            cancel = f"quartz unschedule {shlex.quote(backfill.key)}"
            lines.append(f"`quartz list` shows its progress, and `{cancel}` cancels it.")
        data = {
            "trigger": trigger.key,
            "backfill": backfill and backfill.key,
            "from": first,
            "to": last,
            "fires": [fire.time for fire in plan.to_run],
            "left_out": [{"time": fire.time, **reason._asdict()} for fire, reason in plan.left_out.items()],
        }
        return Report(data, lines, notes=[obstacle.sentence] if obstacle else [])


def _find_trigger(key: str) -> Trigger:
    row = find_job_or_trigger(key)
    if isinstance(row, Trigger):
        return row
    triggers = row.triggers.regular().order_by("retired", "pk")[: _MOST_NAMED + 1].whole_rows()
    if not triggers:
        raise CommandError(f"{row.key} has no trigger, so it has no past fires.")
    # Where none has times, the first one's refusal says what to do.
    fitting = [each for each in triggers if each.has_fixed_times and not each.retired] or triggers[:1]
    if len(fitting) > 1 or len(triggers) > _MOST_NAMED:
        keys = ", ".join(each.key for each in fitting[:_MOST_NAMED])
        raise CommandError(f"{row.key} has several triggers. Name one, such as: {keys}")
    return fitting[0]


def _table(plan: BackfillPlan) -> Iterator[str]:
    actions = dict.fromkeys(plan.to_run, "run") | {
        fire: f"left out: {reason}" for fire, reason in plan.left_out.items()
    }
    rows = [{"scheduled_time": fire.time, "action": actions[fire]} for fire in sorted(actions)]
    return table(rows, ["scheduled_time", "action"]) if rows else iter(())


def _left_out(plan: BackfillPlan) -> Iterator[str]:
    if not (plan.to_run or plan.left_out):
        yield "It has no fire in that range."
    for why, count in Counter(reason.why for reason in plan.left_out.values()).items():
        yield f"Left out {count:,} that {_LEFT_OUT[why]}."
