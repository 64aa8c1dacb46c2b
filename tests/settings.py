import os
import tempfile

from testproject.settings import *  # noqa: F403
from testproject.settings import DATABASES, INSTALLED_APPS, MIDDLEWARE

SECRET_KEY = "for-tests-only"
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
QUARTZ = {}

if DATABASES["default"]["ENGINE"].endswith("sqlite3"):
    # A file, because threads and other processes must reach it.
    name = os.path.join(tempfile.gettempdir(), f"django-quartz-tests-{os.getpid()}.sqlite3")
    DATABASES["default"]["TEST"] = {"NAME": name}

# Each is installed as its own manual says, and no more.
ADMIN_THEME = os.environ.get("ADMIN_THEME", "stock")
if ADMIN_THEME != "stock":
    INSTALLED_APPS = [ADMIN_THEME, *INSTALLED_APPS]
    # The themes' own pages need inline scripts or images.
    MIDDLEWARE = [name for name in MIDDLEWARE if not name.endswith("strict_content_security_policy")]
if ADMIN_THEME == "grappelli":
    ROOT_URLCONF = "tests.admin.grappelli_urls"

if os.environ.get("PORTABLE_WRITER"):
    INSTALLED_APPS = [*INSTALLED_APPS, "tests.servers.apps.PortableWriter"]
