"""The triggers that a node has read ahead, and how far that reading can be trusted."""

import time
from collections import deque
from datetime import UTC, datetime, timedelta
from itertools import islice

from django_quartz import db
from django_quartz.db.batching import BATCH_BYTES
from django_quartz.models import Trigger
from django_quartz.store.batch.writes import BatchWriter, Claim, EndingWrite, Written
from django_quartz.store.claim.due import Due, Reading, Scope, Share, read_due, with_large_data
from django_quartz.store.membership import Member

AT_ONCE = datetime.min.replace(tzinfo=UTC)
_BATCH = 100
#: How many triggers' data is read together, where each may be megabytes.
_LARGE_AT_ONCE = 10
_BACK_OFF = timedelta(milliseconds=20)


class Agenda:
    """Nothing here is claimed. A stale entry is harmless, because its claim fails."""

    def __init__(self, member: Member, window: int, scope: Scope) -> None:
        self._member, self._window, self.scope = member, window, scope
        self.reading = Reading([])
        self._entries: deque[Due] = deque()
        #: No trigger that is due before this is missing from the entries.
        self._complete_until = AT_ONCE
        #: A trigger may have been unblocked since the reading.
        self._look_again = False
        self._is_backlog = False
        self._lost_in_a_row = 0
        self._share = Share()
        self._share_may_be_stale = True
        #: The jobs that this node has started or changed since the reading.
        self._outdated_jobs: set[int] = set()
        #: Triggers that this node leaves to others: in which version, and until when on the monotonic clock.
        self._aside: dict[int, tuple[int, float]] = {}

    def forget(self) -> None:
        self._entries.clear()
        self._complete_until = AT_ONCE
        self._is_backlog = False
        self._share_may_be_stale = True

    def expect(self, due_at: datetime | None) -> None:
        """A trigger that isn't among the entries falls due then."""
        if due_at is not None and due_at < self._complete_until:
            self._complete_until = due_at

    def look_again(self) -> None:
        self._look_again = True

    def outdate(self, job_id: int) -> None:
        self._outdated_jobs.add(job_id)

    def set_aside(self, trigger_id: int, version: int, seconds: float) -> None:
        self._aside[trigger_id] = version, time.monotonic() + seconds

    def needs_reading(self, now: datetime) -> bool:
        return not self._has_due(now) and (self._look_again or self._complete_until <= now)

    def next_moment(self) -> datetime:
        """When there may be something to do."""
        if self._look_again:
            return AT_ONCE
        return min(self._entries[0].due_at, self._complete_until) if self._entries else self._complete_until

    def read(self, until: datetime) -> None:
        self._review_aside()
        shared = self._is_backlog and self._share.of > 1
        self.reading = read_due(
            until,
            self._window,
            scope=self.scope,
            without=self._aside,
            share=self._share if shared else None,
            # Losing twice suggests that a transaction holds the rows, not that a node was faster.
            skip_locked=self._lost_in_a_row > 1,
        )
        triggers = self.reading.triggers
        self._is_backlog = len(triggers) == self._window
        self._complete_until = triggers[-1].due_at if self._is_backlog else until + timedelta(microseconds=1)
        self._entries = deque(sorted(triggers, key=self._own_share_first) if self._share.of > 1 else triggers)
        self._look_again = shared and not self._is_backlog
        self._outdated_jobs.clear()

    def first_due(self, count: int, now: datetime) -> list[Due]:
        return [due for due in islice(self._entries, count) if due.due_at <= min(now, self._complete_until)]

    def take(self, count: int, now: datetime) -> list[Due]:
        """The next due triggers with their data, for one batch."""
        taken: list[Due] = []
        size = 0
        while len(taken) < min(count, _BATCH) and size < BATCH_BYTES and self._has_due(now):
            due = self._entries[0]
            if self.passes_over(due):
                self._entries.popleft()
            elif due.has_large_data:
                self._read_large_data(min(count - len(taken), _LARGE_AT_ONCE))
            else:
                taken.append(self._entries.popleft())
                size += due.data_size
        return taken

    def passes_over(self, due: Due) -> bool:
        """Whether the trigger has to wait for the next reading."""
        is_outdated = due.job_id in self._outdated_jobs
        self._look_again |= is_outdated
        return is_outdated

    def takes(self, due: Due) -> bool:
        """False for a trigger that was read here only because its copy of the group is wrong."""
        return due.job_group not in self.scope.limited_groups

    def waited_since(self, due: Due) -> datetime | None:
        """Since when a full group has held the fire back, if one has."""
        return None

    def write(
        self, writer: BatchWriter, endings: list[EndingWrite], claims: list[Claim], now: datetime
    ) -> Written:
        return writer(endings, claims)

    def note_plan(self, claim: Claim) -> None:
        self.expect(claim.trigger["due_at"])
        if claim.overlap_lock:
            self.outdate(claim.job_id)

    def note_claims(self, won: int, lost: int, now: datetime) -> None:
        if won:
            self._lost_in_a_row = 0
        if not lost:
            return
        self._look_again = True
        if self._share_may_be_stale:
            self._share, self._share_may_be_stale = self._member.share(), False
        if not won:
            self._lost_in_a_row += 1
            self._entries.clear()
            if self._lost_in_a_row > 2:
                self._look_again, self._complete_until = False, now + _BACK_OFF

    def _read_large_data(self, count: int) -> None:
        first = list(islice(self._entries, count))
        loaded = with_large_data(first)
        for _ in first:
            self._entries.popleft()
        self._entries.extendleft(reversed(loaded))

    def _review_aside(self) -> None:
        """A trigger gets another try when its time is up, or an edit may have repaired it."""
        still_aside = {}
        for ids in db.batches(self._aside):
            for pk, version in Trigger.objects.filter(pk__in=ids).values_list("pk", "version"):
                aside_version, end = self._aside[pk]
                if version == aside_version and end > time.monotonic():
                    still_aside[pk] = version, end
        self._aside = still_aside

    def _has_due(self, now: datetime) -> bool:
        return bool(self._entries) and self._entries[0].due_at <= min(now, self._complete_until)

    def _own_share_first(self, due: Due) -> tuple[datetime, int, bool, int]:
        """Among equals, start with our share, and then take the others' from the end they reach last."""
        is_ours = due.id % self._share.of == self._share.rank
        return due.due_at, -due.priority, not is_ours, due.id if is_ours else -due.id
