from django.tasks import task


@task
def early():
    """Is defined while Django is still loading the apps."""
