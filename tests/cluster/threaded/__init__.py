"""An app that starts a thread as it loads, as some logging and tracing set-ups do."""

import threading

thread = threading.Thread(target=threading.Event().wait, name="exporter", daemon=True)
thread.start()
