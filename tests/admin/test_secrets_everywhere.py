"""A secret is planted in each place that holds data, and every page and command is searched for it."""

import io
import json
import re
from html import unescape

import pytest
from django.contrib import admin
from django.core import signing
from django.core.checks import run_checks
from django.core.exceptions import ValidationError
from django.core.management import CommandError, call_command
from django.db.models import QuerySet
from django.views.debug import ExceptionReporter

from django_quartz import Cron, JobDataMap, job, schedule
from django_quartz.alerts.evidence import read_evidence
from django_quartz.jobs.secrets import MASK
from django_quartz.models import Execution, JobDetail, Node, Trigger
from tests.admin.pages import VIEW_ALL, Page, url
from tests.support import START, make_job

SECRET = "hush-0123456789"
DATA = {
    "apiKey": SECRET,
    "kwargs": {"accounts": [{"user": "ann", "password": SECRET}]},
    "args": ["--token", SECRET],
    "url": f"amqp://ann:{SECRET}@mq/",
    " untypable secret": SECRET,
    "region": "plain-to-see",
}


@pytest.fixture
def planted(scheduler, settings):
    @job(retries=1)
    def leak(context, password=SECRET):
        print(dict(context.data))
        context.progress(1, message=context.data["apiKey"])
        if context.attempt == 1:
            raise ValueError(context.data["url"])
        return {"access_token": f"{SECRET}-new", "said": f"Used {context.data['apiKey']}"}

    detail = make_job(leak, data=DATA)
    detail.add_trigger(Cron("0 9 * * *"), data=DATA)
    detail.run_now(DATA)
    scheduler.run_due()
    scheduler.advance(minutes=5)
    assert [run.status for run in detail.executions.order_by("pk")] == ["failed", "succeeded"]
    assert detail.executions.latest("pk").result["said"] == f"Used {SECRET}"
    Trigger.objects.filter(pk=detail.run_now(DATA).pk).pause()
    settings.QUARTZ = {"JOBS": {"declared": {"target": "tests.admin.targets.jobs.fail", "data": DATA}}}
    call_command("quartz", "sync", verbosity=0)
    settings.QUARTZ["JOBS"]["declared"]["data"] = DATA | {"token": SECRET}
    node = Node.objects.first()
    for status in ("running", "failed"):
        old_run(detail, status=status, node_id=node.pk, finished_at=None if status == "running" else START)
    QuerySet(JobDetail).filter(pk=make_job(name="misfit").pk).update(data=[DATA])  # As raw SQL could.
    return detail


def old_run(detail, **fields):
    """As 0.1.0 stored it, with a secret that its job no longer has."""
    said = f"Refused {SECRET}-old"
    data = {"client_secret": f"{SECRET}-old"}
    values = {"status": "failed", "reason": said, "error": said, "log": said, "result": [said, DATA]}
    values |= {"data": DATA | data, "trigger_data": DATA, "progress": {"done": 1, "message": said}}
    values |= {"scheduled_time": START, "started_at": START, "finished_at": START}
    return Execution.objects.create(job=detail, job_key=detail.key, **values | fields)


def crawl(client):
    """By address, each page that a link or a live part leads to, with the state of its forms."""
    found, waiting = {}, [url("jobdetail").removesuffix("jobdetail/")]
    while waiting:
        address = waiting.pop()
        if address in found:
            continue
        page = Page(client, client.get(address, follow=True))
        tokens = [values[0] for name, values in page.values.items() if name.endswith("shown")]
        # Now and then, a random token has any four letters in it.
        html = re.sub(r'name="csrfmiddlewaretoken" value="\w+"', "", page.html)
        found[address] = html + str([signing.loads(t, salt="django_quartz.admin.shown") for t in tokens])
        waiting += re.findall(r'"(/admin/django_quartz/[^"?#]*)', unescape(page.html))
    return found


@pytest.mark.parametrize("who", ["superuser", "viewer"])
def test_no_page_has_a_secret(planted, root, staff, who):
    pages = crawl((root if who == "superuser" else staff(*VIEW_ALL)).client)
    rows = [*JobDetail.objects.all(), *Execution.objects.all(), *Node.objects.all()]
    assert {url(row) for row in [*rows, *planted.triggers.regular()]} <= pages.keys()
    assert "plain-to-see" in pages[url(planted)]
    assert f"Refused {MASK}" in pages[url("execution")]
    assert [address for address, html in pages.items() if "hush" in html] == []


def test_no_command_prints_a_secret(planted):
    out = io.StringIO()
    key, data = planted.key, json.dumps(DATA)
    commands = [["list"], ["history"], ["health"], ["sync", "--dry-run"], ["sync"]]
    commands += [["run", key, "--data", text] for text in (data, data[:-1], f"[{data}]", json.dumps(data))]
    commands += [[name, key] for name in ("stop", "pause", "resume", "unschedule")]
    for arguments in commands:
        for options in ([], ["--json"]):
            try:
                call_command("quartz", *arguments, *options, stdout=out, stderr=out)
            except CommandError as error:
                out.write(str(error))
    assert "plain-to-see" in out.getvalue()
    assert f"Refused {MASK}" in out.getvalue()
    assert "hush" not in out.getvalue()


def test_run_refuses_data_that_was_copied_with_its_masks(db):
    with pytest.raises(CommandError, match="has dots for a secret"):
        call_command("quartz", "run", make_job().key, "--data", json.dumps({"token": MASK}))


def test_an_alert_quotes_no_secret_of_an_old_run(db):
    run = old_run(make_job())
    assert read_evidence([run.pk]) == {run.pk: (f"Refused {MASK}", f"Refused {MASK}")}


def test_a_search_confirms_no_guess(root):
    run = old_run(make_job())

    def found(term):
        return list(root.open(url("execution"), q=term).response.context["cl"].result_list)

    assert found("refused") == found(f"refused #{run.pk}") == [run]
    assert found("hush-01") == found("Refused HUSH") == found(f"hush #{run.pk}") == []


def test_checks_errors_and_reprs_quote_no_secret(settings, db):
    command = {"target": "command:check", "when": "0 9 * * *", "data": {"args": [f"--token={SECRET}"]}}
    settings.QUARTZ = {"JOBS": {"a": command}, "LISTENERS": [{"class": "no.Such", "token": SECRET}]}
    said = [problem.msg for problem in run_checks(tags=["quartz"])] + [repr(JobDataMap(DATA))]
    with pytest.raises(ValidationError) as refusal:
        schedule("tests.admin.targets.jobs.fail", START, data=[{"token": SECRET}])
    said.append(str(refusal.value))
    assert len(said) == 4
    assert all(MASK in text and "hush" not in text for text in said)


def test_the_report_of_an_error_on_a_page_has_no_secret(root, monkeypatch):
    def fail(request, row, form, change):
        data = row.data
        raise RuntimeError(len(data))

    page = root.open(url(make_job(data=DATA)))
    monkeypatch.setattr(admin.site.get_model_admin(JobDetail), "save_model", fail)
    root.client.raise_request_exception = False
    response = page.submit(data={"token": ("text", SECRET)}).response
    report = ExceptionReporter(response.wsgi_request, *response.exc_info, is_email=True).get_traceback_html()
    assert "RuntimeError" in report
    assert SECRET not in report
