from collections.abc import Mapping
from typing import TYPE_CHECKING

from django_quartz.validation import suggestion

if TYPE_CHECKING:
    from django_quartz.models import Execution


class Upstream(dict[str, "Execution"]):
    """`context.upstream`, which says why a key is missing."""

    #: The ids of the runs, by the keys that After had when it fired.
    ids: Mapping[str, int] = {}

    def __missing__(self, key: str) -> "Execution":
        if not self.ids:
            raise KeyError(f"No run of {key} set this one off. Run that job, and this one follows it.")
        if key not in self.ids:
            raise KeyError(f"This run doesn't follow {key}.{suggestion(key, self.ids)}")
        for run in self.values():
            if run.pk == self.ids[key]:  # During a deploy, the code may still have the former key.
                return run
        raise KeyError(f"Run #{self.ids[key]} of {key} is no longer in the history. Run that job again.")
