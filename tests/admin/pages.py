"""Uses the admin as a browser without JavaScript would."""

from collections import defaultdict
from html.parser import HTMLParser

from django.urls import reverse

from django_quartz.admin.forms.schedules import TriggerEditor
from django_quartz.forms.editor import input_at_fault

VIEW_ALL = ("view_jobdetail", "view_trigger", "view_execution", "view_calendar", "view_node", "view_alert")


def url(model, view="changelist", *args):
    """Takes a model's name, or a row."""
    if not isinstance(model, str):
        model, view, args = model._meta.model_name, view.replace("changelist", "change"), [model.pk]
    return reverse(f"admin:django_quartz_{model}_{view}", args=args)


def in_full(values):
    """Tests name a schedule's inputs without their field: "expression" is "schedule-expression"."""
    named = {}
    for name, value in values.items():
        last = name.rpartition("-")[2]
        is_input = last in ("kind", *TriggerEditor.known_inputs)
        named[f"{name.removesuffix(last)}schedule-{last}" if is_input else name] = value
    return named


class Visitor:
    def __init__(self, client):
        self.client = client

    def open(self, address, **query):
        response = self.client.get(address, query or None)
        assert response.status_code == 200, response
        return Page(self.client, response)

    def press(self, row, action, **values):
        return Page(self.client, self.client.post(url(row, action), values, follow=True))

    def act(self, action, *rows, **values):
        values = {"action": action, "index": 0, "_selected_action": [row.pk for row in rows], **values}
        return Page(self.client, self.client.post(url(rows[0]._meta.model_name), values, follow=True))


class Page(HTMLParser):
    """A response, with its text and the values that its main form would send."""

    def __init__(self, client, response):
        super().__init__()
        self.client, self.response, self.html = client, response, response.content.decode()
        self.values, self.checkboxes, self.tags = defaultdict(list), set(), []
        self._words, self._open, self._is_main, self._in_template = [], None, False, False
        self.feed(self.html)
        self.text = " ".join(" ".join(self._words).split())

    def submit(self, **changes):
        """`triggers_0_name` stands for "triggers-0-name". True ticks a box, and False clears it."""
        values = dict(self.values)
        for name, value in changes.items():
            if name.startswith("triggers_"):
                name = name.replace("_", "-", 1 if name.endswith("FORMS") else 2)
            if isinstance(value, dict):
                rows = [(key, *typed) for key, typed in value.items()] + [("", "text", "")]
                columns = zip(("key", "type", "value"), zip(*rows, strict=True), strict=True)
                values |= {f"{name}-{column}": cells for column, cells in columns}
            else:
                values[name] = {True: ["on"], False: []}[value] if isinstance(value, bool) else value
        address = self.response.wsgi_request.get_full_path()
        values = values if "/calendar/" in address else in_full(values)
        return Page(self.client, self.client.post(address, values, follow=True))

    def confirm(self, **changes):
        """Presses "Yes, save" in the question that a save has led to."""
        (button,) = (attrs for tag, attrs in self.tags if attrs.get("value", "").startswith("quartz-yes"))
        return self.submit(**{button["name"]: button["value"]}, **changes)

    @property
    def errors(self):
        """By the name of the field's input."""
        context = self.response.context
        if "adminform" not in context:
            return {}
        inlines = (form for inline in context["inline_admin_formsets"] for form in inline.formset.forms)
        found = defaultdict(list)
        for form in (context["adminform"].form, *inlines):
            for name, errors in form.errors.as_data().items():
                for error in errors:
                    blamed = input_at_fault(error)
                    found[form.add_prefix(blamed or name)] += [error.params["reason"]] if blamed else error
        return {name: " ".join(messages) for name, messages in found.items()}

    def handle_starttag(self, tag, attributes):
        attrs = dict(attributes)
        self.tags.append((tag, attrs))
        name = attrs.get("name", "").replace("schedule-", "")
        if tag == "form":
            self._is_main = attrs.get("id") not in ("logout-form", "quartz-operations", "changelist-search")
        elif tag == "template":
            self._in_template = True
        elif tag == "option" and self._open:
            chosen = self.values[self._open]
            if "selected" in attrs or chosen[-1] is None:
                chosen[-1] = attrs["value"]
        elif not self._is_main or not name or "__prefix__" in name:
            return
        elif tag in ("select", "textarea"):
            self._open = name
            self.values[name].append(None if tag == "select" else "")
        elif attrs.get("type") == "checkbox":
            self.checkboxes.add(name)
            self.values[name] += [attrs.get("value", "on")] if "checked" in attrs else []
        elif tag == "input" and attrs.get("type") != "submit":
            self.values[name].append(attrs.get("value") or "")

    def handle_endtag(self, tag):
        if tag == "textarea" and self._open:
            typed = self.values[self._open]
            typed[-1] = typed[-1].removeprefix("\n").replace("\r\n", "\n").replace("\n", "\r\n")
        if tag in ("select", "textarea"):
            self._open = None
        self._is_main &= tag != "form"
        self._in_template &= tag != "template"

    def handle_data(self, data):
        if self._open and self.lasttag == "textarea":
            self.values[self._open][-1] += data
        elif not self._in_template:
            self._words.append(data)
