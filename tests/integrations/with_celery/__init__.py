"""Set up as Celery's guide to Django has it. Only processes that tests start load this."""

from celery import Celery

app = Celery("with_celery")
app.config_from_object("django.conf:settings", namespace="CELERY")
app.autodiscover_tasks()
