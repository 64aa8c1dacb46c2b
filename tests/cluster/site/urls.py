from django.urls import path

from django_quartz.contrib.health import health_view

urlpatterns = [path("health/", health_view)]
