"""The fork server imports this, so that every child begins with the project loaded.

If that can't be done safely, the server exits, and the node starts each child from nothing.
"""

import gc
import json
import os
import socket
import sys
import threading
from contextlib import suppress
from typing import NoReturn

from django_quartz.runtime.process import entry, family


def _refuse(why: str) -> NoReturn:
    print(f"django_quartz won't fork runs from a loaded project, since {why}.", file=sys.stderr, flush=True)
    os._exit(1)  # Without waiting for the project's threads.


def _connections() -> dict[int, object]:
    """By descriptor, whom each connected stream leads to."""
    peers: dict[int, object] = {}
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            borrowed = socket.socket(fileno=descriptor)
            try:
                if borrowed.type == socket.SOCK_STREAM:
                    peers[descriptor] = borrowed.getpeername()
            finally:
                borrowed.detach()
    return peers


def _load() -> None:
    family.start_session()  # Ctrl-C is for the node to hear.
    sys.path[:] = json.loads(os.environ[entry.PATH_VARIABLE])
    inherited = _connections()
    try:
        entry.load_project()
    except BaseException as error:
        _refuse(f"loading it failed: {error!r}")
    if threads := [thread.name for thread in threading.enumerate() if thread is not threading.main_thread()]:
        _refuse(f"they would lack the threads that it starts as it loads: {', '.join(threads)}")
    if peers := [str(peer) for descriptor, peer in _connections().items() if descriptor not in inherited]:
        _refuse(f"they would share the connections that it opens as it loads: {', '.join(peers)}")
    gc.freeze()  # Or a child's first collection would copy every page.


_load()
