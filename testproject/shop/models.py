from django.db import models


class Member(models.Model):
    name = models.CharField(max_length=100, unique=True)
    points = models.PositiveIntegerField(default=0)

    def __str__(self) -> str:
        return self.name


class Order(models.Model):
    member = models.ForeignKey(Member, models.CASCADE, related_name="orders")
    total = models.DecimalField(max_digits=8, decimal_places=2)
    due_at = models.DateTimeField()
    paid = models.BooleanField(default=False)
    reminders_sent = models.PositiveIntegerField(default=0)

    def __str__(self) -> str:
        return f"Order {self.pk}"


class Product(models.Model):
    code = models.CharField(max_length=20, unique=True)

    def __str__(self) -> str:
        return self.code
