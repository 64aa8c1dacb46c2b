from django.db import models
from django_tenants.models import TenantMixin


class Client(TenantMixin):
    pass


class Customer(models.Model):
    name = models.TextField(primary_key=True)

    class Meta:
        db_table = "customer"

    def __str__(self):
        return self.name
