"""Plugins that take a safeguard out of a node, to show that the chaos run's checks would notice."""

from contextvars import ContextVar
from unittest.mock import patch

from django_quartz import SchedulerPlugin
from django_quartz.models.execution import ExecutionQuerySet
from django_quartz.runtime import dispatcher
from django_quartz.store import finish
from django_quartz.store.job_data import RunData


class NoFence(SchedulerPlugin):
    """Checkpoints and finishes no longer ask whether their run is still running."""

    def start(self):
        unfenced, running = ContextVar("unfenced", default=False), ExecutionQuerySet.running

        def without_fence(function):
            def call(*arguments):
                token = unfenced.set(True)
                try:
                    return function(*arguments)
                finally:
                    unfenced.reset(token)

            return call

        patch.object(
            ExecutionQuerySet, "running", lambda rows: rows if unfenced.get() else running(rows)
        ).start()
        patch.object(RunData, "checkpoint", without_fence(RunData.checkpoint)).start()
        patch.object(finish, "_store", without_fence(finish._store)).start()


class NoOverlapGuard(SchedulerPlugin):
    """Claims no longer take their job's overlap lock."""

    def start(self):
        plan_claim = dispatcher.plan_claim

        def plan_without_lock(*arguments):
            claim = plan_claim(*arguments)
            rows = [row._replace(overlap_lock=None) for row in claim.executions]
            return claim._replace(
                executions=rows, firing=claim.firing and claim.firing._replace(execution=rows[-1])
            )

        patch.object(dispatcher, "plan_claim", plan_without_lock).start()
