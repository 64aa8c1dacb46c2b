"""GROUP_LIMITS: which of a group's slots are free, and claims that take them."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q, Subquery

from django_quartz import db
from django_quartz.conf import Config
from django_quartz.db.rows import insert_rows, update_rows
from django_quartz.jobs.outcome import Status
from django_quartz.jobs.targets.registry import registry
from django_quartz.models import Checkpoint, Execution, JobDetail, Node, Slot, Trigger
from django_quartz.models.trigger_queryset import job_is_running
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


class Occupancy(NamedTuple):
    #: By number.
    slots: list[_Seen]
    #: The ids of the runs that take the group's room, from the oldest.
    runs: list[int]

    @property
    def note(self) -> tuple[datetime, datetime | None]:
        """The latest: when it was made, and since when the group had then been full."""
        notes = [(slot.noted_at or _NEVER, slot.full_since) for slot in self.slots]
        return max(notes, key=lambda note: (note[0], note[1] or _NEVER), default=(_NEVER, None))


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
    look_again_at: datetime = _NEVER

    def waited_since(self, due: Due) -> datetime | None:
        """Since when the group has been full, if that has held this fire back."""
        return self.full_since if due.due_at <= self.full_until else None


def read_occupancy(groups: Collection[str]) -> dict[str, Occupancy]:
    its_run = Execution.objects.filter(pk=OuterRef("execution_id")).exclude(status__in=_ENDED_FROM_OUTSIDE)
    rows = Slot.objects.filter(group__in=groups).annotate(
        is_taken=Exists(Checkpoint.objects.filter(pk=OuterRef("execution_id"))),
        freed_at=Subquery(its_run.values("finished_at")),
    )
    every = sorted(map(_Seen._make, rows.values_list(*_Seen._fields)), key=lambda slot: slot.number)
    # Runs that began before the limit was set, or on a node without it, have no slot but take room too.
    running = list(Execution.objects.running().values_list("pk", "job_key"))
    found = {}
    for group in groups:
        slots = [slot for slot in every if slot.group == group]
        runs = {pk for pk, key in running if key.partition(".")[0] == group}
        runs |= {slot.execution_id for slot in slots if slot.is_taken}
        found[group] = Occupancy(slots, sorted(runs))
    return found


def find_room(groups: Collection[str], config: Config, now: datetime) -> dict[str, Room]:
    """Also makes the slots that this node may need next, and notes which groups are full."""
    found = read_occupancy(groups)
    missing = []
    for group, (slots, runs) in found.items():
        wanted = range(min(config.group_limits[group], len(runs) + config.threads))
        numbers = sorted(set(wanted) - {slot.number for slot in slots})
        missing += [{"group": group, "number": number, "execution_id": 0} for number in numbers]
    if missing:
        is_mysql = db.connection().vendor == "mysql"
        insert_rows(
            Slot, missing, "ON DUPLICATE KEY UPDATE id = id" if is_mysql else "ON CONFLICT DO NOTHING"
        )
        found = read_occupancy(groups)
    return {group: _room(group, occupancy, config, now) for group, occupancy in found.items()}


def older_fire_of_others(due: Due, now: datetime) -> int | None:
    """The id of a trigger ahead of this one in its group, whose code only other nodes have."""
    nodes = Node.objects.members().filter(in_standby=False, dispatcher_stalled=False)
    columns = "targets", "groups", "excluded_groups", "dead", "last_heartbeat", "timeout"
    able = [node for node in nodes.only(*columns) if node.is_alive(now) and node.serves(due.job_group)]
    targets = {target for node in able for target in node.targets} - set(registry.paths())
    if not targets:
        return None
    ahead = Q(due_at__lt=due.due_at) | Q(due_at=due.due_at, priority__gt=due.priority)
    its_job = JobDetail.objects.filter(pk=OuterRef("job"), target__in=targets)
    triggers = Trigger.objects.filter(ahead, Exists(its_job), ~job_is_running(), job_group=due.job_group)
    return triggers.order_by("due_at", "-priority", "pk").values_list("pk", flat=True).first()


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


def _room(group: str, occupancy: Occupancy, config: Config, now: datetime) -> Room:
    limit, threshold = config.group_limits[group], timedelta(seconds=config.misfire_threshold)
    left = max(limit - len(occupancy.runs), 0)
    free = [slot for slot in occupancy.slots if slot.number < limit and not slot.is_taken]
    noted_at, full_since = occupancy.note
    # It stayed full until the first of these was freed.
    full_until = max(noted_at, min((slot.freed_at or _NEVER for slot in free), default=_NEVER))
    between_notes = threshold / _NOTES_PER_THRESHOLD
    room = Room(free[:left], left, look_again_at=now + between_notes)
    if full_since and now - full_until <= threshold:
        room.full_since, room.full_until = full_since, full_until
    if not left and (room.full_since is None or now - noted_at >= between_notes):
        _note_full(group, room.full_since or now, now)
    return room


def _note_full(group: str, since: datetime, now: datetime) -> None:
    with db.transaction():
        locked = Slot.objects.filter(group=group).locked(skip_locked=True)[:1].ids()
        update_rows(Slot, [{"id": slot_id, "noted_at": now, "full_since": since} for slot_id in locked])
