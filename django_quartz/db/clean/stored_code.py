"""The names through which an ordinary statement may run the database's own code, and so do anything."""

import re
import time
from collections.abc import Callable, Iterable
from typing import Generic, TypeVar

T = TypeVar("T")


class Names:
    def __init__(self, names: Iterable[str]) -> None:
        choices = "|".join(re.escape(name.lower()) for name in sorted(names))
        self._pattern = re.compile(rf"(?<![\w$])(?:{choices})(?![\w$])") if choices else None

    def occur_in(self, lowered: Iterable[str]) -> bool:
        return self._pattern is not None and any(map(self._pattern.search, lowered))


def with_their_users(names: set[str], code: list[tuple[str, str]]) -> set[str]:
    """Adds the names whose code uses them, however indirectly, and those whose code we may not see."""
    used = Names(names)
    users = {name for name, text in code if not text or used.occur_in([text])}
    return names if users <= names else with_their_users(names | users, code)


class Lookups(Generic[T]):
    """What was last read of each alias's catalogue, for all threads. It is trusted for about a second."""

    def __init__(self) -> None:
        self._known: dict[str, tuple[T, float]] = {}

    def get(self, alias: str, read: Callable[[], T]) -> T:
        began, known = time.monotonic(), self._known.get(alias)
        if known and began < known[1]:
            return known[0]
        found, now = read(), time.monotonic()
        self._known[alias] = found, now + max(1, 50 * (now - began))  # Longer, where reading is slow.
        return found

    def forget(self, alias: str) -> None:
        self._known.pop(alias, None)
