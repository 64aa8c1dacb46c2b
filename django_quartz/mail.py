"""Django's mail handler fails silently, and waits for ever. These send through a twin that does neither."""

import atexit
import logging
import threading
from contextlib import suppress
from copy import copy
from typing import Any

from django.conf import settings
from django.core import mail
from django.db import connections
from django.utils.log import AdminEmailHandler

#: Unless the project has given its mail backend one.
_TIMEOUT = 30
_SECONDS_TO_WAIT = 2


def send_or_raise(handler: AdminEmailHandler, record: logging.LogRecord) -> None:
    """For an alert, whose mail must be known to have gone."""
    if record.levelno >= handler.level:
        twin = _twin(handler)
        twin.reporter_class, twin.include_html = _NoReport, False
        twin.handle(record)


def send_aside(handler: AdminEmailHandler, record: logging.LogRecord) -> None:
    """For an error, which may be logged on a fire's way. A slow server is left to a thread of its own."""

    def send() -> None:
        with suppress(Exception):  # As Django does. The other handlers have the record.
            _twin(handler).emit(record)
        connections.close_all()  # Its report shows local variables, and so evaluates querysets.
        atexit.unregister(thread.join)

    thread = threading.Thread(target=send, name="quartz-mail", daemon=True)
    with suppress(RuntimeError):  # The process is out of threads.
        thread.start()
        thread.join(_SECONDS_TO_WAIT)
    if thread.is_alive():
        atexit.register(thread.join, _SECONDS_TO_WAIT)  # A run's process is about to end.


def _twin(handler: AdminEmailHandler) -> Any:
    """It has the handler's filters, format and backend."""
    kind = type(handler)
    twin: Any = copy(handler)
    # A subclass's own send_mail() comes first, and reaches ours if it calls Django's.
    twin.__class__ = _Strict if kind is AdminEmailHandler else type(kind.__name__, (kind, _Strict), {})
    twin.createLock()  # A server that hangs mustn't hold up the handler's other records.
    return twin


class _Strict(AdminEmailHandler):
    def send_mail(self, subject: Any, message: Any, *args: Any, **kwargs: Any) -> None:
        """As mail_admins(), which from Django 6.1 on is to be given no backend, and so no timeout."""
        admins = [each[1] if isinstance(each, list | tuple) else each for each in settings.ADMINS]
        if not admins:
            return
        subject = f"{settings.EMAIL_SUBJECT_PREFIX}{subject}"
        email = mail.EmailMultiAlternatives(subject, message, settings.SERVER_EMAIL, admins)
        if html := kwargs.get("html_message"):
            email.attach_alternative(html, "text/html")
        backend = _backend_of(self)
        backend.fail_silently = False
        if getattr(backend, "timeout", 0) is None:
            backend.timeout = _TIMEOUT
        backend.send_messages([email])


def _backend_of(handler: Any) -> Any:
    mailers = getattr(mail, "mailers", None)  # From Django 6.1 on.
    if mailers is None:
        return handler.connection()
    if handler.email_backend:
        return mail.get_connection(handler.email_backend)
    return mailers[handler.using or "default"]


class _NoReport:
    """Django's report would have no exception to show, only the settings, with any job data in them."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def get_traceback_text(self) -> str:
        return ""
