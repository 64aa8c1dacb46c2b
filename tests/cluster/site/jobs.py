"""What the cluster tests run. Each job writes "start" to the journal before anything else."""

import fcntl
import logging
import os
import signal
import subprocess
import threading
import time

from django.db import connection, transaction

from django_quartz import Job, JobExecutionError, job
from django_quartz import db as database
from django_quartz.jobs.errors import JobStopped
from django_quartz.models import Calendar, JobDetail
from tests.cluster.journal import Journal, note

logger = logging.getLogger(__name__)
_sessions = []


@job
def tick(context):
    note("start", context)


@job
def query(context):
    note("start", context)
    with transaction.atomic():
        return JobDetail.objects.count()


@job
def read_clocks(context):
    note("start", context, server_time=database.server_time().timestamp())


@job
def hold(context, gate="gate"):
    """Lasts until its gate opens, or it is asked to stop."""
    note("start", context)
    journal = Journal.of_this_node()
    while not journal.is_open(gate) and not context.is_stopped():
        context.sleep(0.02)
    note("end", context, stopped=context.is_stopped())


@job(retries=1)
def hold_with_retry(context):
    hold(context)


@job
def wait_in_transaction(context, statement):
    """The first attempt waits for a statement, with a checkpoint open."""
    with transaction.atomic(), connection.cursor() as cursor:
        context.checkpoint(attempt=context.attempt)
        if context.attempt == 1:
            note("waiting", context)
            cursor.execute(statement)


@job
def hold_connection(context):
    """Like `hold`, with a connection that it doesn't use again."""
    JobDetail.objects.exists()
    hold(context)


@job
def mark_session(context):
    """Returns how many runs have used this session."""
    note("start", context)
    JobDetail.objects.exists()
    _sessions.append(connection.connection)
    return _sessions.count(connection.connection)


@job
def unschedule_at_gate(context):
    hold(context)
    raise JobExecutionError("Enough.", unschedule_firing_trigger=True)


@job
def fork(context):
    """Leaves a child that lives until the gate opens."""
    note("start", context)
    if os.fork() == 0:
        Journal.of_this_node().wait_at_gate()
        os._exit(0)


class Block(Job):
    """Lasts until its stop() is called."""

    def __init__(self):
        self._stopped = threading.Event()

    def execute(self, context):
        note("start", context)
        self._stopped.wait()

    def stop(self):
        self._stopped.set()


@job
def ignore_stop(context):
    note("start", context)
    Journal.of_this_node().wait_at_gate()
    context.job_data["last_run"] = context.execution_id
    return "late"


@job(recover=True)
def sign(context):
    """Stores its attempt in every way that a run can. The first attempt first waits to be stopped."""
    note("start", context)
    if context.attempt == 1:
        context.sleep(600)
        note("told", context)
    try:
        context.checkpoint(checkpointed=context.attempt)
    except JobStopped:
        note("refused", context)
    context.job_data["at_end"] = context.attempt
    return context.attempt


@job(recover=True)
def freeze_in_transaction(context):
    note("start", context)
    with transaction.atomic(using=database.alias()):
        Calendar.objects.create(name="work", description=f"attempt {context.attempt}")
        context.checkpoint(checkpointed=context.attempt)
        if context.attempt == 1:
            signal.pthread_kill(threading.get_ident(), signal.SIGSTOP)
            context.sleep(600)
    return context.attempt


@job(recover=True)
def kill_node(context):
    note("start", context)
    os.kill(os.getpid(), signal.SIGKILL)


@job(recover=True)
def work_in_batches(context, batches, hang_in):
    """Each batch adds a row. The first attempt hangs between one batch's checkpoint and its commit."""
    note("start", context, cursor=context.job_data.get("cursor", 0))
    for batch in range(context.job_data.get("cursor", 0) + 1, batches + 1):
        with transaction.atomic():
            Calendar.objects.create(name=f"batch-{batch}")
            context.checkpoint(cursor=batch)
            if batch == hang_in and context.attempt == 1:
                note("hanging", context)
                context.sleep(600)


@job
def write_for_long(context):
    with transaction.atomic():
        Calendar.objects.create(name="long")
        note("start", context)
        Journal.of_this_node().wait_at_gate("commit")


@job
def fail(context):
    note("start", context)
    logger.warning("Run %s is about to fail. %s", context.execution_id, "x" * 1000)
    JobDetail.objects.filter(name=context.job_key).exists()
    raise ValueError(f"Run {context.execution_id} failed.")


@job(recover=True)
def count(context, seconds=0):
    """Adds one to a stored number, slowly and deaf to stop requests, as a careless job would."""
    note("start", context)
    try:
        number = context.job_data.get("count", 0) + 1
        time.sleep(seconds)
        note("storing", context)
        context.checkpoint(count=number)
        note("stored", context, number=number)
        return number
    finally:
        note("end", context)


@job(recover=True)
def nap(context, seconds=0):
    note("start", context)
    context.sleep(seconds)
    note("end", context)


@job(recover=True)
def tally(context):
    """Counts its runs in the data that its ending stores, and fails every third."""
    note("start", context)
    context.job_data["runs"] = context.job_data.get("runs", 0) + 1
    time.sleep(0.1)
    note("end", context)
    if context.job_data["runs"] % 3 == 0:
        raise ValueError("Every third run fails.")


@job(recover=True)
def book(context):
    """Books numbered entries, each in a transaction with its checkpoint. One is rolled back."""
    note("start", context)
    try:
        for step in range(3):
            with transaction.atomic():
                number = context.job_data["cursor"] + 1
                name = f"{context.job_key}/{context.execution_id}/{step}"
                Calendar.objects.create(name=name, description=str(number))
                context.checkpoint(cursor=number)
                time.sleep(0.01)
                transaction.set_rollback(step == 1)
            time.sleep(0.15)
    finally:
        note("end", context)


@job(recover=True, process=True)
def work_apart(context):
    """Holds a file lock until its process has gone, which shows an overlap however that ends."""
    note("start", context)
    lock = os.open(Journal.of_this_node().folder / context.job_key, os.O_RDWR | os.O_CREAT)
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        os.pwrite(lock, b"%20d" % context.execution_id, 0)
    except BlockingIOError:
        note("intruded", context, upon=int(os.pread(lock, 20, 0) or context.execution_id))
    # Its own child shares the lock, and would outlast the run if nothing ended it.
    subprocess.Popen(["sleep", "600"], pass_fds=[lock])
    time.sleep(0.7)
    note("end", context)


@job
def step(context, seconds=0, fails_every=0, fails_for_good_every=0, hangs_for=None):
    """A pipeline's step. Some fires fail, by their second or their day, and one waits for its node's end."""
    upstream = {key: [run.pk, run.status, run.result] for key, run in context.upstream.items()}
    note("start", context, upstream=upstream)
    if hangs_for == context.scheduled_time.isoformat() and not _has_hung(context):
        note("hanging", context)
        time.sleep(600)
    time.sleep(seconds)
    number = context.scheduled_time.toordinal() + context.scheduled_time.second
    periods = [fails_for_good_every, fails_every if context.attempt == 1 else 0]
    fails = any(period and number % period == 0 for period in periods)
    note("end", context, fails=fails)
    if fails:
        raise ValueError("The source is down.")
    return f"made by {context.execution_id}"


def _has_hung(context):
    return Journal.of_this_node().read("hanging", trigger=context.trigger_key)
