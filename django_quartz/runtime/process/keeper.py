"""Stands between the node and a run's process, and runs none of the job's code.

So it can act whatever that code does, even if it holds the GIL: it reports how the process ended, and kills
it if the node dies or freezes.
"""

import os
import sys
import threading
from contextlib import suppress
from multiprocessing.connection import Connection

from django.apps import apps

from django_quartz.runtime.process import family
from django_quartz.runtime.process.line import TICK_SECONDS, Line, receive, send


def take_charge(line: Line, patience: float) -> None:
    """Returns in the run's process. If that can't be a fork, it is this one, and a thread has to do."""
    family.start_session()  # Ctrl-C is for the node to hear.
    if not _may_fork():
        _start_watching(line.keeper, os.getpid(), patience)
        return
    try:
        run = os.fork()
    except OSError as error:
        send(line.keeper, "complaint", f"Its process couldn't be started: {error}")
        os._exit(1)
    if run == 0:
        family.start_session()
        line.keeper.close()
        return
    try:
        for end in (line.talk, line.reports, line.stacks):
            end.close()
        _start_watching(line.keeper, run, patience)
        _, status = os.waitpid(run, 0)
        family.kill(run)
        send(line.keeper, "exited", os.waitstatus_to_exitcode(status))
    finally:
        os._exit(0)


def _may_fork() -> bool:
    """The main script has been imported, and may have loaded the project."""
    if not hasattr(os, "fork") or threading.active_count() > 1:
        return False
    return not (sys.platform == "darwin" and apps.ready)


def _start_watching(node: Connection, run: int, patience: float) -> None:
    with suppress(OSError):
        send(node, "started", run)
    threading.Thread(target=_watch, args=(node, run, patience), name="quartz-keeper", daemon=True).start()


def _watch(node: Connection, run: int, patience: float) -> None:
    with suppress(OSError, EOFError):
        silent_ticks = 0  # Not seconds, in case the whole machine was suspended.
        while silent_ticks * TICK_SECONDS < patience:
            if node.poll(TICK_SECONDS):
                receive(node)
                silent_ticks = 0
                continue
            silent_ticks += 1
            if silent_ticks == 1:
                send(node, "are you there")
        send(node, "complaint", f"Its process was killed, as its node was silent for {patience:g} s.")
    family.kill(run)
