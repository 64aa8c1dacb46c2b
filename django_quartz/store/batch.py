from django_quartz.models import database
from django_quartz.store import portable, postgresql
from django_quartz.store.rows import BatchWriter

#: By database vendor, writers that beat the portable one.
FAST_WRITERS: dict[str, BatchWriter] = {"postgresql": postgresql.write_batch}


def batch_writer() -> BatchWriter:
    return FAST_WRITERS.get(database.connection().vendor, portable.write_batch)
