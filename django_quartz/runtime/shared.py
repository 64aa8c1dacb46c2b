import os
import threading
from dataclasses import dataclass, field

from django_quartz.clock import Clock
from django_quartz.conf import Config
from django_quartz.runtime.hooks import Listeners


def _working_directory() -> str:
    try:
        return os.getcwd()
    except FileNotFoundError:
        return os.curdir


@dataclass
class Runtime:
    """What all the threads and runs of one scheduler share."""

    config: Config
    clock: Clock
    listeners: Listeners
    jobs_executed: int = 0
    directory: str = field(default_factory=_working_directory)
    _lock: threading.Lock = field(default_factory=threading.Lock)

    def count_job(self) -> None:
        with self._lock:
            self.jobs_executed += 1
