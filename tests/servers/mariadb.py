from tests.servers.base import HOST, Server


class MariaDB(Server):
    """With the default, durable settings, except for those given as keywords. `url` is an empty database."""

    package = "mariadb-server"

    @property
    def url(self):
        return f"mysql://root@{HOST}:{self.port}/quartz"

    def prepare(self):
        self.run("mariadb-install-db", *self._storage(), "--auth-root-authentication-method=normal")
        (self.folder / "start.sql").write_text("CREATE DATABASE IF NOT EXISTS quartz;\n")
        (self.folder / "start.sql").chmod(0o644)

    def command(self):
        options = {
            "bind_address": HOST,
            "port": self.port,
            "socket": self.folder / "socket",
            "init_file": self.folder / "start.sql",
            "character_set_server": "utf8mb4",
            **self.options,
        }
        return ["mariadbd", *self._storage(), *(f"--{name}={value}" for name, value in options.items())]

    def answers(self):
        import MySQLdb  # `make test` installs no driver.

        try:
            MySQLdb.connect(host=HOST, port=self.port, user="root", database="quartz").close()
        except MySQLdb.OperationalError:
            return False
        return True

    def _storage(self):
        return ["--no-defaults", f"--datadir={self.folder / 'data'}"]
