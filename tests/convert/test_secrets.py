import json

from django_quartz.jobs.secrets import MASK
from tests.convert.helpers import bean, spring_file

ENTRIES = """
    <entry key="dbPassword" value="hush-1"/>
    <entry key="url" value="jdbc:mysql://db/shop?password=hush-2&amp;ssl=true"/>
    <entry key="credentials"><list><value>hush-3</value></list></entry>
"""
DATA = f'<property name="jobDataAsMap"><map>{ENTRIES}</map></property>'
FILE = spring_file(bean("bill-job", "JobDetailFactoryBean", DATA, jobClass="com.example.Job"))


def test_the_setting_reads_secrets_from_the_variables_that_the_notes_name(convert, adopt, monkeypatch):
    converted = convert(FILE)
    assert "hush" not in converted.python + converted.notes
    for name, value in {"DBPASSWORD": "one", "URL": "two", "CREDENTIALS": '["three"]'}.items():
        assert f"environment variable BILL_JOB_{name}" in converted.notes
        monkeypatch.setenv(f"BILL_JOB_{name}", value)
    assert adopt(converted)["bill-job"]["data"] == {
        "dbPassword": "one",
        "url": "jdbc:mysql://db/shop?password=two&ssl=true",
        "credentials": ["three"],
    }


def test_json_has_masks(convert):
    printed = convert(FILE, "--json").python
    assert json.loads(printed)["jobs"]["bill-job"]["data"]["dbPassword"] == MASK
    assert "hush" not in printed
