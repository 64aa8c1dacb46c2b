from collections.abc import Sequence

from .instants import LATEST, NEVER, SECOND
from .moving import preference
from .placement import Landing
from .track import Track

# Counting stops after this much effort. A step takes in all the fires until the calendar next excludes
# something, and costs 1; moved fires can only be found one at a time, and cost more.
_COUNTING_BUDGET = 400
_SINGLE_MOVED_FIRE = 4


class Fires:
    """All of a trigger's fires."""

    def __init__(self, tracks: Sequence[Track]) -> None:
        self.tracks = tracks

    def first(self, instant: int, limit: int = LATEST) -> Landing:
        if len(self.tracks) == 1:
            return self.tracks[0].first(instant, limit)
        landings = (track.first(instant, limit) for track in self.tracks)
        return min(landings, key=preference, default=(NEVER, NEVER))

    def last(self, known: int, limit: int) -> int:
        """The time of the last fire up to `limit`, or `known` if none is later than that."""
        stride = SECOND
        while (following := self.first(known + 1, limit)[0]) != NEVER:
            # Bisect, but try near the end first: for frequent fires, that is where the answer is.
            middle = max((following + limit + 1) // 2, limit - stride)
            found = self.first(middle, limit)[0]
            known, limit = (following, middle - 1) if found == NEVER else (found, limit)
            stride *= 8
        return known

    def count(self, start: int, limit: int) -> tuple[int, bool]:
        """The number of fires from `start` to `limit`, and whether that is exact or a lower bound."""
        total, budget = 0, _COUNTING_BUDGET
        while (fire := self.first(start, limit)[0]) != NEVER:
            if budget <= 0:
                return total + 1, fire == limit
            count, start = (
                self.tracks[0].count_some(fire, limit + 1) if len(self.tracks) == 1 else (1, fire + 1)
            )
            total += count
            budget -= _SINGLE_MOVED_FIRE if start == fire + 1 else 1
        return total, True
