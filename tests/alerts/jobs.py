import threading

from django_quartz import JobListener, job
from django_quartz.models import Alert, JobDetail

mended = threading.Event()


@job
def flaky(fail=None):
    """Fails until it is mended, unless it is told what to do."""
    if not (mended.is_set() or JobDetail.objects.filter(name="mended").exists()) if fail is None else fail:
        raise RuntimeError("declined")


class Clumsy(JobListener):
    def job_was_executed(self, context, error):
        raise ValueError(f"Can't cope with run #{context.execution_id}")


def open_alerts(**conditions):
    return sorted(Alert.objects.open().filter(**conditions).values_list("kind", "subject"))
