"""Plugins that take a safeguard out of a node, to show that the chaos run's checks would notice."""

from contextvars import ContextVar
from unittest.mock import patch

from django_quartz import SchedulerPlugin
from django_quartz.models import Checkpoint
from django_quartz.models.execution import ExecutionQuerySet
from django_quartz.runtime import agendas, checkpoint_writer, dispatcher, stragglers
from django_quartz.store.batch import portable, postgresql
from django_quartz.store.claim import due, slots


class NoFence(SchedulerPlugin):
    """Checkpoints and endings no longer ask whether their run is still running."""

    def start(self):
        unfenced, running = ContextVar("unfenced", default=False), ExecutionQuerySet.running
        save_checkpoint = checkpoint_writer.save_checkpoint

        def without_fence(function):
            def call(*arguments, **keywords):
                token = unfenced.set(True)
                try:
                    return function(*arguments, **keywords)
                finally:
                    unfenced.reset(token)

            return call

        def save_anyway(execution_id, *arguments, **keywords):
            Checkpoint.objects.get_or_create(pk=execution_id)
            save_checkpoint(execution_id, *arguments, **keywords)

        patch.object(
            ExecutionQuerySet, "running", lambda rows: rows if unfenced.get() else running(rows)
        ).start()
        patch.object(checkpoint_writer, "save_checkpoint", without_fence(save_anyway)).start()
        patch.object(stragglers, "end_runs", without_fence(stragglers.end_runs)).start()
        for writer in (portable, postgresql):
            patch.object(writer, "STILL_RUNNING", "TRUE").start()


class NoOverlapGuard(SchedulerPlugin):
    """Claims no longer take their job's overlap lock."""

    def start(self):
        plan_claim = dispatcher.plan_claim

        def plan_without_lock(*arguments):
            claim = plan_claim(*arguments)
            return claim._replace(
                executions=[row | {"overlap_lock": None} for row in claim.executions],
                firing=claim.firing and claim.firing._replace(overlap_lock=None),
            )

        patch.object(dispatcher, "plan_claim", plan_without_lock).start()


class NoFollowUp(SchedulerPlugin):
    """A batch no longer leaves the endings of followed jobs to the transaction that stores what follows."""

    def start(self):
        for writer in (portable, postgresql):
            patch.object(writer, "FOLLOWERS", f"{writer.FOLLOWERS} AND FALSE").start()


class NoSlots(SchedulerPlugin):
    """Nodes count a group's runs and hope, since their claims take no slot."""

    def start(self):
        def claim_by_count(write, room, claims, now):
            written = write([], claims)
            room.free, room.left = room.free[len(written.won) :], room.left - len(written.won)
            return written

        patch.object(agendas, "claim_slots", claim_by_count).start()


class NoGroupLimit(NoSlots):
    """Nor do they count, so a group is always found empty."""

    def start(self):
        super().start()
        read = slots.read_occupancy

        def read_as_empty(groups):
            return {group: occupancy._replace(runs=[]) for group, occupancy in read(groups).items()}

        patch.object(slots, "read_occupancy", read_as_empty).start()


class NoSerialGuard(SchedulerPlugin):
    """A trigger that counts from the end no longer waits for its own run and retry."""

    def start(self):
        patch.object(due, "_NOT_UNDER_WAY", "TRUE").start()
