"""The fork server imports this, so that every child begins with the project loaded.

If that can't be done safely, the server exits, and the node starts each child from nothing.
"""

import gc
import json
import os
import sys
import threading

from django_quartz.runtime.process import entry

os.setsid()  # A signal to the node's process group must leave the runs time to end.
sys.path[:] = json.loads(os.environ[entry.PATH_VARIABLE])
try:
    entry.load_project()
except Exception as error:
    sys.exit(f"django_quartz can't load the project ahead of its runs' processes: {error!r}")
if others := [thread.name for thread in threading.enumerate() if thread is not threading.main_thread()]:
    sys.exit(f"django_quartz won't fork a project that starts threads as it loads: {', '.join(others)}.")
gc.freeze()  # Or a child's first collection would copy every page.
