"""What the long-running scripts share: Django on a throw-away database, outside pytest."""

import os
import signal
import tempfile
from contextlib import closing, contextmanager
from pathlib import Path

import django

#: Only the engine counts. `private_database` gives the address.
ENGINES = {"sqlite": "sqlite://:memory:", "postgresql": "postgres://", "mariadb": "mysql://"}


def set_up_django(database):
    os.environ.update(DATABASE_URL=ENGINES[database], DJANGO_SETTINGS_MODULE="tests.settings", DEBUG="0")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    django.setup()


@contextmanager
def cluster_and_server():
    from tests.cluster.harness import Cluster, private_database  # It needs Django's models.

    with (
        tempfile.TemporaryDirectory(prefix="quartz-cluster-") as folder,
        private_database(Path(folder)) as server,
        closing(Cluster(folder)) as cluster,
    ):
        yield cluster, server
