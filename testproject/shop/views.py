from datetime import timedelta

from django import forms
from django.contrib import messages
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils import timezone
from django.views.decorators.http import require_POST

from django_quartz import schedule, unschedule
from testproject.shop.jobs import send_reminder
from testproject.shop.models import Member, Order, Report

TIME_TO_PAY = timedelta(seconds=30)


class OrderForm(forms.Form):
    member = forms.CharField(max_length=100)
    total = forms.DecimalField(min_value=0, max_digits=8, decimal_places=2)


class ReportForm(forms.ModelForm):  # type: ignore[type-arg]
    class Meta:
        model = Report
        fields = ["when"]


def orders(request: HttpRequest, form: OrderForm | None = None) -> HttpResponse:
    latest = Order.objects.select_related("member").order_by("-pk")[:20]
    return render(request, "shop/orders.html", {"orders": latest, "form": form or OrderForm()})


@require_POST
def place_order(request: HttpRequest) -> HttpResponse:
    form = OrderForm(request.POST)
    if not form.is_valid():
        return orders(request, form)
    member, _ = Member.objects.get_or_create(name=form.cleaned_data["member"])
    with transaction.atomic():
        order = member.orders.create(total=form.cleaned_data["total"], due_at=timezone.now() + TIME_TO_PAY)
        schedule(send_reminder, order.due_at, data={"order_id": order.pk}, name=f"remind-{order.pk}")
    return redirect("orders")


@require_POST
@transaction.atomic
def pay_order(request: HttpRequest, order_id: int) -> HttpResponse:
    Order.objects.filter(pk=order_id).update(paid=True)
    unschedule(f"remind-{order_id}")
    return redirect("orders")


def choose_report(request: HttpRequest, member_id: int) -> HttpResponse:
    member = get_object_or_404(Member, pk=member_id)
    report = Report.objects.filter(member=member).first() or Report(member=member)
    form = ReportForm(request.POST or None, instance=report)
    if form.is_valid():
        form.save()
        messages.success(request, "Saved.")
        return redirect("report", member_id)
    return render(request, "shop/report.html", {"member": member, "form": form})


@require_POST
def delete_member(request: HttpRequest, member_id: int) -> HttpResponse:
    Member.objects.filter(pk=member_id).delete()
    return redirect("orders")
