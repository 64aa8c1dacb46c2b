"""Django's mail handler fails silently, and an alert's mail must be known to have gone."""

import logging
from copy import copy
from typing import Any

from django.conf import settings
from django.core import mail
from django.utils.log import AdminEmailHandler
from django.utils.safestring import SafeString
from django.views.debug import ExceptionReporter

#: Unless the project has set EMAIL_TIMEOUT.
_TIMEOUT = 30


def send_or_raise(handler: AdminEmailHandler, record: logging.LogRecord) -> None:
    """Through a twin of the handler, so that its level, filters, format and backend apply."""
    if record.levelno < handler.level:
        return
    kind = type(handler)
    twin: Any = copy(handler)
    # A subclass's own send_mail() comes first, and reaches ours if it calls Django's.
    twin.__class__ = _Strict if kind is AdminEmailHandler else type(kind.__name__, (kind, _Strict), {})
    twin.reporter_class, twin.include_html = _NoReport, False
    twin.createLock()  # A server that hangs mustn't hold up the handler's other records.
    twin.handle(record)


class _Strict(AdminEmailHandler):
    def send_mail(self, subject: Any, message: Any, *args: Any, **kwargs: Any) -> None:
        if getattr(settings, "MAILERS", None):  # With those, Django 6.1 and later let errors through.
            super().send_mail(subject, message, *args, **kwargs)
            return
        connection = (
            self.connection() if hasattr(self, "connection") else mail.get_connection(self.email_backend)
        )
        connection.fail_silently = False
        if getattr(connection, "timeout", 0) is None:
            connection.timeout = _TIMEOUT
        mail.mail_admins(subject, message, connection=connection)


class _NoReport(ExceptionReporter):
    """Django's report would have no exception to show, only the settings, with any job data in them."""

    def get_traceback_text(self) -> SafeString:
        return SafeString("")
