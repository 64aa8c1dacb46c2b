"""A small shop that shows django_quartz at work. For a developer's own machine only."""

from pathlib import Path
from typing import Any

import environ
from django.core.management.utils import get_random_secret_key

from django_quartz import After, Cron

BASE_DIR = Path(__file__).resolve().parent
env = environ.Env()

DEBUG = env.bool("DEBUG", default=True)
SECRET_KEY = env.str("SECRET_KEY", default="") or get_random_secret_key()
ALLOWED_HOSTS = ["127.0.0.1", "localhost"]

DATABASES = {"default": env.db_url("DATABASE_URL", default=f"sqlite:///{BASE_DIR / 'db.sqlite3'}")}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

INSTALLED_APPS = [
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django_quartz",
    "testproject.shop",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "testproject.middleware.strict_content_security_policy",
]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
ROOT_URLCONF = "testproject.urls"
STATIC_URL = "static/"
TIME_ZONE = "UTC"
USE_TZ = True

QUARTZ: dict[str, Any] = {
    "CALENDARS": {"business": {"tz": "Europe/Berlin", "exclude_weekdays": ["SAT", "SUN"]}},
    "JOBS": {
        "import-catalogue": {"target": "testproject.shop.jobs.ImportCatalogue", "group": "shop"},
        "render-statements": {
            "target": "testproject.shop.jobs.render_statements",
            "group": "shop",
            "process": True,
        },
        "close-books": {
            "target": "testproject.shop.books.Books.close",
            "group": "shop",
            "when": Cron("0 0 18 L * ?", tz="Europe/Berlin"),
            "calendar": "business",
            "on_excluded": "previous",
        },
        # A pipeline: each night one job starts it, two follow that one, and the last follows both.
        "list-orders": {
            "target": "testproject.shop.nightly.list_orders",
            "group": "nightly",
            "when": "0 2 * * *",
        },
        "add-takings": {
            "target": "testproject.shop.nightly.add_takings",
            "group": "nightly",
            "when": After("nightly.list-orders"),
        },
        "count-unpaid": {
            "target": "testproject.shop.nightly.count_unpaid",
            "group": "nightly",
            "when": After("nightly.list-orders"),
        },
        "report": {
            "target": "testproject.shop.nightly.report",
            "group": "nightly",
            "when": After("nightly.add-takings", "nightly.count-unpaid"),
        },
        "clear-sessions": {"target": "command:clearsessions", "when": "@daily"},
    },
}
