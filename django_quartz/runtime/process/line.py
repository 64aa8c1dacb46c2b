"""What passes between a node and a run's process. Each message is JSON: a kind, and a value."""

import json
import multiprocessing
import sys
from collections.abc import Iterator
from datetime import datetime
from multiprocessing.connection import Connection
from typing import Any, NamedTuple

from django_quartz import forks

#: How often the keeper asks after the node, and the child sends its latest progress.
TICK_SECONDS = 0.1
#: Letters of the log in one message. A pipe takes up to 4 KB whole, whatever interrupts or joins the writer.
_LETTERS_AT_ONCE = 600


class Line(NamedTuple):
    """One side's ends of the pipes."""

    #: Both ways: the order, a stop request, and the ending.
    talk: Connection
    #: To the node, from any of the run's threads and forks: its log and progress.
    reports: Connection
    #: To the node, as plain text: what faulthandler writes.
    stacks: Connection
    #: Both ways, with the keeper: whether the node is there, and how the process ended.
    keeper: Connection

    def withhold_from_forks(self) -> None:
        for descriptor in self._descriptors():
            forks.withhold(descriptor)

    def share_reports_with_forks(self) -> None:
        if sys.platform != "win32":
            forks.forget(self.reports.fileno())

    def close(self) -> None:
        for descriptor in self._descriptors():
            forks.forget(descriptor)
        for end in self:
            end.close()

    def _descriptors(self) -> list[int]:
        return [] if sys.platform == "win32" else [end.fileno() for end in self if not end.closed]


def open_line() -> tuple[Line, Line]:
    """The node's ends, and the child's."""
    pipes = [multiprocessing.Pipe(duplex) for duplex in (True, False, False, True)]
    node, child = Line._make(pipe[0] for pipe in pipes), Line._make(pipe[1] for pipe in pipes)
    node.withhold_from_forks()
    child.withhold_from_forks()
    return node, child


def send(end: Connection, kind: str, value: Any = None) -> None:
    text = json.dumps([kind, value], ensure_ascii=False, default=datetime.isoformat)
    end.send_bytes(text.encode(errors="surrogatepass"))


def receive(end: Connection) -> tuple[str, Any]:
    kind, value = json.loads(end.recv_bytes())
    return kind, value


def pieces(text: str) -> Iterator[str]:
    for start in range(0, len(text), _LETTERS_AT_ONCE):
        yield text[start : start + _LETTERS_AT_ONCE]
