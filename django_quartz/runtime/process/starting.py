"""Starts the runs' processes: forked by a server that has the project loaded, or else from nothing.

The node itself is never forked, since its other threads may be holding locks.
"""

import inspect
import json
import multiprocessing
import os
import sys
import threading
from contextlib import suppress
from functools import cache
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess

from django.conf import settings
from django.db import connections

from django_quartz.db import private
from django_quartz.errors import SchedulerError
from django_quartz.log import logger
from django_quartz.runtime.process import entry
from django_quartz.runtime.process.line import Line

#: multiprocessing looks at every child whenever it starts one, and only the first look gets the status.
_lock = threading.Lock()
# On macOS, the system's own libraries don't survive a fork.
_can_fork = "forkserver" in multiprocessing.get_all_start_methods() and sys.platform != "darwin"


def warm_up() -> None:
    """Has the project loaded now, while its files are those that the node has read."""
    if _can_fork and not _why_impossible():
        with _lock, suppress(OSError):
            _prepare_fork_server()
            private.start_fork_server()


def start(line: Line, name: str) -> BaseProcess:
    global _can_fork
    if why := _why_impossible():
        raise SchedulerError(f"This node can't give a run a process. {why}")
    with _lock:
        if _can_fork:
            _prepare_fork_server()
            try:
                return _start("forkserver", line, name)
            except (ConnectionError, EOFError, FileNotFoundError):
                _can_fork = False
                logger.warning("The fork server has gone, so each run's process will load the project anew.")
        return _start("spawn", line, name)


def exit_status(process: BaseProcess) -> int:
    """Waits for its end."""
    wait([process.sentinel])
    with _lock:
        process.join()
        status = process.exitcode or 0
        process.close()
    return status


def _start(method: str, line: Line, name: str) -> BaseProcess:
    # A daemon, like the node's threads: an exit doesn't wait for it.
    process: BaseProcess = multiprocessing.get_context(method).Process(  # type: ignore[attr-defined]
        target=entry.main, args=(line,), name=name, daemon=True
    )
    process.start()
    return process


@cache
def _prepare_fork_server() -> None:
    os.environ[entry.PATH_VARIABLE] = json.dumps([os.path.abspath(folder) for folder in sys.path])
    multiprocessing.set_forkserver_preload([f"{__package__}.preload"])


def _why_impossible() -> str:
    if not os.environ.get("DJANGO_SETTINGS_MODULE"):
        return "A new process can't know what settings.configure() was given. Use a settings module."
    for alias in settings.DATABASES:
        connection = connections[alias]
        if connection.vendor == "sqlite" and connection.is_in_memory_db():  # type: ignore[attr-defined]
            return f"The database {alias!r} is in this process's memory. Keep it in a file."
    if script := _unguarded_script():
        return f'Each would run {script} again. Put its code under `if __name__ == "__main__":`.'
    return ""


@cache
def _unguarded_script() -> str | None:
    """multiprocessing imports the main script in each child, unless that is a package's __main__.py."""
    main = sys.modules["__main__"]
    path: str = getattr(main, "__file__", "")
    with suppress(OSError, TypeError):
        if path and os.path.basename(path) != "__main__.py" and "__main__" not in inspect.getsource(main):
            return path
    return None
