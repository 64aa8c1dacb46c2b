"""Jobs that do things to their database sessions."""

import multiprocessing
import os
import subprocess
import sys
from contextlib import nullcontext
from uuid import uuid4

from django.db import connection, connections, transaction

from django_quartz import job
from django_quartz.models import Calendar, Node
from tests.cluster.journal import Journal, note


@job
def sleep_in_query(context, seconds):
    note("start", context)
    with connection.cursor() as cursor:
        cursor.execute(
            "SELECT SLEEP(%s)" if connection.vendor == "mysql" else "SELECT pg_sleep(%s)", [seconds]
        )


@job
def checkpoint_at_gate(context):
    Node.objects.exists()
    note("start", context)
    Journal.of_this_node().wait_at_gate()
    note("checkpointing", context)
    context.checkpoint(done=True)


@job
def query_at_gate(context, in_transaction):
    Node.objects.exists()
    with transaction.atomic() if in_transaction else nullcontext():
        Node.objects.exists()
        note("start", context)
        Journal.of_this_node().wait_at_gate()
        if not in_transaction:
            Node.objects.exists()


@job
def loop_over_cursor_until_gate(context):
    """To Django it is inside a call to the driver all the while, and to the server idle."""
    with transaction.atomic(), connection.cursor() as cursor:
        cursor.execute("SELECT 1")
        for _ in cursor:
            note("start", context)
            Journal.of_this_node().wait_at_gate()


@job
def work_at_gate(context):
    note("start", context)
    Journal.of_this_node().wait_at_gate()
    note("working", context)
    with transaction.atomic():
        Calendar.objects.create(name=uuid4().hex)
        context.checkpoint(done=True)


@job
def write_until_gate(context):
    """Takes the write lock again as soon as it has let go of it."""
    note("start", context)
    while not Journal.of_this_node().is_open():
        with transaction.atomic():
            Node.objects.update(pid=context.execution_id)
            context.sleep(0.03)


@job
def write_while_reading(context):
    for calendar in Calendar.objects.iterator(chunk_size=1):
        context.progress(calendar.pk)
        context.sleep(0.05)
        Calendar.objects.filter(pk=calendar.pk).update(description="Seen")
        context.checkpoint(seen=calendar.pk)


@job
def isolation_level(context):
    with transaction.atomic():
        return current_isolation_level()


def current_isolation_level():
    name = "@@tx_isolation" if connection.vendor == "mysql" else "current_setting('transaction_isolation')"
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT {name}")
        return cursor.fetchone()[0].lower().replace("-", " ")


@job
def write_often(context):
    while not Journal.of_this_node().is_open():
        with transaction.atomic():
            Node.objects.update(pid=context.execution_id)
        context.sleep(0.01)


def count_calendars(_):
    return Calendar.objects.count()


@job
def fork_and_query(context):
    Node.objects.exists()
    driver, statuses = connection.connection, []
    for number in range(6):
        if not (child := os.fork()):
            Calendar.objects.create(name=f"child-{number}")
            connection.close()
            sys.exit()
        statuses.append(os.waitpid(child, 0)[1])
    with multiprocessing.get_context("fork").Pool(2) as pool:
        counts = pool.map(count_calendars, range(4))
    Node.objects.exists()
    return {"statuses": statuses, "counts": counts, "kept its session": connection.connection is driver}


@job
def leave_child(context, way):
    Node.objects.exists()
    if way == "program":
        child = subprocess.Popen(["sleep", "600"], close_fds=False).pid
    elif not (child := os.fork()):
        Journal.of_this_node().wait_at_gate()
        os._exit(0)
    note("child", context, child=child)
    context.sleep(600)


@job
def ask_other_database(statements):
    with connections["other"].cursor() as cursor:
        for statement in statements:
            cursor.execute(statement)
        return cursor.fetchone()[0]
