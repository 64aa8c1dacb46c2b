"""The package as users get it: installed into a new environment, far from the checkout."""

import subprocess
import sys

import pytest

from tests.examples import follow_the_readme
from tests.processes import ROOT

pytestmark = pytest.mark.timeout(600)

VISIT_THE_ADMIN = """
import re
import django_quartz
from django.contrib.auth.models import User
from django.contrib.staticfiles import finders
from django.test import Client

assert "site-packages" in django_quartz.__file__
client = Client(SERVER_NAME="localhost")
client.force_login(User.objects.create_superuser("admin"))
for page in ("", "jobdetail/", "jobdetail/1/change/", "execution/1/change/", "calendar/add/", "node/"):
    response = client.get(f"/admin/django_quartz/{page}", follow=True)
    assert response.status_code == 200, page
    for asset in re.findall(r'"/static/(django_quartz/[^"]+)"', response.text):
        assert finders.find(asset), asset
        print(asset)
"""


def run(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stderr
    return result.stdout


def wheel(folder):
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+{ROOT.as_uri()}"


@pytest.mark.parametrize("source", [wheel, git_url])
def test_it_works_in_a_new_project(tmp_path, source):
    run(sys.executable, "-m", "venv", tmp_path / "venv")
    python, project = tmp_path / "venv/bin/python", tmp_path / "project"
    run(python, "-m", "pip", "install", source(tmp_path))
    project.mkdir()

    assert "succeeded DEFAULT.shop.jobs.say_hello" in follow_the_readme(python, project)
    assert ".css" in run(python, "manage.py", "shell", "-c", VISIT_THE_ADMIN, cwd=project, env={})
    run(python, "manage.py", "makemigrations", "--check", cwd=project, env={})
    assert list(tmp_path.glob("venv/lib/*/site-packages/django_quartz/py.typed"))
