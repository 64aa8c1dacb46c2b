"""A project with a second admin site."""

from django.contrib import admin
from django.urls import path

from django_quartz.admin import register

site = admin.AdminSite(name="operations")
register(site)

urlpatterns = [path("ops/", site.urls), path("admin/", admin.site.urls)]
