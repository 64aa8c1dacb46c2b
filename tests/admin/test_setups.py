"""Projects that differ from the demo: in their databases, sites, zones and languages."""

import re
from types import ModuleType

import pytest
from django.contrib import admin
from django.contrib.admin.models import LogEntry
from django.urls import path

from django_quartz.admin import register
from django_quartz.models import Calendar, Execution, JobDetail, Node, Trigger
from tests.admin.pages import url
from tests.admin.scenery import make_rows, pages
from tests.cluster.harness import database_settings
from tests.processes import manage
from tests.support import make_job, utc


@pytest.mark.usefixtures("transactional_db")
def test_a_router_may_keep_the_scheduler_in_another_database_than_users_and_the_log(tmp_path):
    users = {"ENGINE": "django.db.backends.sqlite3", "NAME": str(tmp_path / "users.sqlite3")}
    atomic = {"ATOMIC_REQUESTS": True}

    process = manage(
        "shell",
        "--command=from tests.admin.second_database import visit; visit()",
        DATABASES={"default": users | atomic, "second": database_settings() | atomic},
        DATABASE_ROUTERS=["tests.cluster.site.routers.SecondDatabase"],
    )

    assert process.returncode == 0, process.stderr
    assert Calendar.objects.get(name="one").exclude_dates == ["2027-12-24"]
    assert not LogEntry.objects.exists()


@pytest.mark.parametrize("model", [JobDetail, Trigger, Execution, Calendar, Node])
def test_a_site_may_leave_out_a_model(root, scheduler, settings, model):
    addresses = [a for a in pages(make_rows(scheduler)) if f"/{model._meta.model_name}/" not in a]
    register(site := admin.AdminSite())
    site.unregister(model)
    settings.ROOT_URLCONF = urls = ModuleType("urls")
    urls.urlpatterns = [path("admin/", site.urls)]

    for address in addresses:
        root.open(address)


def test_times_are_typed_in_the_projects_zone_and_format_and_numbers_read_back(root, scheduler, settings):
    settings.LANGUAGE_CODE, settings.USE_THOUSAND_SEPARATOR, settings.TIME_ZONE = "de", True, "Asia/Kolkata"
    job = make_job(id=12345, timeout=1234.5, data={"rate": 1234.5})
    typed = {"kind": "at", "instant": "24.12.2027 18:00", "jitter": "1000.5", "priority": "1000"}

    assert root.open(url("trigger", "add")).submit(job=job.pk, **typed).errors == {}

    form = root.open(url(job))
    assert Trigger.objects.get().next_fire_time == utc(2027, 12, 24, 12, 30)
    assert "2027-12-24 18:00:00 IST" in form.text
    assert form.values["timeout"] == form.values["data-value"][:1] == ["1234.5"]
    assert "12.345" not in form.html
    Node.objects.update(pid=12345)
    assert " 12345 " in root.open(url("node")).text
    assert form.submit().errors == {}
    assert LogEntry.objects.latest("pk").change_message == "[]"


@pytest.mark.parametrize("language", ["en", "zh-hans", "vi"])
def test_a_calendars_weekdays_can_be_told_apart_in_any_language(root, settings, language):
    settings.LANGUAGE_CODE = language

    html = root.open(url(Calendar.objects.create(name="days"))).html

    assert len(set(re.findall('<th scope="col">(.*?)</th>', html.partition("quartz-year")[2]))) == 7
