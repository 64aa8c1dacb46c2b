"""News of alerts is stored with them, and stays until each recipient has had it."""

from collections.abc import Collection, Iterable
from datetime import datetime, timedelta
from hashlib import sha256
from typing import NamedTuple

from django.db.models import Exists, OuterRef, Q

from django_quartz import db
from django_quartz.alerts.recipients import is_hourly, recipients
from django_quartz.log import SECONDS_BETWEEN_LIKE_MAILS, logger
from django_quartz.models import Alert, Delivery, Node

#: After this, one that hangs is tried again beside the first try.
LEASE = timedelta(minutes=5)
_MOST_SECONDS_BETWEEN_TRIES = 300
_GIVE_UP_AFTER = timedelta(days=7)
_AT_ONCE = 20


class Change(NamedTuple):
    alert: Alert
    #: None if it opened.
    resolved_at: datetime | None
    is_reopening: bool = False
    #: What gets one mail an hour, if that isn't the subject.
    topic: str = ""


def post(changes: Iterable[Change], node_id: int, now: datetime) -> None:
    """In the transaction that stores the changes."""
    everyone = list(recipients())
    deliveries = []
    for change in changes:
        audience = [name for name in everyone if change.resolved_at is None or not is_hourly(name)]
        spared = _spare_those_behind(change.alert) if change.is_reopening else ()
        deliveries += [_new(change, name, audience, node_id, now) for name in audience if name not in spared]
    Delivery.objects.bulk_create(deliveries, batch_size=50)


def has_any() -> bool:
    return bool(Delivery.objects.exists())


def take(node_id: int, room: dict[str, int]) -> list[Delivery]:
    """Claims some that are due. `room` has each of this node's recipients, with how many it can take."""
    now, room = db.now(), dict(room)
    has_left = ~Q(node_id__in=Node.objects.members().values("pk")) & ~Q(node_id=node_id)
    is_due = Q(due_at__lte=now) | (has_left & Q(is_done=False))
    is_orphan = ~Q(recipient__in=room) & (has_left | Q(node_id=node_id))
    is_ours = Q(recipient__in=[name for name, free in room.items() if free > 0])
    is_first = ~Exists(Delivery.objects.filter(line=OuterRef("line"), pk__lt=OuterRef("pk")))
    taken: list[Delivery] = []
    while not taken:
        first = Delivery.objects.filter(is_first, is_due, is_ours | is_orphan).order_by("pk")[:_AT_ONCE]
        # In one query, since a claim holds if `tries` is still as it was when the row was due.
        deliveries: list[Delivery] = list(first)
        if not deliveries:
            break
        for delivery in deliveries:
            if delivery.is_done:
                _end_quiet_hour(delivery)
            elif delivery.recipient not in room:
                _hand_on(delivery, room.keys(), node_id, now)
            elif room[delivery.recipient] > 0 and _claim(delivery, node_id, now):
                room[delivery.recipient] -= 1
                taken.append(delivery)
    return taken


def settle(delivery: Delivery, *, has_arrived: bool) -> None:
    row, now = Delivery.objects.filter(pk=delivery.pk, is_done=False), db.now()
    if has_arrived and is_hourly(delivery.recipient):
        quiet_until = now + timedelta(seconds=SECONDS_BETWEEN_LIKE_MAILS)
        row.update(is_done=True, is_under_way=False, due_at=quiet_until)
    elif has_arrived:
        _delete(delivery)
    elif now - delivery.created_at > _GIVE_UP_AFTER:
        _delete(delivery)
        logger.warning("Gave up on telling %s of alert #%s.", delivery.recipient, delivery.alert_id)
    else:
        wait = timedelta(seconds=min(2 ** min(delivery.tries - 1, 32), _MOST_SECONDS_BETWEEN_TRIES))
        row.filter(tries=delivery.tries).update(is_under_way=False, due_at=now + wait)


def next_due(after: datetime) -> datetime | None:
    later = Delivery.objects.filter(due_at__gt=after).order_by("due_at")
    due_at: datetime | None = later.values_list("due_at", flat=True).first()
    return due_at


def _new(change: Change, recipient: str, audience: list[str], node_id: int, now: datetime) -> Delivery:
    alert = change.alert
    topic = (change.topic or alert.subject) if is_hourly(recipient) else f"{alert.kind} {alert.subject}"
    return Delivery(
        alert_id=alert.pk,
        resolved_at=change.resolved_at,
        recipient=recipient,
        audience=audience,
        line=sha256(f"{recipient} {topic}".encode()).hexdigest(),
        created_at=now,
        due_at=now,
        node_id=node_id,
    )


def _spare_those_behind(alert: Alert) -> set[str]:
    """To those who haven't heard that it resolved, it stays open. So flapping builds no backlog."""
    waiting = Delivery.objects.filter(alert=alert.pk, is_done=False).order_by("pk")
    last = {row[0]: row for row in waiting.values_list("recipient", "pk", "resolved_at")}
    spared = {name for name in last if is_hourly(name)}
    for name, pk, resolved_at in last.values():
        if resolved_at and Delivery.objects.filter(pk=pk, is_under_way=False).delete()[0]:
            spared.add(name)
    return spared


def _claim(delivery: Delivery, node_id: int, now: datetime) -> bool:
    """Also gives it its alert, as that was when the news was made."""
    alert = Alert.objects.filter(pk=delivery.alert_id).first()
    if alert is None:
        _delete(delivery)
        return False
    if not is_hourly(delivery.recipient):  # A late mail should say that all is well again.
        alert.resolved_at = delivery.resolved_at
        alert.resolution = alert.resolution if alert.resolved_at else ""
    unchanged = Delivery.objects.filter(pk=delivery.pk, tries=delivery.tries, is_done=False)
    delivery.alert, delivery.tries = alert, delivery.tries + 1
    return bool(
        unchanged.update(tries=delivery.tries, is_under_way=True, node_id=node_id, due_at=now + LEASE)
    )


def _end_quiet_hour(sent: Delivery) -> None:
    """What came and went within the hour isn't told. What is still open is next."""

    def end() -> None:
        in_line = Delivery.objects.filter(line=sent.line, tries=0, alert__resolved_at__lt=sent.due_at).ids()
        Delivery.objects.filter(pk__in=[sent.pk, *in_line]).delete()

    db.transact(end)


def _hand_on(orphan: Delivery, present: Collection[str], node_id: int, now: datetime) -> None:
    """Its receiver went with its node. Those that have come since may stand in its place, renamed."""
    heirs = [name for name in present if name not in orphan.audience and not is_hourly(name)]

    def hand_on() -> None:
        alert = Alert.objects.filter(pk=orphan.alert_id).locked().first()
        if not (Delivery.objects.filter(pk=orphan.pk).delete()[0] and alert):
            return
        # So that another orphan of the same news doesn't reach them again.
        audience = [*orphan.audience, *heirs]
        alert.deliveries.filter(resolved_at=orphan.resolved_at).update(audience=audience)
        change = Change(alert, orphan.resolved_at)
        Delivery.objects.bulk_create(_new(change, name, audience, node_id, now) for name in heirs)

    db.transact(hand_on)


def _delete(delivery: Delivery) -> None:
    db.transact(Delivery.objects.filter(pk=delivery.pk).delete)
