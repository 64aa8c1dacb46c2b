"""What a claim writes of its run's data. No large value or secret reaches the row, even for a moment."""

from django_quartz.jobs.excerpt import excerpt, is_plain, read_map
from django_quartz.models.data_copy import DataCopy, copy_of, may_stand_in_row
from django_quartz.store.batch.writes import Columns
from django_quartz.store.firing import Firing

_NO_DATA: Columns = {"data": {}, "overridden": {}, "trigger_data": {}, "superseded": None, "omissions": None}


def data_columns(firing: Firing, job_id: int) -> tuple[Columns, list[DataCopy]]:
    """Also returns the unsaved copies that the columns refer to."""
    job_text, trigger_text = firing.job_data_text, firing.trigger_data_text
    if job_text == trigger_text == "{}" and not firing.is_superseded:
        return _NO_DATA, []

    copies = []
    trigger_data = read_map(trigger_text)
    if is_plain(job_text) and is_plain(trigger_text):
        of_job, of_trigger, omissions = read_map(job_text), trigger_data, None
    else:
        of_job, of_trigger, omissions = excerpt(job_text, trigger_text)
        # A further attempt gets the job's data as it is by then, but the trigger's as it is now.
        if of_trigger != trigger_data:
            copies.append(copy_of(job_id, trigger_text))
            omissions = {**(omissions or {}), "whole": copies[-1].key}

    superseded = None
    if firing.is_superseded:
        superseded = {"target": firing.target, "data": read_map(job_text)}
        if not may_stand_in_row(superseded["data"]):
            copies.append(copy_of(job_id, job_text))
            superseded = {"target": firing.target, "whole": copies[-1].key}

    columns = {
        "data": {key: value for key, value in of_job.items() if key not in trigger_data} | of_trigger,
        "overridden": {key: of_job[key] for key in trigger_data if key in of_job},
        "trigger_data": of_trigger,
        "superseded": superseded,
        "omissions": omissions,
    }
    return columns, copies
