"""The question before Reschedule, for triggers that it would fire at once."""

from contextlib import suppress

from django.core.exceptions import ValidationError
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _

from django_quartz import db
from django_quartz.admin.forms.question import Question
from django_quartz.admin.model_admin import MAX_ATTEMPTED, QuartzAdmin, is_confirmed
from django_quartz.models import Trigger
from django_quartz.models.forecast import Fate
from django_quartz.models.trigger_batch import look_up_spent


def ask_if_due(admin: QuartzAdmin, request: HttpRequest, triggers: list[Trigger]) -> HttpResponse | None:
    if is_confirmed(request) or len(triggers) > MAX_ATTEMPTED:  # So many are refused anyway.
        return None
    question, now = Question(request.POST, [Fate.RUNS, Fate.RUNS_ON_RESUME]), db.now()
    look_up_spent({trigger: trigger.schedule for trigger in triggers})
    for trigger in triggers:
        with suppress(ValidationError):  # Rescheduling it will say why not.
            question.forecast.note(trigger.as_rescheduled(now), now)
    if not question.groups():
        return None
    return admin.ask_first(
        request, triggers, "trigger/reschedule.html", title=_("Reschedule?"), question=question
    )
