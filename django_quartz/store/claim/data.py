"""What a claim writes of its run's data. A large value never reaches the row, even for a moment."""

from datetime import datetime
from typing import Any

from django_quartz.jobs.excerpt import MAX_BYTES, excerpt, is_plain, read_map, size_of
from django_quartz.models.data_copy import is_small_work, share_copy
from django_quartz.store.batch.writes import Columns
from django_quartz.store.firing import Firing

_NO_DATA: Columns = {"data": {}, "overridden": {}, "trigger_data": {}, "superseded": None, "omissions": None}


def data_columns(firing: Firing, job_id: int, now: datetime) -> Columns:
    job_text, trigger_text = firing.job_data_text, firing.trigger_data_text
    if job_text == trigger_text == "{}" and not firing.is_superseded:
        return _NO_DATA
    if is_plain(job_text) and is_plain(trigger_text):
        of_job, of_trigger, omissions = read_map(job_text), read_map(trigger_text), None
        trigger_data = of_trigger
    else:
        of_job, of_trigger, omissions = excerpt(job_text, trigger_text)
        # A further attempt gets the job's data as it is by then, but the trigger's as it is now.
        trigger_data = read_map(trigger_text)
        if trigger_data and (
            len(of_trigger) < len(trigger_data) or size_of([of_job, trigger_data]) > MAX_BYTES
        ):
            omissions = {**(omissions or {}), "whole": share_copy(job_id, trigger_text, trigger_data, now)}

    return {
        "data": {key: value for key, value in of_job.items() if key not in trigger_data} | of_trigger,
        "overridden": {key: of_job[key] for key in trigger_data if key in of_job},
        "trigger_data": of_trigger if omissions and "whole" in omissions else trigger_data,
        "superseded": _superseded(firing, job_id, now) if firing.is_superseded else None,
        "omissions": omissions,
    }


def _superseded(firing: Firing, job_id: int, now: datetime) -> dict[str, Any]:
    data = read_map(firing.job_data_text)
    if is_small_work(data):
        return {"target": firing.target, "data": data}
    return {"target": firing.target, "whole": share_copy(job_id, firing.job_data_text, data, now)}
