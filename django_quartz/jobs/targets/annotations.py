"""Holds data against the annotations of a target's parameters."""

import inspect
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from types import SimpleNamespace
from typing import Any, get_type_hints

from django_quartz.jobs.data_types import MISFIT, CannotTravel, DataType, data_type, optional
from django_quartz.jobs.values import ABSENT, TYPED, UnstorableValue, clean_data, same_json
from django_quartz.validation import invalid


class Annotations:
    def __init__(
        self,
        function: Any = None,
        parameters: Sequence[inspect.Parameter] = (),
        carried: Collection[type] = TYPED,
    ) -> None:
        self._function, self._parameters, self._carried = function, parameters, carried

    @cached_property
    def types(self) -> dict[str, DataType]:
        """Found on first use, since an annotation may name what its module defines further down."""
        function = inspect.unwrap(getattr(self._function, "func", self._function))  # That of a partial.
        names = getattr(function, "__globals__", {})
        types = {}
        for parameter in self._parameters:
            with suppress(Exception):  # One at a time: a name may be there only for type checkers.
                alone = SimpleNamespace(__annotations__={"it": parameter.annotation})
                # Without locals of its own, a quoted name may mean what it did in another module.
                if found := data_type(get_type_hints(alone, names, {})["it"], self._carried):
                    types[parameter.name] = optional(found) if parameter.default is None else found
        return types

    def read(self, data: Mapping[str, Any]) -> dict[str, Any]:
        """Stored data as arguments. A value that doesn't fit stays as it is."""
        arguments = dict(data)
        for key in self.types.keys() & data.keys():
            with suppress(*MISFIT):
                arguments[key] = self.types[key].read(data[key])
        return arguments

    def write(self, path: str, data: Mapping[str, Any], stored: Mapping[str, Any]) -> dict[str, Any]:
        """`data` with JSON for its typed values. Refuses a misfit that differs from what is `stored`."""
        written = dict(data)
        for key, kind in self.types.items():
            if (value := data.get(key, ABSENT)) is ABSENT:
                continue
            if isinstance(value, list | tuple):
                clean_data({key: value}, typed=True)  # Refuses a huge one without converting all of it.
            try:
                written[key] = kind.write(value)
            except CannotTravel:
                fix = "which its queue can't carry. Give it as text, and convert that in the task"
                raise invalid("data", f"For {key!r}, {path} takes {kind.takes}, {fix}.") from None
            except UnstorableValue as error:
                raise invalid("data", f"For {key!r}: {error}") from None
            except MISFIT:
                if not same_json(value, stored.get(key, ABSENT)):
                    # The value may be a secret, so it isn't quoted.
                    given = f", not a {type(value).__name__}" if isinstance(value, TYPED) else ""
                    raise invalid("data", f"For {key!r}, {path} takes {kind.takes}{given}.") from None
        return written
