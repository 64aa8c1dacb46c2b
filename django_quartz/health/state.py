from datetime import datetime
from typing import NamedTuple

from django.utils import timezone


class State(NamedTuple):
    """What a job, a trigger, a run or a node is doing."""

    #: One word. For a run that has ended, its status.
    name: str
    #: What the word alone doesn't say.
    sentence: str = ""
    #: Whether someone should see to it.
    is_alarming: bool = False
    #: The run that the sentence is about, if that is another row.
    execution_id: int | None = None


def stamp(instant: datetime) -> str:
    return f"{timezone.localtime(instant):%Y-%m-%d %H:%M:%S %Z}"


def joined(*sentences: str) -> str:
    return " ".join(filter(None, sentences))
