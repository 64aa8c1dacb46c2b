"""Sentry: one event for each failed run, and a monitor for each standing cron trigger."""

from importlib.util import find_spec

from django.core.exceptions import ImproperlyConfigured

if find_spec("sentry_sdk") is None:
    raise ImproperlyConfigured("The Sentry plugin needs sentry-sdk. Install django_quartz's `sentry` extra.")

from django_quartz.contrib.sentry.plugin import SentryPlugin

__all__ = ["SentryPlugin"]
