"""A log that jobs write themselves, in a file, so that it doesn't depend on the scheduler under test."""

import json
import os
import time
from collections import defaultdict
from datetime import datetime
from pathlib import Path
from types import SimpleNamespace

from django.conf import settings


class Journal:
    def __init__(self, folder):
        self.folder = Path(folder)
        self._path = self.folder / "journal"
        self._by_event = defaultdict(list)
        self._read_to = 0

    @classmethod
    def of_this_node(cls):
        return cls(settings.CLUSTER_FOLDER)

    def write(self, event, **fields):
        line = json.dumps({"event": event, "at": time.time(), "pid": os.getpid(), **fields}) + "\n"
        with open(self._path, "ab", buffering=0) as file:  # One write, so that lines never interleave.
            file.write(line.encode())

    def read(self, event=None, **fields):
        """The entries so far, in order, or those with these values."""
        with open(self._path, "a+b") as file:
            file.seek(self._read_to)
            unread = file.read()
        whole_lines = unread[: unread.rfind(b"\n") + 1]  # A reader may see half of a write.
        self._read_to += len(whole_lines)
        for entry in map(_parse, whole_lines.splitlines()):
            self._by_event[None].append(entry)
            self._by_event[entry.event].append(entry)
        entries = self._by_event[event]
        return [entry for entry in entries if fields.items() <= vars(entry).items()] if fields else entries[:]

    def open_gate(self, name="gate"):
        (self.folder / name).touch()

    def is_open(self, name="gate"):
        return (self.folder / name).exists()

    def wait_at_gate(self, name="gate"):
        while not self.is_open(name):
            time.sleep(0.02)


def note(event, context, **fields):
    """Writes an entry about this run."""
    Journal.of_this_node().write(
        event,
        run=context.execution_id,
        job=context.job_key.partition(".")[2],
        trigger=context.trigger_key,
        scheduled=context.scheduled_time.isoformat(),
        attempt=context.attempt,
        **fields,
    )


def _parse(line):
    entry = SimpleNamespace(**json.loads(line))
    if hasattr(entry, "scheduled"):
        entry.scheduled = datetime.fromisoformat(entry.scheduled)
    return entry
