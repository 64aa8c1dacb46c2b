"""Starts the runs' processes: forked by a server that has the project loaded, or else from nothing.

The node itself is never forked, since its other threads may be holding locks.
"""

import json
import multiprocessing
import os
import sys
from contextlib import suppress
from functools import cache
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Any

from django.conf import settings
from django.db import connections

from django_quartz.db import private
from django_quartz.errors import SchedulerError
from django_quartz.runtime.process import entry, internals
from django_quartz.runtime.process.line import Line

GUARD_ADVICE = 'Put its code under `if __name__ == "__main__":`.'
# On macOS, the system's own libraries don't survive a fork.
_can_fork = "forkserver" in multiprocessing.get_all_start_methods() and sys.platform != "darwin"


def warm_up() -> None:
    """Has the project loaded now, while its files are those that the node has read."""
    if _can_fork and not _why_impossible():
        with suppress(OSError):
            _prepare_fork_server()
            internals.start_fork_server()


def start(line: Line, execution_id: int, patience: float) -> BaseProcess:
    if why := _why_impossible():
        raise SchedulerError(f"This node can't give a run a process. {why}")
    arguments = {"target": entry.main, "args": (line, patience), "name": f"{entry.NAME_PREFIX}{execution_id}"}
    if _can_fork:
        _prepare_fork_server()
        with suppress(ConnectionError, EOFError, FileNotFoundError):  # It is started again for the next run.
            return _start("forkserver", arguments)
    return _start("spawn", arguments)


def _start(method: str, arguments: dict[str, Any]) -> BaseProcess:
    process: BaseProcess = multiprocessing.get_context(method).Process(**arguments)  # type: ignore[attr-defined]
    process.start()
    internals.hide_child(process)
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
        if connection.vendor == "sqlite" and private.is_in_memory(connection):
            return f"The database {alias!r} is in this process's memory. Keep it in a file."
    script = _main_script()
    if script and not os.path.exists(script):
        return f"Each imports {script}, which isn't there."
    if script and not _has_guard(script):
        return f"Each would run {script} again. {GUARD_ADVICE}"
    try:
        os.getcwd()
    except FileNotFoundError:
        return "Its working directory has been removed. Restart the node."
    return ""


def _main_script() -> str:
    """multiprocessing imports it in each child, unless it is a package's __main__.py."""
    path: str = getattr(sys.modules["__main__"], "__file__", "")
    return "" if os.path.basename(path) == "__main__.py" else path


@cache
def _has_guard(script: str) -> bool:
    return b"__main__" in Path(script).read_bytes()
