import io

import pytest
from django.core.management import call_command

from tests.convert.helpers import run


@pytest.fixture
def convert(tmp_path):
    def convert(content, *arguments):
        path = tmp_path / "jobs.xml"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return run(path, *arguments)

    return convert


@pytest.fixture
def adopt(settings):
    """Does what a user does next: edits the targets, pastes the setting and runs `manage.py check`."""

    def adopt(converted, fail_level="WARNING"):
        jobs = {name: entry | {"target": "tests.support.nothing"} for name, entry in converted.jobs.items()}
        settings.QUARTZ = {"JOBS": jobs}
        call_command(
            "check", tags=["quartz"], fail_level=fail_level, stdout=io.StringIO(), stderr=io.StringIO()
        )
        return jobs

    return adopt
