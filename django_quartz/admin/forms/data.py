"""A data map as rows of key, type and value."""

import json
import math
from itertools import zip_longest
from typing import Any, NamedTuple

from django import forms
from django.core.exceptions import ValidationError
from django.utils.translation import gettext, gettext_lazy

from django_quartz.admin.forms.secret_marks import MARK, SecretMarks
from django_quartz.jobs.data import to_bool
from django_quartz.jobs.data_types import WrittenNumber
from django_quartz.jobs.secrets import masked
from django_quartz.jobs.values import as_map, clean_data, same_json

TYPES = {
    "text": gettext_lazy("Text"),
    "number": gettext_lazy("Number"),
    "boolean": gettext_lazy("True or false"),
    "json": gettext_lazy("JSON"),
}
#: These keep a page of forms within Django's default limits on a POST.
MAX_ROWS = 100
MAX_CHARACTERS = 40_000


def _finite(text: str) -> float:
    if not math.isfinite(number := WrittenNumber(text)):
        raise ValueError(text)
    return number


class Row(NamedTuple):
    key: str = ""
    type: str = "text"
    text: str = ""

    @classmethod
    def of(cls, key: str, value: object) -> "Row":
        if isinstance(value, str) and "\r" not in value:  # A text area can't keep a carriage return.
            return cls(key, "text", value)
        kind = {bool: "boolean", int: "number", float: "number"}.get(type(value), "json")
        return cls(key, kind, json.dumps(value, ensure_ascii=False))

    def value(self) -> Any:
        if MARK.fullmatch(self.text.strip()):
            return self.text.strip()
        if self.type == "text":
            return self.text.replace("\r\n", "\n")
        if self.type == "boolean":
            try:
                return to_bool(self.text)
            except KeyError:
                raise self.error(gettext("“%(key)s” must be true or false.")) from None
        if self.type == "number":
            for number in (int, _finite):
                try:
                    return number(self.text)
                except ValueError:
                    continue
            raise self.error(gettext("“%(key)s” must be a number, such as 7 or 2.5."))
        try:
            return json.loads(self.text, parse_float=_finite, parse_constant=_finite)
        except (ValueError, RecursionError):
            raise self.error(gettext('“%(key)s” must be JSON, such as ["a", 1], {"a": 1} or null.')) from None

    def error(self, message: str) -> ValidationError:
        return ValidationError(message % {"key": self.key.strip()})


class DataWidget(forms.Widget):
    template_name = "admin/django_quartz/widgets/data.html"
    #: The keys that have no row.
    left_out: dict[str, Any] = {}
    #: What is stored, as JSON, if that isn't a dict.
    misfit = ""
    #: By key, the type of what is stored, which a mark doesn't tell.
    types: dict[str, str] = {}

    def get_context(self, name: str, value: Any, attrs: dict[str, Any] | None) -> dict[str, Any]:
        rows = [self._row(*item) for item in value.items()] if isinstance(value, dict) else value or []
        context = super().get_context(name, None, attrs)
        return context | {
            "rows": [*rows, Row()],
            "types": TYPES.items(),
            "left_out": self.left_out,
            "misfit": self.misfit,
            "has_marks": bool(self.types) and any(MARK.search(row.text) for row in rows),
        }

    def _row(self, key: str, value: Any) -> Row:
        row = Row.of(key, value)
        return row._replace(type=self.types.get(key, row.type)) if MARK.fullmatch(row.text) else row

    def value_from_datadict(self, data: Any, files: Any, name: str) -> list[Row]:
        columns = (data.getlist(f"{name}-{column}") for column in ("key", "type", "value"))
        rows = (Row(key, kind or "text", text) for key, kind, text in zip_longest(*columns, fillvalue=""))
        return [row for row in rows if row.key.strip() or row.text.strip()]

    def value_omitted_from_data(self, data: Any, files: Any, name: str) -> bool:
        return f"{name}-key" not in data


class DataField(forms.Field):
    widget = DataWidget

    def __init__(self, *, max_rows: int = MAX_ROWS, **kwargs: Any) -> None:
        super().__init__(**{"label": gettext_lazy("Data"), "required": False, **kwargs})
        self.max_rows = max_rows

    def offer(self, stored: Any, marks: SecretMarks) -> dict[str, Any]:
        """The part of the data that gets rows. Edits count key by key, so the rest is kept."""
        data = as_map(stored)
        self.widget.misfit = "" if data is stored else json.dumps(masked(stored), ensure_ascii=False)
        offered: dict[str, Any] = {}
        room = MAX_CHARACTERS
        for key, value in sorted(data.items()):
            size = len(key) + len(Row.of(key, masked({key: value})[key]).text)
            is_typable = key and key == key.strip() and key.isprintable()
            if is_typable and size <= room and len(offered) < self.max_rows:
                offered[key] = marks.marked(key)
                room -= size
        self.widget.left_out = {key: value for key, value in data.items() if key not in offered}
        self.widget.types = {
            key: "text" if isinstance(data[key], str) else Row.of(key, data[key]).type for key in offered
        }
        return offered

    def to_python(self, value: Any) -> dict[str, Any]:
        data = {}
        for row in value:
            if not (key := row.key.strip()):
                raise ValidationError(gettext("A value has no key. Name it, or clear the row."))
            if key in data:
                raise row.error(gettext("“%(key)s” is there twice. Remove one."))
            data[key] = row.value()
        try:
            clean_data(data)
        except ValidationError as error:
            raise ValidationError(error.messages) from error
        return data  # Not the clean copy, whose numbers have lost their digits as typed.

    def has_changed(self, initial: Any, data: Any) -> bool:
        try:
            return not same_json(initial or {}, self.to_python(data))
        except ValidationError:
            return True
