"""Holds the journal against what chains, group limits and `from_end` promise."""

from collections import defaultdict
from itertools import pairwise

from tests.cluster.chaos.workload import FOLLOWERS, GAP, LIMIT, LIMITED_GROUP


class PipelineChecks:
    """That no attempt is doubled, and that each has its retry, is checked as for any other job."""

    def __init__(self, evidence):
        self._evidence, self._rows = evidence, evidence.rows
        #: The most runs of the limited group that went on at once.
        self.most_at_once = 0

    def violations(self):
        return {check.__name__: list(check()) for check in (self.unchained, self.over_limit, self.hurried)}

    def unchained(self):
        """A step runs for just the times that it should, after its upstream runs, and is given those."""
        last_attempts = defaultdict(dict)
        for row in sorted(self._rows.values(), key=lambda row: row.attempt):
            last_attempts[row.job_key][row.scheduled_time] = row
        for key, after in FOLLOWERS.items():
            statuses = ("succeeded",) if after.on == "succeeded" else ("failed", "lost")
            followed = [last_attempts[job_key] for job_key in after.job_keys]
            causes = {
                time: [runs[time] for runs in followed]
                for time in followed[0]
                if all(time in runs and runs[time].status in statuses for runs in followed)
            }
            starts = [start for start in self._evidence.starts if start.trigger == key]
            lost = [row for row in self._rows.values() if row.trigger_key == key and row.status == "lost"]
            fired = {start.scheduled for start in starts} | {row.scheduled_time for row in lost}
            yield from (f"{key} didn't run for {time}" for time in sorted(causes.keys() - fired))
            yield from (f"{key} ran for {time} without a cause" for time in sorted(fired - causes.keys()))
            for start in starts:
                yield from self._out_of_order(start, causes.get(start.scheduled, ()))

    def _out_of_order(self, start, causes):
        if start.upstream != {row.job_key: [row.pk, row.status, row.result] for row in causes}:
            yield f"run {start.run} was given {start.upstream}"
        for row in causes:
            end = self._evidence.ends.get(row.pk)
            if row.status == "lost":
                continue
            if end is None or end.at > start.at or end.fails != (row.status == "failed"):
                yield f"run {start.run} began before run {row.pk} had {row.status}"

    def over_limit(self):
        under_way = {}
        for start, end in self._spans(f"{LIMITED_GROUP}."):
            under_way = {run: until for run, until in under_way.items() if until > start.at}
            under_way[start.run] = end
            self.most_at_once = max(self.most_at_once, len(under_way))
            if len(under_way) > LIMIT:
                yield f"runs {list(under_way)} went on at once"

    def hurried(self):
        """A fire comes one gap after the last attempt at the fire before it."""
        for (before, end), (start, _) in pairwise(self._spans("DEFAULT.paced:")):
            if start.scheduled != before.scheduled and start.at < end + GAP.total_seconds():
                yield f"run {start.run} began {start.at - end:.3f} s after the end of run {before.run}"
        rows = [row for _, row in sorted(self._rows.items()) if row.job_key == "DEFAULT.paced"]
        for before, row in pairwise(rows):
            if row.attempt > 1 and row.scheduled_time != before.scheduled_time:
                yield f"run {before.pk} came between two attempts at another fire"
            # A lost run's gap counts from when it was found to be lost.
            if row.attempt == 1 and before.status != "lost" and before.finished_at:
                gap = row.scheduled_time - before.finished_at
                if gap != GAP:
                    yield f"run {row.pk} was set for {gap.total_seconds()} s after run {before.pk}"

    def _spans(self, prefix):
        """Starts in order, each with until when it surely ran. Without those that guarantee 3 excepts."""
        evidence = self._evidence
        killed_at = {kill.process: kill.since for kill in evidence.kills}
        for start in sorted(evidence.starts, key=lambda entry: entry.at):
            if start.trigger.startswith(prefix) and not evidence.may_have_gone_on(self._rows[start.run]):
                end = evidence.ends.get(start.run)
                yield start, end.at if end else killed_at.get(start.pid, start.at)
