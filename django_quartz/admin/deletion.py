"""What deleting some jobs, triggers or calendars would do, or what stands in the way."""

from typing import Any

from django.db.models import Exists, OuterRef
from django.http import HttpRequest
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from django_quartz.admin.confirming import MAX_NAMED, Confirmation, Line, Section
from django_quartz.admin.lists import BULK_OF_JOB, BULK_OF_TRIGGER_WITH_JOB
from django_quartz.admin.model_admin import QuartzAdmin
from django_quartz.admin.referrers import Referrers
from django_quartz.health import Prospects
from django_quartz.models import Calendar, Dependency, JobDetail, Trigger


class Deletion:
    def __init__(self, admin: QuartzAdmin, request: HttpRequest, rows: list[Any]) -> None:
        self.admin, self.request, self.rows = admin, request, rows
        self.chosen = admin.model.objects.filter(pk__in=[row.pk for row in rows])
        self.declared = [row for row in rows if row.is_still_declared]
        #: The triggers that go along with the rows.
        self.triggers = Trigger.objects.none()
        if admin.model is JobDetail:
            self.triggers = Trigger.objects.filter(job__in=self.chosen.ids())
        elif admin.model is Trigger:
            self.triggers = Trigger.objects.filter(parent__in=self.chosen.ids())
        self.referrers = Referrers()
        for going in (self.chosen, self.triggers):
            self.referrers.look_at(going, request, admin.admin_site)
        self.lacking = self._lacking()

    @property
    def subject(self) -> str:
        opts = self.admin.opts
        if len(self.rows) == 1:
            return _("the %(model)s “%(name)s”") % {"model": opts.verbose_name, "name": self.rows[0]}
        return f"{len(self.rows)} {opts.verbose_name_plural}"

    @property
    def is_forbidden(self) -> bool:
        return bool(self.declared or self.lacking)

    def refusal(self) -> Confirmation | None:
        page = Confirmation(self.admin, self.request)
        page.name(self._why_not_declared(), self.declared)
        if self.lacking:
            sentence = _("It takes a right that you lack: to delete a %(models)s. Ask someone who has it.")
            page.say(sentence % {"models": ", ".join(sorted(self.lacking))})
        if self.admin.model is Calendar:
            self._name_users_of_calendars(page)
        if self.referrers.protecting:
            sentence = _("These records of your project need it. Change or delete them first:")
            lines = [Line(name) for name in self.referrers.protecting[:MAX_NAMED]]
            page.sections.append(Section(sentence, lines))
        if page.sections and len(self.rows) > 1:
            page.say(_("None of the selection is deleted while this stands. Select the others alone."))
        return page if page.sections else None

    def confirmation(self) -> Confirmation:
        page = Confirmation(self.admin, self.request)
        page.name(_("These are deleted, which can't be undone:"), self.rows)
        if self.admin.model is JobDetail:
            self._tell_of_jobs(page)
        elif self.admin.model is Trigger:
            self._tell_of_triggers(page)
        else:
            page.say(_("No trigger or other calendar uses them, so no fire moves."))
        counts = self.counts()
        if counts:
            listed = "; ".join(f"{capfirst(name)}: {count}" for name, count in counts.items())
            page.say(_("Also deleted. %(counts)s.") % {"counts": listed})
        return page

    def counts(self) -> dict[str, int]:
        """What goes along with the rows."""
        triggers = self.triggers.count() if self.admin.model is JobDetail else 0
        counts = {str(Trigger._meta.verbose_name_plural): triggers, **self.referrers.counts}
        return {name: count for name, count in counts.items() if count}

    def _lacking(self) -> set[str]:
        lacking = set(self.referrers.lacking)
        others = [row for row in self.rows if not row.is_still_declared]
        if not all(self.admin.has_delete_permission(self.request, row) for row in others):
            lacking.add(str(self.admin.opts.verbose_name))
        may_delete_triggers = self.request.user.has_perm("django_quartz.delete_trigger")
        if self.admin.model is JobDetail and not may_delete_triggers and self.triggers.exists():
            lacking.add(str(Trigger._meta.verbose_name))
        return lacking

    def _why_not_declared(self) -> str:
        why = _(
            "What is declared in code can't be deleted here, since a node would store it again. "
            "Remove it from the code and restart the nodes: it is then retired, and can be deleted."
        )
        if self.admin.model is Calendar:
            return why
        return f"{why} {_('To keep it from firing meanwhile, pause or unschedule it on its page:')}"

    def _name_users_of_calendars(self, page: Confirmation) -> None:
        derived = list(Calendar.objects.filter(base__in=self.rows).order_by("name"))
        page.name(_("These calendars have it as their base. Change that, or delete them first:"), derived)
        triggers = Trigger.objects.filter(calendar__in=self.rows)
        total = triggers.count()
        if not total:
            return
        if not page.rights["view_trigger"]:
            sentence = _("Triggers use it (%(count)d), which you may not view. Ask someone who may.")
            page.say(sentence % {"count": total})
            return
        first = Trigger.objects.filter(pk__in=triggers[:MAX_NAMED].ids()).order_by("pk")
        ids = ",".join(str(row.pk) for row in self.rows)
        page.name(
            _("These triggers use it, even if they are complete. Give them another or none, or delete them:"),
            list(first.select_related("job").defer(*BULK_OF_TRIGGER_WITH_JOB)),
            total=total,
            more_url=f"{self.admin.url(Trigger, 'changelist')}?calendar__id__in={ids}",
        )

    def _tell_of_jobs(self, page: Confirmation) -> None:
        page.name_runs(_("These runs are asked to stop:"), self.chosen.current_runs(), Prospects.if_stopped)
        page.name_fires(_("These will no longer fire:"), self.chosen.coming_fires())
        keys = [row.key for row in self.rows]
        followers = Dependency.objects.in_force().filter(job_key__in=keys).values("trigger__job")
        left = JobDetail.objects.filter(pk__in=followers).exclude(pk__in=self.chosen.ids()).order_by("pk")
        page.name(_("These jobs follow them, and will wait in vain:"), list(left.defer(*BULK_OF_JOB)))
        page.say(_("Past runs stay in the history, but can't be run again. A job's data is lost."))

    def _tell_of_triggers(self, page: Confirmation) -> None:
        page.name_fires(_("These will no longer fire:"), self.chosen.coming_fires())
        runs = self.chosen.current_runs()
        page.name_runs(_("These runs have started:"), runs, Prospects.if_its_trigger_ends)
        live = Trigger.objects.regular().live()
        ids = self.chosen.ids()
        jobs = JobDetail.objects.filter(pk__in=set(live.filter(pk__in=ids).values_list("job", flat=True)))
        bare = jobs.exclude(Exists(live.filter(job=OuterRef("pk")).exclude(pk__in=ids))).defer(*BULK_OF_JOB)
        page.name(_("These jobs are left with no schedule:"), list(bare))
        page.say(_("The jobs and their history stay."))
