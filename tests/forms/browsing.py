from django.http import HttpResponse
from django.utils.datastructures import MultiValueDict

from tests.admin.pages import Page


def rendered(form):
    return Page(None, HttpResponse(f"<form>{form}</form>"))


def sent(form, name="when", **typed):
    """What a browser would send for the form, after that was typed into the field of this name."""
    values = dict(rendered(form).values)
    if name == "schedule":  # Page leaves that word out.
        values = {f"schedule-{key}": found for key, found in values.items()}
    for key, value in typed.items():
        values[f"{name}-{key}"] = value if isinstance(value, list) else [value]
    return MultiValueDict(values)
