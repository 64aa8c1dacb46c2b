"""The error for a schedule or calendar that can't be used."""

import reprlib

from .wording import capitalised

_short = reprlib.Repr()
_short.maxstring = _short.maxother = 80


class InvalidSchedule(ValueError):
    """A schedule or calendar that can't be used. `field` is the name of the argument at fault.

    `reason` is for beside a form's field: the message without the argument's name in front, and without
    the advice that only helps `in_code`.
    """

    def __init__(self, message: str, field: str | None = None, *, in_code: str = "") -> None:
        super().__init__(f"{message} {in_code}".strip())
        self.field = field
        self.reason = capitalised(message.removeprefix(f"{field}: "))


def shown(value: object) -> str:
    """A user's value for a message: short, and free of characters that a database would refuse."""
    try:
        return _short.repr(value)
    except ValueError:  # Python won't print an integer of thousands of digits.
        return "a huge number"
