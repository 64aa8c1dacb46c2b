from django.apps import AppConfig


class PortableWriter(AppConfig):
    """Installed, it makes every database use the batch writer that MySQL and SQLite use."""

    name = "tests.servers"

    def ready(self):
        from django_quartz.store.batch import FAST_WRITERS

        FAST_WRITERS.clear()
