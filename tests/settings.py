import os
import tempfile

from testproject.settings import *  # noqa: F403
from testproject.settings import DATABASES, INSTALLED_APPS

SECRET_KEY = "for-tests-only"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
QUARTZ = {}

if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    # A file, because threads and other processes must reach it.
    name = os.path.join(tempfile.gettempdir(), f"django-quartz-tests-{os.getpid()}.sqlite3")
    DATABASES["default"]["TEST"] = {"NAME": name}

if os.environ.get("PORTABLE_WRITER"):
    INSTALLED_APPS = [*INSTALLED_APPS, "tests.servers.apps.PortableWriter"]
