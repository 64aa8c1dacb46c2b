"""Django's mail handler fails silently, and an alert's mail must be known to have gone."""

import logging
from copy import copy
from typing import Any

from django.conf import settings
from django.core import mail
from django.utils.log import AdminEmailHandler
from django.utils.safestring import SafeString
from django.views.debug import ExceptionReporter

#: Unless the project has given its mail backend one.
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
        """As mail_admins(), which from Django 6.1 on is to be given no backend, and so no timeout."""
        admins = [each[1] if isinstance(each, list | tuple) else each for each in settings.ADMINS]
        if not admins:
            return
        backend = _backend_of(self)
        backend.fail_silently = False
        if getattr(backend, "timeout", 0) is None:
            backend.timeout = _TIMEOUT
        subject = f"{settings.EMAIL_SUBJECT_PREFIX}{subject}"
        backend.send_messages([mail.EmailMultiAlternatives(subject, message, settings.SERVER_EMAIL, admins)])


def _backend_of(handler: Any) -> Any:
    mailers = getattr(mail, "mailers", None)  # From Django 6.1 on.
    if mailers is None:
        return handler.connection()
    if handler.email_backend:
        return mail.get_connection(handler.email_backend)
    return mailers[handler.using or "default"]


class _NoReport(ExceptionReporter):
    """Django's report would have no exception to show, only the settings, with any job data in them."""

    def get_traceback_text(self) -> SafeString:
        return SafeString("")
