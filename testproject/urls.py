from django.contrib import admin
from django.urls import path

from testproject.shop import views

urlpatterns = [
    path("", views.orders, name="orders"),
    path("orders/", views.place_order, name="place-order"),
    path("orders/<int:order_id>/pay/", views.pay_order, name="pay-order"),
    path("members/<int:member_id>/report/", views.choose_report, name="report"),
    path("members/<int:member_id>/delete/", views.delete_member, name="delete-member"),
    path("admin/", admin.site.urls),
]
