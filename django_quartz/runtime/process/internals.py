"""The undocumented parts of multiprocessing and atexit that runs in processes need.

multiprocessing documents no way to start its fork server early or to hide a child, and runs no exit handlers.
"""

import atexit
import multiprocessing.process
from multiprocessing.process import BaseProcess


def start_fork_server() -> None:
    from multiprocessing import forkserver

    forkserver.ensure_running()


def hide_child(process: BaseProcess) -> None:
    """Or a job's active_children() would list it, and each Process.start() would look at it."""
    vars(multiprocessing.process)["_children"].discard(process)


def helpers_descriptors() -> list[int]:
    """In a child: those that keep the fork server and the resource tracker from exiting."""
    from multiprocessing import forkserver, resource_tracker

    server = vars(forkserver)["_forkserver"]
    found = server._forkserver_alive_fd, vars(resource_tracker)["_resource_tracker"]._fd
    return [descriptor for descriptor in found if descriptor is not None]


def forget_exit_handlers() -> None:
    atexit._clear()


def run_exit_handlers() -> None:
    atexit._run_exitfuncs()
