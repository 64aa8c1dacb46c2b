"""In a form, a stored secret is a numbered mark. So it can be moved or renamed without being sent."""

import json
import re
from typing import Any, NamedTuple

from django.utils.crypto import salted_hmac
from django.utils.translation import gettext as _

from django_quartz.jobs.secrets import MASK, Path, find_secrets, holds_mask, masked, swap_secrets
from django_quartz.jobs.values import ABSENT
from django_quartz.validation import invalid

MARK = re.compile("••••([0-9]{0,9})••••")


class Place(NamedTuple):
    path: Path
    #: Digests of the secret, and of what is visible under its key. Only the server can make them.
    secret: str
    surroundings: str


class SecretMarks:
    """The marks of one page. A secret that has changed since the page was opened gets a new number."""

    def __init__(self, stored: dict[str, Any], owner: str, places: list[Any]) -> None:
        self._stored, self._owner = stored, owner
        self.places = [Place(tuple(path), *digests) for path, *digests in places]
        self._numbers = {place[:2]: number for number, place in enumerate(self.places, start=1)}
        self._found: dict[str, dict[Place, Any]] = {}

    def marked(self, key: str) -> Any:
        """What is stored under this key, as the form shows it."""
        if key not in self._stored:
            return ABSENT
        marks = {place.path: self._mark(place) for place in self._secrets_under(key)}
        return swap_secrets({key: self._stored[key]}, lambda path, secret: marks[path])[key]

    def restored(self, typed: dict[str, Any]) -> dict[str, Any]:
        """What to store for these keys."""
        return {key: value if value is ABSENT else self._restored(key, value) for key, value in typed.items()}

    def _restored(self, key: str, typed: Any) -> Any:
        value = self._filled(key, typed)
        if holds_mask({key: value}):
            raise _refusal(key, _("“%(key)s” has dots where a secret belongs. Type it in their place."))
        # Text that has always had such dots may keep them.
        has_stray_mark = _marks_in(value) - _marks_in(self._stored.get(key))
        if has_stray_mark or _outline(key, value) != _outline(key, typed):
            raise _refusal(
                key,
                _(
                    "“%(key)s” isn't named like a secret, so the hidden value would be shown. "
                    "Give it a name such as “api_token”, or type the value in place of the dots."
                ),
            )
        return value

    def _mark(self, place: Place) -> str:
        if place[:2] not in self._numbers:
            self.places.append(place)
            self._numbers[place[:2]] = len(self.places)
        return f"••••{self._numbers[place[:2]]}••••"

    def _secrets_under(self, key: str) -> dict[Place, Any]:
        if key not in self._found:
            item = {key: self._stored.get(key)}
            surroundings = self._digest(masked(item))
            self._found[key] = {
                Place(path, self._digest([key, secret]), surroundings): secret
                for path, secret in find_secrets(item).items()
            }
        return self._found[key]

    def _digest(self, value: Any) -> str:
        text = json.dumps(value, sort_keys=True)
        return salted_hmac(f"{__name__} {self._owner}", text, algorithm="sha256").hexdigest()[:12]

    def _filled(self, key: str, typed: Any) -> Any:
        if isinstance(typed, dict):
            return {name: self._filled(key, item) for name, item in typed.items()}
        if isinstance(typed, list):
            return [self._filled(key, item) for item in typed]
        if not isinstance(typed, str):
            return typed
        if MARK.fullmatch(typed):
            return self._secret_for(key, typed)
        return swap_secrets(typed, lambda path, part: str(self._secret_for(key, part)))

    def _secret_for(self, key: str, text: str) -> Any:
        """Any text but one of this page's marks stands for itself."""
        mark = MARK.fullmatch(text)
        if not mark or not 1 <= int(mark[1] or 0) <= len(self.places):
            return text
        then = self.places[int(mark[1]) - 1]
        now = self._secrets_under(str(then.path[0]))
        here = next((place for place in now if place.path == then.path), None)
        is_in_list = any(isinstance(step, int) for step in then.path)
        if here and not is_in_list:
            return now[here]
        # Someone may have reordered the list meanwhile, or else have replaced the secret.
        for place, secret in now.items():
            if place.secret == then.secret:
                return secret
        if here and here.surroundings == then.surroundings:
            return now[here]
        raise _refusal(
            key,
            _(
                "A hidden value in “%(key)s” was changed or removed after you opened this page. "
                "Type it in place of the dots, or open the page again."
            ),
        )


def _marks_in(value: Any) -> set[str]:
    return set(MARK.findall(json.dumps(value, ensure_ascii=False)))


def _outline(key: str, value: Any) -> str:
    """What a page would show of it, whatever the numbers of its marks."""
    return MARK.sub(MASK, json.dumps(masked({key: value}), ensure_ascii=False))


def _refusal(key: str, message: str) -> Exception:
    return invalid("data", message % {"key": key})
