from contextlib import contextmanager

from django.contrib.contenttypes.models import ContentType
from django.db import connection, transaction
from django_tenants.utils import get_public_schema_name, schema_context

from django_quartz import JobListener, job
from tests.db.tenants_site.models import Client, Customer


class InTenant(JobListener):
    """As in docs/integrations.md."""

    @contextmanager
    def around(self, context):
        with schema_context(context.data.get("schema", get_public_schema_name())):
            yield


@job
def read(context, enter=None):
    if enter:
        connection.set_tenant(Client(schema_name=enter))
    with transaction.atomic():
        context.checkpoint(seen=Customer.objects.get().name)
    return [connection.schema_name, Customer.objects.get().name, connection.connection.info.backend_pid]


@job
def find_content_type(enter=None):
    if enter:
        connection.set_tenant(Client(schema_name=enter))
    return ContentType.objects.get_by_natural_key("sales", "order").id
