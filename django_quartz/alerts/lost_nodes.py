from contextlib import suppress

from django.db import IntegrityError

from django_quartz import db
from django_quartz.alerts.outbox import Change, post
from django_quartz.health import stamp
from django_quartz.models import Alert, Node


def record_lost(node_id: int, own_id: int) -> None:
    """Call it before the dead node's row is removed. Any number of nodes may, and one alert comes of it."""
    node = Node.objects.filter(pk=node_id).defer("targets", "declarations").first()
    if node is None or Alert.objects.filter(event=_event(node)).exists():
        return
    how = "its process ended without shutting down" if node.has_ended else "it went silent"
    message = (
        f"The node {node.name} was taken for dead: {how}. It was process {node.pid} on {node.host}, "
        f"and was last heard from at {stamp(node.last_heartbeat)}."
    )
    now = db.now()

    def record() -> None:
        alert = Alert.objects.create(
            kind=Alert.Kind.NODE_LOST,
            subject=node.name,
            message=message,
            opened_at=now,
            resolved_at=now,
            event=_event(node),
        )
        # A default name ends with the process id, so a node that keeps crashing has a new one each time.
        topic = node.name.removesuffix(f"-{node.pid}")
        post([Change(alert, None, topic=topic), Change(alert, now)], own_id, now)

    with suppress(IntegrityError):
        db.transact(record)


def _event(node: Node) -> str:
    return f"{node.token}-{node.pk}"
