"""Ends a run's process together with all that it has started."""

import os
import signal
import subprocess
import sys
from contextlib import suppress


def start_session() -> None:
    """Makes this process the head of a family."""
    if sys.platform != "win32":
        os.setsid()


def kill(head: int) -> None:
    if sys.platform == "win32":
        subprocess.run(["taskkill", "/F", "/T", "/PID", str(head)], capture_output=True)
        return
    for group in [*_groups_in_session(head) - {head}, head]:
        with suppress(OSError):
            os.killpg(group, signal.SIGKILL)
    with suppress(OSError):  # It may not have started its session yet.
        os.kill(head, signal.SIGKILL)


def _groups_in_session(head: int) -> set[int]:
    """Shells and `timeout` put what they start in groups of their own."""
    groups = set()
    with suppress(OSError):  # Not every system lists its processes there.
        for process in map(int, filter(str.isdigit, os.listdir("/proc"))):
            with suppress(OSError):
                if os.getsid(process) == head:
                    groups.add(os.getpgid(process))
    return groups
