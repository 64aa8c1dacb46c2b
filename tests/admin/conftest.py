import pytest
from django.contrib.auth.models import Permission

from tests.admin.pages import Visitor


@pytest.fixture
def root(admin_client):
    """A superuser."""
    return Visitor(admin_client)


@pytest.fixture
def staff(client, django_user_model):
    """Logs in a member of staff with these permissions."""

    def log_in(*codenames):
        user, _ = django_user_model.objects.get_or_create(username="staff", is_staff=True)
        permissions = Permission.objects.filter(content_type__app_label="django_quartz")
        user.user_permissions.set([permissions.get(codename=codename) for codename in codenames])
        client.force_login(user)
        return Visitor(client)

    return log_in
