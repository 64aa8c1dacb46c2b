"""What saving the form of a job or a trigger leaves in the admin's log."""

from collections.abc import Iterator
from typing import Any

from django.contrib.admin.models import ADDITION, CHANGE
from django.http import HttpRequest
from django.utils import translation

from django_quartz.admin import job_log
from django_quartz.admin.model_admin import QuartzAdmin
from django_quartz.health import joined
from django_quartz.models import Trigger


class WordedLog(QuartzAdmin):
    def construct_change_message(
        self, request: HttpRequest, form: Any, formsets: Any, add: bool = False
    ) -> Any:
        """Also writes the entries of the triggers on a job's form, for which Django has no hook."""
        sentences = [job_log.describe_addition(form.instance) if add else job_log.describe_changes(form)]
        for trigger, flag, entry in _inline_entries(formsets or ()):
            job_log.write(request, [trigger], entry, flag)
            with translation.override(None):
                sentences.append(job_log.about_trigger(trigger, entry))
        return joined(*sentences) or []  # Django shows an empty list as "No fields changed."

    def log_addition(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        job_log.tell_jobs(request, [obj], message)
        return super().log_addition(request, obj, message)

    def log_change(self, request: HttpRequest, obj: Any, message: Any) -> Any:
        if message:
            job_log.tell_jobs(request, [obj], message)
        return super().log_change(request, obj, message)


def _inline_entries(formsets: Any) -> Iterator[tuple[Trigger, int, str]]:
    for formset in formsets:
        if formset.model is not Trigger:
            continue
        changed = [trigger for trigger, _names in formset.changed_objects]
        for form in formset.forms:
            if form.instance in formset.new_objects:
                yield form.instance, ADDITION, job_log.describe_addition(form.instance)
            elif form.instance in changed and (entry := job_log.describe_changes(form)):
                yield form.instance, CHANGE, entry
