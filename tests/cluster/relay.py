"""A TCP relay on loopback that can stop passing anything on, while it still acknowledges every packet."""

import socket
import threading
from contextlib import suppress


class Relay:
    """Stands before the server that an entry of Django's DATABASES describes."""

    def __init__(self, database):
        self._server = database["HOST"], int(database["PORT"])
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.database = database | {"HOST": "127.0.0.1", "PORT": self._listener.getsockname()[1]}
        #: Whether connections that are made from now on are silent too.
        self.swallows_new = False
        #: Whether it hangs up on them, as a server does that has too many.
        self.refuses_new = False
        self._sockets, self._silent = [], set()

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        for each in [self._listener, *self._sockets]:
            with each, suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    @property
    def accepted(self):
        return len(self._sockets) // 2

    def silence(self):
        """For good, and not even a hang-up gets through."""
        self._silent.update(self._sockets)

    def drop_silenced(self):
        """As a network does that has come back, and knows nothing of them."""
        for each in list(self._silent):
            with suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)

    def _accept(self):
        with suppress(OSError):
            while True:
                client = self._listener.accept()[0]
                if self.refuses_new:
                    client.close()
                    continue
                try:
                    ends = client, socket.create_connection(self._server)
                except ConnectionError:  # The server is down.
                    client.close()
                    continue
                self._sockets += ends
                if self.swallows_new:
                    self._silent.update(ends)
                for source, sink in (ends, ends[::-1]):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=self._pass_on, args=(source, sink), daemon=True).start()

    def _pass_on(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                if source not in self._silent:
                    sink.sendall(data)
        if source not in self._silent:
            with suppress(OSError):
                sink.shutdown(socket.SHUT_RDWR)
