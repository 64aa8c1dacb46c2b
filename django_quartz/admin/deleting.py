"""Deleting jobs, triggers and calendars."""

from collections.abc import Iterable
from functools import partial
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils.text import capfirst
from django.utils.translation import gettext as _

from django_quartz.admin.editing import transact_view
from django_quartz.admin.model_admin import QuartzAdmin
from django_quartz.models import Calendar, Trigger

#: Django's confirmation has an input for each row, and a POST may have only so many.
MAX_DELETED = 900
MAX_NAMED = 100


class DeletingAdmin(QuartzAdmin):
    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_delete_permission(request, obj) and not (obj and obj.is_still_declared)

    def delete_view(
        self, request: HttpRequest, object_id: str, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        view = partial(super().delete_view, request, object_id, extra_context)
        return transact_view(request, view) if request.method == "POST" else view()

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        """In place of Django's, which loads and names everything that refers to the rows."""
        rows = list(objs[: MAX_DELETED + 1])
        if len(rows) > MAX_DELETED:
            return [], {}, set(), [_("Select at most %(limit)d at a time.") % {"limit": MAX_DELETED}]
        protected = [
            _("%(name)s is declared in code. Remove it there first.") % {"name": row}
            for row in rows
            if row.is_still_declared
        ]
        refused = [row for row in rows if not self.has_delete_permission(request, row)]
        lacking = {str(self.opts.verbose_name)} if len(refused) > len(protected) else set()
        names = [f"{capfirst(self.opts.verbose_name)}: {row}" for row in rows]
        counts = {self.opts.verbose_name_plural: len(rows)}
        return names, counts, lacking, [*protected, *self.protectors(rows)][:MAX_NAMED]

    def protectors(self, rows: list[Any]) -> Iterable[str]:
        """What still needs these rows."""
        if self.model is not Calendar:
            return ()
        derived = Calendar.objects.filter(base__in=rows)
        triggers = Trigger.objects.filter(calendar__in=rows).select_related("job")
        users = [*derived[:MAX_NAMED], *triggers[:MAX_NAMED]]
        return [f"{capfirst(user._meta.verbose_name)}: {user}" for user in users]
