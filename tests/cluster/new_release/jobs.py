from django_quartz import Every, job
from tests.cluster.journal import note


@job(when=Every(seconds=0.5), name="novelty", data={"runs": 0})
def novelty(context):
    context.job_data["runs"] += 1
    note("start", context, runs=context.job_data["runs"])
