from tests.servers.base import HOST, Server
from tests.servers.postgresql import answers_psycopg

_CONFIGURATION = """
[databases]
{NAME} = host={HOST} port={PORT} user={USER} {password}

[pgbouncer]
listen_addr = {address}
listen_port = {port}
unix_socket_dir =
auth_type = any
pool_mode = transaction
"""


class PgBouncer(Server):
    """In transaction mode, before the database that an entry of Django's DATABASES describes."""

    package = "pgbouncer"

    def __init__(self, database, **options):
        super().__init__(**options)
        self._behind = database

    @property
    def database(self):
        return self._behind | {"HOST": HOST, "PORT": self.port, "DISABLE_SERVER_SIDE_CURSORS": True}

    def prepare(self):
        password = f"password={self._behind['PASSWORD']}" if self._behind["PASSWORD"] else ""
        text = _CONFIGURATION.format(**self._behind, password=password, address=HOST, port=self.port)
        text += "".join(f"{name} = {value}\n" for name, value in self.options.items())
        (self.folder / "pgbouncer.ini").write_text(text)
        (self.folder / "pgbouncer.ini").chmod(0o644)

    def command(self):
        return ["pgbouncer", "pgbouncer.ini"]

    def answers(self):
        return answers_psycopg(f"postgres://{self._behind['USER']}@{HOST}:{self.port}/{self._behind['NAME']}")
