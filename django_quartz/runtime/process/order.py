"""The run that a child is given, and the ending that it gives back, as JSON has them."""

from datetime import datetime
from typing import Any, NamedTuple

from django_quartz.db.dedicated import Owner
from django_quartz.jobs.options import JobOptions
from django_quartz.jobs.outcome import Instruction, Next, Status
from django_quartz.store.ending import Ending
from django_quartz.store.firing import Firing, Origin


class Order(NamedTuple):
    firing: Firing
    #: Whose its database sessions are.
    owner: Owner
    #: By alias, the databases that the node uses. In a test they aren't those of the settings.
    databases: dict[str, str]
    #: Where the node has its target from, which `django.setup()` may not import.
    module: str
    #: The classes of the listeners that the node would call.
    listeners: list[str]
    max_refires: int
    #: How the job's own use of multiprocessing would start children on the node.
    start_method: str | None
    #: The node's at its start. A job on a thread may have changed it for the moment.
    directory: str
    #: The errors that the node and its earlier children have mailed of late.
    quiet_until: dict[str, float]
    #: If it has been asked to stop already.
    stop_cause: str | None = None

    def to_json(self) -> Any:
        return self._replace(owner=vars(self.owner))  # type: ignore[arg-type]

    @classmethod
    def from_json(cls, value: Any) -> "Order":
        order: Any = cls._make(value)
        firing = _with_times(Firing._make(order.firing))
        origin = firing.origin and _with_times(Origin._make(firing.origin))
        firing = firing._replace(origin=origin, options=JobOptions._make(firing.options))
        return cls._make(order._replace(firing=firing, owner=Owner(**order.owner)))


def ending_to_json(ending: Ending) -> Any:
    instruction = ending.instruction
    return ending._replace(instruction=instruction._replace(next=instruction.next.name))  # type: ignore[arg-type]


def ending_from_json(value: Any) -> Ending:
    ending = _with_times(Ending._make(value))
    status, reason, action, delay = ending.instruction
    return Ending._make(ending._replace(instruction=Instruction(Status(status), reason, Next[action], delay)))


def _with_times(row: Any) -> Any:
    names = [name for name, hint in row.__annotations__.items() if hint in (datetime, datetime | None)]
    texts = {name: getattr(row, name) for name in names}
    return row._replace(**{name: datetime.fromisoformat(text) for name, text in texts.items() if text})
