from django_quartz import job
from tests.cluster.threaded import thread


@job(process=True)
def needs_the_thread():
    return thread.is_alive()
