"""Who is told of alerts: the log, and each mail handler and each receiver of the signal on its own."""

import logging
from collections.abc import Callable
from functools import partial
from typing import Any

from django.urls import reverse
from django.utils.log import AdminEmailHandler

from django_quartz.db import private
from django_quartz.health import stamp
from django_quartz.log import alert_logger, logger, mail_handlers
from django_quartz.mail import send_or_raise
from django_quartz.models import Alert, Delivery
from django_quartz.signals import alert_changed
from django_quartz.terminal import printable

_MAX_HEADLINE = 300
_COMMANDS = {
    Alert.Kind.FAILING: "quartz history",
    Alert.Kind.STUCK: "quartz history --status running",
    Alert.Kind.NODE_LOST: "quartz history --status lost",
}


def recipients() -> dict[str, Callable[[Alert], object]]:
    """By a name that is the same on every node."""
    calls: list[tuple[str, Callable[[Alert], object]]] = [("log", _log)]
    calls += [("mail", partial(_mail, handler)) for handler in mail_handlers(alert_logger.name)]
    for receiver, call in private.receivers_of(alert_changed, Alert):
        named = receiver if hasattr(receiver, "__qualname__") else type(receiver)
        calls.append((f"{named.__module__}.{named.__qualname__}"[-200:], partial(_signal, call)))
    found = {}
    for name, call in calls:
        while name in found:
            name += "+"
        found[name] = call
    return found


def is_hourly(recipient: str) -> bool:
    """Whether it hears only of openings, and of one an hour for a subject."""
    return recipient.rstrip("+") in ("log", "mail")


def deliver(delivery: Delivery) -> bool:
    """Calls the project's code, which may hang. Returns whether the news has arrived."""
    try:
        recipients()[delivery.recipient](delivery.alert)
    except BaseException as error:
        # Not an error, which would be mailed.
        message = "Couldn't tell %s of alert #%s, and will try again: %s"
        trace = error if delivery.tries == 1 else None
        logger.warning(message, delivery.recipient, delivery.alert_id, type(error).__name__, exc_info=trace)
        return False
    return True


def _signal(receiver: Callable[..., Any], alert: Alert) -> None:
    receiver(signal=alert_changed, sender=Alert, alert=alert)


def _log(alert: Alert) -> None:
    if alert_logger.isEnabledFor(logging.ERROR):
        alert_logger.handle(_record(alert))


def _mail(handler: AdminEmailHandler, alert: Alert) -> None:
    record = _record(alert)
    if alert_logger.isEnabledFor(logging.ERROR) and alert_logger.filter(record):
        record.is_for_mail = None  # Our own filter has just barred it from mail handlers.
        send_or_raise(handler, record)


def _record(alert: Alert) -> logging.LogRecord:
    """A mail's subject is the whole message, so the rest goes where formatters put a stack."""
    headline = printable(f"Alert ({alert.kind}): {alert.message}")
    lines = [printable(alert.message)] if len(headline) > _MAX_HEADLINE else []
    if alert.resolved_at and alert.resolution:
        lines.append(f"It was resolved at {stamp(alert.resolved_at)}. {alert.resolution}")
    lines.append(f"See {_where_to_look(alert)}.")
    if alert.detail:
        lines += ["", alert.detail]
    return alert_logger.makeRecord(
        alert_logger.name,
        logging.ERROR,
        __file__,
        0,
        headline[:_MAX_HEADLINE],
        (),
        None,
        extra={"alert": alert},
        sinfo="\n".join(lines),
    )


def _where_to_look(alert: Alert) -> str:
    command = f"`manage.py {_COMMANDS.get(Alert.Kind(alert.kind), 'quartz list')}`"
    try:
        if alert.execution_id:
            page = reverse("admin:django_quartz_execution_change", args=[alert.execution_id])
        elif alert.job_id:
            page = reverse("admin:django_quartz_jobdetail_change", args=[alert.job_id])
        else:
            page = reverse("admin:django_quartz_overview_changelist")
    except Exception:  # A node's settings may have no admin, or no URLs at all.
        return command
    return f"{page} on your site, or {command}"
