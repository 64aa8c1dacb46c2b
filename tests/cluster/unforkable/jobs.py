"""An app that starts a thread or connects somewhere as it loads, as some tracing and cache clients do."""

import multiprocessing
import os
import socket
import threading

from django.conf import settings

from django_quartz import job

loaded_by = os.getpid()
habit = getattr(settings, "LOADING_HABIT", None)
if habit == "thread":
    threading.Thread(target=threading.Event().wait, name="exporter", daemon=True).start()
elif habit == "connection":
    connection = socket.socketpair()


@job(process=True)
def has_its_own():
    return loaded_by == os.getpid()


@job
def uses_the_fork_server():
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        return pool.map(abs, [-1])
