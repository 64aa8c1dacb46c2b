"""An iCalendar file that stays chosen when its page comes back, which a file input alone doesn't."""

from typing import Any, NamedTuple

from django import forms
from django.core import signing
from django.core.exceptions import ValidationError
from django.utils.translation import gettext as _

from django_quartz.schedules import InvalidSchedule
from django_quartz.schedules.calendars.ics_file import MAX_BYTES, condensed

_SALT = "django_quartz.admin.ics"
#: Well within the 2.5 MB that Django takes of a form, by default.
_LONGEST_KEPT = 1_500_000


class Upload(NamedTuple):
    name: str
    content: str


class KeepingFileInput(forms.FileInput):
    """Sends the last file again, as the value of a ticked box, unless another is chosen."""

    template_name = "admin/django_quartz/widgets/ics_file.html"
    kept: Upload | None = None

    def value_from_datadict(self, data: Any, files: Any, name: str) -> Any:
        return files.get(name) or data.get(f"{name}-kept")

    def value_omitted_from_data(self, data: Any, files: Any, name: str) -> bool:
        return self.value_from_datadict(data, files, name) is None

    def get_context(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        context = super().get_context(*args, **kwargs)
        if not self.kept:
            return context
        token = signing.dumps(self.kept, salt=_SALT, compress=True)
        if is_too_large := len(token) > _LONGEST_KEPT:
            token = signing.dumps(self.kept._replace(content=""), salt=_SALT)
        return context | {"file_name": self.kept.name, "token": token, "is_too_large": is_too_large}


class IcsField(forms.FileField):
    widget = KeepingFileInput(attrs={"accept": ".ics,.ical,text/calendar"})

    def to_python(self, data: Any) -> Any:
        if not data:
            return None
        self.widget.kept = _from_token(data) if isinstance(data, str) else _from_file(data)
        if not self.widget.kept.content:
            raise ValidationError(_("Choose the file again, or clear the box to save without it."))
        return self.widget.kept


def _from_file(file: Any) -> Upload:
    file.seek(0)  # The view runs again after a refusal or a question.
    try:
        return Upload(file.name, condensed(file.read(MAX_BYTES + 1)))
    except InvalidSchedule as error:
        raise ValidationError(error.reason) from None


def _from_token(token: str) -> Upload:
    try:
        return Upload(*signing.loads(token, salt=_SALT))
    except signing.BadSignature:
        raise ValidationError(_("Choose the file again.")) from None
