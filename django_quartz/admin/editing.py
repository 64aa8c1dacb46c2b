"""Saving rows that schedulers write to at the same time."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any
from zoneinfo import available_timezones

from django.http import HttpRequest, HttpResponse

from django_quartz import db
from django_quartz.admin.forms.edit_form import Page, Refused
from django_quartz.admin.lists import is_id
from django_quartz.admin.model_admin import QuartzAdmin
from django_quartz.db import private


def page_of(request: HttpRequest) -> Page:
    page: Page = vars(request).setdefault("quartz_page", Page())
    return page


@cache
def zone_names() -> list[str]:
    return sorted(available_timezones())


def transact_view(request: HttpRequest, view: Callable[[], HttpResponse]) -> HttpResponse:
    """Django's views announce their success before the commit, which may yet fail."""

    def attempt() -> HttpResponse:
        db.undo_on_rollback(private.remember_messages(request))
        return view()

    return db.transact(attempt)


class EditingAdmin(QuartzAdmin):
    class Media:
        js = ["django_quartz/forms.js"]

    def changeform_view(
        self,
        request: HttpRequest,
        object_id: str | None = None,
        form_url: str = "",
        extra_context: dict[str, Any] | None = None,
    ) -> HttpResponse:
        page_of(request).may_operate = self.has_operate_permission(request)
        context = {"zones": zone_names(), **(extra_context or {})}
        view = partial(super().changeform_view, request, object_id, form_url, context)
        if request.method != "POST":
            return view()
        try:
            return transact_view(request, view)
        except Refused as refused:
            # All is rolled back. This time the form has the error, so it is shown as it was typed.
            page_of(request).refused = refused
            return view()

    def get_form(self, request: HttpRequest, obj: Any = None, change: bool = False, **kwargs: Any) -> Any:
        form: Any = super().get_form(request, obj, change, **kwargs)
        form.page = page_of(request)
        return form

    def get_changeform_initial_data(self, request: HttpRequest) -> dict[str, Any]:
        initial = super().get_changeform_initial_data(request)
        initial.pop("data", None)
        if not is_id(str(initial.get("job"))):
            initial.pop("job", None)
        return initial

    def save_model(self, request: HttpRequest, obj: Any, form: Any, change: bool) -> None:
        form.store()
