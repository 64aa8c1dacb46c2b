"""GROUP_LIMITS: which of a group's slots are free, and claims that take them."""

from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Subquery

from django_quartz import db
from django_quartz.conf import Config
from django_quartz.db.rows import insert_rows, update_rows
from django_quartz.jobs.outcome import Status
from django_quartz.models import Checkpoint, Execution, Slot
from django_quartz.store.batch.writes import BatchWriter, Claim, Written
from django_quartz.store.claim.due import Due

_NEVER = datetime.min.replace(tzinfo=UTC)
#: How often in a MISFIRE_THRESHOLD the nodes note that a group is still full.
_NOTES_PER_THRESHOLD = 6
#: The end of such a run says nothing of whether a node was there until then.
_ENDED_FROM_OUTSIDE = (Status.LOST, Status.ABANDONED)


class _Seen(NamedTuple):
    """A slot as it was read."""

    id: int
    group: str
    number: int
    execution_id: int
    noted_at: datetime | None
    full_since: datetime | None
    is_taken: bool
    freed_at: datetime | None


@dataclass
class Room:
    """What one look found of a limited group. A stale one is harmless, because its claims fail."""

    free: list[_Seen] = field(default_factory=list)
    #: How many more runs the limit allows. `free` may have fewer, but has enough for a node's threads.
    left: int = 0
    #: The stretch for which the group was full, or catching up afterwards, if that has only just ended.
    full_since: datetime | None = None
    full_until: datetime = _NEVER
    #: While it is full: when to look again, so that the wait isn't taken for downtime.
    note_again_at: datetime = _NEVER

    def waited_since(self, due: Due) -> datetime | None:
        """Since when the group has been full, if that has held this fire back."""
        return self.full_since if due.due_at <= self.full_until else None


def find_room(groups: Collection[str], config: Config, now: datetime) -> dict[str, Room]:
    slots = _read_slots(groups)
    # Runs that began before the limit was set, or on a node without it, take room too.
    in_slots = {slot.execution_id for slot in slots}
    running = Execution.objects.running().values_list("pk", "job_key")
    taken = Counter(key.partition(".")[0] for pk, key in running if pk not in in_slots)
    taken.update(slot.group for slot in slots if slot.is_taken)

    stored = {(slot.group, slot.number) for slot in slots}
    missing = [
        {"group": group, "number": number, "execution_id": 0}
        for group in groups
        for number in range(min(config.group_limits[group], taken[group] + config.threads))
        if (group, number) not in stored
    ]
    if missing:
        is_mysql = db.connection().vendor == "mysql"
        insert_rows(
            Slot, missing, "ON DUPLICATE KEY UPDATE id = id" if is_mysql else "ON CONFLICT DO NOTHING"
        )
        slots = _read_slots(groups)
    return {
        group: _room(group, [slot for slot in slots if slot.group == group], taken[group], config, now)
        for group in groups
    }


def claim_slots(write: BatchWriter, room: Room, claims: Sequence[Claim], now: datetime) -> Written:
    """Writes the first claims, as far as it gets a slot for each run."""
    wanted = sum(claim.firing is not None for claim in claims)
    if not wanted:
        return write([], claims)
    # A slot that was free is still so unless it names another run, since a checkpoint never comes back.
    seen = {slot.id: slot.execution_id for slot in room.free[: db.BATCH_SIZE]}
    unchanged = Slot.objects.filter(pk__in=seen.keys(), execution_id__in=seen.values())
    with db.transaction():
        locked = unchanged.locked(skip_locked=True)[:wanted].ids()
        fitting = _first_that_fit(claims, len(locked))
        written = write([], fitting) if fitting else Written(set(), {})
        runs = [claim for claim in fitting if claim.firing and claim.trigger["id"] in written.won]
        has_waited = any(claim.executions[-1]["due_at"] <= room.full_until for claim in runs)
        full_since = room.full_since if has_waited else None
        if len(runs) == room.left:
            full_since = full_since or now
        note = {"noted_at": now, "full_since": full_since}
        rows = [
            {"id": slot_id, "execution_id": written.won[claim.trigger["id"]][-1], **note}
            for slot_id, claim in zip(locked, runs, strict=False)
        ]
        update_rows(Slot, rows)
    room.free = [slot for slot in room.free if slot.id not in locked[: len(runs)]]
    room.left -= len(runs)
    return written


def _first_that_fit(claims: Sequence[Claim], slots: int) -> Sequence[Claim]:
    runs = [index for index, claim in enumerate(claims) if claim.firing]
    return claims[: runs[slots]] if len(runs) > slots else claims


def _read_slots(groups: Collection[str]) -> list[_Seen]:
    its_run = Execution.objects.filter(pk=OuterRef("execution_id")).exclude(status__in=_ENDED_FROM_OUTSIDE)
    slots = Slot.objects.filter(group__in=groups).annotate(
        is_taken=Exists(Checkpoint.objects.filter(pk=OuterRef("execution_id"))),
        freed_at=Subquery(its_run.values("finished_at")),
    )
    return sorted(map(_Seen._make, slots.values_list(*_Seen._fields)), key=lambda slot: slot.number)


def _room(group: str, slots: list[_Seen], taken: int, config: Config, now: datetime) -> Room:
    limit, threshold = config.group_limits[group], timedelta(seconds=config.misfire_threshold)
    left = max(limit - taken, 0)
    free = [slot for slot in slots if slot.number < limit and not slot.is_taken]
    noted_at, full_since = max((slot.noted_at or _NEVER, slot.full_since or _NEVER) for slot in slots)
    # It stayed full until the first of these was freed.
    full_until = max(noted_at, min((slot.freed_at or _NEVER for slot in free), default=_NEVER))
    room = Room(free[:left], left, note_again_at=now + threshold / _NOTES_PER_THRESHOLD)
    if full_since != _NEVER and now - full_until <= threshold:
        room.full_since, room.full_until = full_since, full_until
    if not left and (room.full_since is None or now - noted_at >= threshold / _NOTES_PER_THRESHOLD):
        _note_full(group, room.full_since or now, now)
    return room


def _note_full(group: str, since: datetime, now: datetime) -> None:
    with db.transaction():
        locked = Slot.objects.filter(group=group).locked(skip_locked=True)[:1].ids()
        update_rows(Slot, [{"id": slot_id, "noted_at": now, "full_since": since} for slot_id in locked])
