"""The fork server imports this, so that every child begins with the project loaded.

It tries that in a fork first. If it isn't safe, the server stays empty, and each child loads the project.
"""

import gc
import json
import os
import signal
import socket
import sys
import threading
from collections.abc import Container
from contextlib import suppress

from django_quartz.runtime.process import entry, family


def _preload() -> None:
    family.start_session()  # Ctrl-C is for the node to hear.
    sys.path[:] = json.loads(os.environ[entry.PATH_VARIABLE])
    trial = os.fork()
    if trial == 0:
        try:
            signal.alarm(entry.MOST_SECONDS_LOADING)
            _load_or_exit()
            os._exit(0)
        finally:
            os._exit(1)
    _, status = os.waitpid(trial, 0)
    if status == 0:
        _load_or_exit()
        gc.freeze()  # Or a child's first collection would copy every page.


def _load_or_exit() -> None:
    why = _load()
    if why:
        print(
            f"django_quartz will load the project anew for each run's process, since {why}.", file=sys.stderr
        )
        sys.stderr.flush()
        os._exit(1)  # Without waiting for the project's threads.


def _load() -> str:
    """Returns why runs mustn't be forked from it, if there is a reason."""
    inherited = _connections(besides=())
    try:
        entry.load_project()
    except BaseException as error:
        return f"loading it failed: {error!r}"
    threads = [thread.name for thread in threading.enumerate() if thread is not threading.main_thread()]
    if threads:
        return f"forks would lack the threads that it starts as it loads: {', '.join(threads)}"
    peers = _connections(besides=inherited).values()
    if peers:
        return f"forks would share the connections that it opens as it loads: {', '.join(peers)}"
    return ""


def _connections(besides: Container[int]) -> dict[int, str]:
    """By descriptor, whom each connected stream leads to."""
    peers, default_timeout = {}, socket.getdefaulttimeout()
    socket.setdefaulttimeout(None)  # Or to look at a socket would make it non-blocking, for the node too.
    for descriptor in map(int, os.listdir("/dev/fd")):
        with suppress(OSError):
            borrowed = socket.socket(fileno=descriptor)
            try:
                if descriptor not in besides and borrowed.type == socket.SOCK_STREAM:
                    peers[descriptor] = str(borrowed.getpeername())
            finally:
                borrowed.detach()
    socket.setdefaulttimeout(default_timeout)
    return peers


_preload()
