"""Ends a run's process together with all that it has started."""

import os
import signal
import subprocess
import sys
from contextlib import suppress
from multiprocessing.connection import Connection

if sys.platform == "linux":
    import fcntl


def found(life: Connection) -> None:
    """Makes this process the head of a family, which dies when the other end of `life` is closed.

    A session of its own also keeps Ctrl-C from it, which is for the node to hear.
    """
    if sys.platform != "win32":
        os.setsid()
    if sys.platform == "linux":
        # The kernel sends it, so it also ends code that holds the GIL. Elsewhere our thread must notice.
        fcntl.fcntl(life, fcntl.F_SETOWN, -os.getpid())
        fcntl.fcntl(life, fcntl.F_SETSIG, signal.SIGKILL)
        fcntl.fcntl(life, fcntl.F_SETFL, os.O_ASYNC)


def kill(head: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(head)], capture_output=True)
        return
    for group in [*_groups_in_session(head) - {head}, head]:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)


def _groups_in_session(head: int) -> set[int]:
    """Shells and `timeout` put what they start in groups of their own."""
    groups = set()
    with suppress(OSError):  # Not every system lists its processes there.
        for process in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(OSError):
                if os.getsid(process) == head:
                    groups.add(os.getpgid(process))
    return groups
