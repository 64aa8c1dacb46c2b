"""What a claim writes of its run's data. A large value never reaches the row, even for a moment."""

import json
from datetime import datetime
from typing import Any

from django_quartz.jobs.excerpt import MAX_BYTES, excerpt, is_plain, size_of
from django_quartz.jobs.values import as_map
from django_quartz.models.data_copy import is_small_work, share_copy
from django_quartz.store.batch.writes import Columns
from django_quartz.store.firing import Firing

_NO_DATA: Columns = {"data": {}, "overridden": {}, "trigger_data": {}, "superseded": None, "omissions": None}


def data_columns(firing: Firing, job_id: int, now: datetime) -> Columns:
    job_text, trigger_text = firing.job_data_text, firing.trigger_data_text
    if job_text == trigger_text == "{}" and not firing.is_superseded:
        return _NO_DATA
    job_data, trigger_data = _read_map(job_text), _read_map(trigger_text)

    superseded: dict[str, Any] | None = None
    if firing.is_superseded and is_small_work(job_data):
        superseded = {"target": firing.target, "data": job_data}
    elif firing.is_superseded:
        superseded = {"target": firing.target, "whole": share_copy(job_id, job_text, job_data, now)}

    of_job, of_trigger, omissions = job_data, trigger_data, None
    if not (is_plain(job_text) and is_plain(trigger_text)):
        of_job, of_trigger, omissions = excerpt(job_data, trigger_data)
        # A further attempt gets the job's data as it is by then, but the trigger's as it is now.
        fits = len(of_trigger) == len(trigger_data) and size_of([of_job, trigger_data]) <= MAX_BYTES
        if trigger_data and not fits:
            omissions = {**(omissions or {}), "whole": share_copy(job_id, trigger_text, trigger_data, now)}

    return {
        "data": {key: value for key, value in of_job.items() if key not in trigger_data} | of_trigger,
        "overridden": {key: of_job[key] for key in trigger_data if key in of_job},
        "trigger_data": of_trigger if omissions and "whole" in omissions else trigger_data,
        "superseded": superseded,
        "omissions": omissions,
    }


def _read_map(text: str) -> dict[str, Any]:
    """Data that isn't a map fails its run, which the history shows. It mustn't fail the claim."""
    return {} if text == "{}" else as_map(json.loads(text))
