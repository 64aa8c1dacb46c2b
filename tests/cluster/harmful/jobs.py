"""Jobs that would harm their node or its other runs, if they could."""

import ctypes
import multiprocessing
import os
import random
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy.random

from django_quartz import job
from tests.cluster.journal import note

leaked = []
scratch = tempfile.TemporaryDirectory()


@job
def read_socket(context):
    note("start", context)
    reader, _writer = socket.socketpair()
    reader.recv(1)


@job
def hold_gil(context):
    note("start", context, helper=subprocess.Popen(["sleep", "3600"], process_group=0).pid)
    re.match(r"(a+)+b", "a" * 100)


@job
def use_what_was_loaded():
    return os.path.exists(scratch.name), random.random(), numpy.random.random()


@job
def segfault():
    ctypes.string_at(0)


@job
def leak():
    leaked.append(b"x" * 200_000_000)


@job
def ring():
    signal.alarm(1)
    time.sleep(3600)


@job
def use_pool():
    with multiprocessing.get_context("fork").Pool(4) as pool:
        return sum(pool.map(abs, range(100)))


@job
def terminate_child():
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[3600])
    child.start()
    child.terminate()
    child.join()
    return child.exitcode


@job
def fork_and_exit():
    child = os.fork()
    if not child:
        sys.exit(4)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


@job
def leave_a_fork(context):
    child = multiprocessing.get_context("fork").Process(target=time.sleep, args=[3600])
    child.start()
    note("forked", context, child=child.pid)


@job
def start_daemon(pid_file):
    """As os.system() would, it passes on every descriptor that is inheritable."""
    quiet = dict.fromkeys(["stdout", "stderr"], subprocess.DEVNULL)
    daemon = subprocess.Popen(["sleep", "3600"], start_new_session=True, close_fds=False, **quiet)
    Path(pid_file).write_text(str(daemon.pid))
