"""The settings of a process that a test starts. See `tests.processes.environment`."""

import json
import os

from tests.settings import *  # noqa: F403
from tests.settings import INSTALLED_APPS

_overrides = json.loads(os.environ["TEST_SETTINGS"])
INSTALLED_APPS = [*INSTALLED_APPS, *_overrides.pop("EXTRA_APPS")]
DEBUG = False
globals().update(_overrides)
