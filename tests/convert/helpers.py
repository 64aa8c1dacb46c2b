import io
from pathlib import Path
from typing import NamedTuple

from django.core.management import call_command

SAMPLES = Path(__file__).parent / "samples"
SPRING = "org.springframework.scheduling.quartz"


class Converted(NamedTuple):
    python: str
    notes: str

    @property
    def jobs(self):
        names = {}
        exec(self.python, names)
        return names["QUARTZ"]["JOBS"]


def run(path, *arguments):
    out, err = io.StringIO(), io.StringIO()
    call_command("quartz", "convert", str(path), *arguments, stdout=out, stderr=err)
    return Converted(out.getvalue(), err.getvalue())


def elements(**values):
    return "".join(f"<{k.replace('_', '-')}>{v}</{k.replace('_', '-')}>" for k, v in values.items())


def job(name="job", **values):
    return f"<job>{elements(name=name, **{'job_class': 'com.example.Job'} | values)}</job>"


def trigger(kind, name="t", **values):
    return f"<trigger><{kind}>{elements(name=name, **{'job_name': 'job'} | values)}</{kind}></trigger>"


def cron(name="t", expression="0 0 9 * * ?", **values):
    return trigger("cron", name, cron_expression=expression, **values)


def quartz_file(*parts):
    return f"<job-scheduling-data><schedule>{''.join(parts)}</schedule></job-scheduling-data>"


def bean(name, java_class, inner="", **properties):
    """A class without a package is one of Spring's."""
    java_class = java_class if "." in java_class else f"{SPRING}.{java_class}"
    attributes = " ".join(f'p:{key.replace("_", "-")}="{value}"' for key, value in properties.items())
    return f'<bean id="{name}" class="{java_class}" {attributes}>{inner}</bean>'


def cron_bean(name="t", expression="0 0 9 * * ?", **properties):
    properties = {"jobDetail_ref": "job", "cronExpression": expression} | properties
    return bean(name, "CronTriggerFactoryBean", **properties)


def scheduler_bean(*triggers, **properties):
    references = "".join(f'<ref bean="{name}"/>' for name in triggers)
    listed = f'<property name="triggers"><list>{references}</list></property>'
    return bean("scheduler", "SchedulerFactoryBean", listed, **properties)


def spring_file(*parts):
    return '<beans xmlns:p="http://www.springframework.org/schema/p">\n' + "\n".join(parts) + "</beans>"


JOB_BEAN = bean("job", "JobDetailFactoryBean", jobClass="com.example.Job")
