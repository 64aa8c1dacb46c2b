"""The benchmark's jobs. They write to the event log, so that no figure rests on our own history."""

import os
import time

from django.db import connection

from django_quartz import job

EVENTS = os.open(os.environ["BENCH_EVENTS"], os.O_WRONLY | os.O_APPEND)


def record(kind, key="-", value=0):
    os.write(EVENTS, f"{kind} {key} {value} {time.time()} {os.getpid()}\n".encode())


@job
def plain(context):
    record("fire", context.job_key, context.scheduled_time.timestamp())


@job
def data(context):
    plain(context)
    context.job_data["runs"] = context.job_data.get("runs", 0) + 1


@job
def query(context):
    plain(context)
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")


@job
async def coroutine(context):
    plain(context)


def in_process(context):
    plain(context)


if os.environ.get("BENCH_PROCESSES"):  # Or every workload's node would start a fork server.
    job(process=True)(in_process)


@job
def brief(context):
    record("brief")
    context.sleep(0.02)


@job
def hog(context):
    context.sleep(3600)
