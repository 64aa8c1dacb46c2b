"""Runs as pages and commands show them. A result keeps its secrets, and so does all of a row from 0.1.0."""

from collections.abc import Collection, Iterable
from copy import copy
from typing import Any

from django.db.models import TextField
from django.db.models.functions import Cast

from django_quartz.jobs.secret_values import SecretValues
from django_quartz.jobs.values import as_map
from django_quartz.models.data_copy import DataCopy
from django_quartz.models.execution import Execution
from django_quartz.models.job_detail import JobDetail

_DATA = ("data", "overridden", "trigger_data", "superseded")
_SHOWN = ("data", "overridden", "trigger_data", "result", "progress")
_TEXTS = ("reason", "error", "log")


def masked_runs(runs: Collection[Execution]) -> list[Execution]:
    """Copies of whole rows, only to be shown."""
    # A row no longer says what its data's secrets were, and its result may repeat one.
    with_result = [run for run in runs if run.result is not None]
    jobs = JobDetail.objects.filter(pk__in={run.job_id for run in with_result})
    copies = DataCopy.objects.filter(key__in={key for run in with_result for key in run.copy_keys})
    of_jobs = dict(jobs.order_by().values_list("pk", Cast("data", TextField())))
    of_copies = dict(copies.values_list("key", Cast("data", TextField())))
    shown = [copy(run) for run in runs]
    for run in shown:
        secrets = SecretValues(
            of_jobs.get(run.job_id, "{}"), *(of_copies.get(key, "{}") for key in run.copy_keys)
        )
        secrets.add([getattr(run, name) for name in (*_DATA, "result")])
        for name in _SHOWN:
            setattr(run, name, secrets.masked(getattr(run, name)))
        for name in _TEXTS:
            setattr(run, name, secrets.hide(getattr(run, name)))
    return shown


def mask_summaries(runs: Iterable[Execution | None]) -> None:
    """Masks the reason and the progress of runs that were read without their data, to be listed."""
    telling = [run for run in runs if run and _may_quote_data(run)]
    secrets = secrets_of_runs([run.pk for run in telling])
    for run in telling:
        run.reason, run.progress = secrets.hide(run.reason), secrets.masked(run.progress)


def secrets_of_runs(ids: Collection[int]) -> SecretValues:
    secrets = SecretValues()
    latest: dict[tuple[str, str], dict[str, Any]] = {}
    for row in Execution.objects.filter(pk__in=ids).order_by().values("job_key", *_DATA):
        for name in _DATA:
            # A job's runs mostly have the same data, and what is large is slow to search.
            data, before = as_map(row[name]), latest.get((row["job_key"], name), {})
            secrets.add(
                {key: value for key, value in data.items() if _is_small(value) or value != before.get(key)}
            )
            latest[row["job_key"], name] = data
    return secrets


def _is_small(value: Any) -> bool:
    return isinstance(value, str) and len(value) < 200


def _may_quote_data(run: Execution) -> bool:
    return run.started_at is not None and bool(run.reason or run.progress)
