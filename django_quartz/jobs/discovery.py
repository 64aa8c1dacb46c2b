"""Fills the registry at start-up, from each app's `jobs` module and from QUARTZ["JOBS"]."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any

from django.conf import settings
from django.utils.module_loading import autodiscover_modules

from django_quartz.jobs.adapters import COMMAND_PREFIX, command_target, import_member, method_target
from django_quartz.jobs.base import configured
from django_quartz.jobs.decorator import target_for
from django_quartz.jobs.registry import registry
from django_quartz.jobs.target import Target

_from_settings: set[str] = set()


def discover() -> None:
    autodiscover_modules("jobs")
    register_settings_targets()


def register_settings_targets() -> None:
    while _from_settings:
        registry.discard(_from_settings.pop())
    # The system checks report whatever fails here, by name.
    with suppress(AttributeError):
        for entry in getattr(settings, "QUARTZ", {}).get("JOBS", {}).values():
            with suppress(Exception):
                register_entry(entry)


def register_entry(entry: Mapping[str, Any]) -> Target:
    """The target of an entry of JOBS. Settings are code, so this is the one place that imports a path."""
    reference = entry["target"]
    known = registry.get(reference) if isinstance(reference, str) else None
    target = known or _load(reference)
    if registry.get(target.path) is None:
        _from_settings.add(target.path)
    target = registry.get(target.path) or target
    aliases = [*target.aliases, *configured(target, {"aliases": entry.get("aliases", ())}).aliases]
    target = replace(target, aliases=tuple(dict.fromkeys(aliases)))
    if target != known:
        registry.add(target)
    return target


def _load(reference: Any) -> Target:
    if not isinstance(reference, str):
        return target_for(reference)
    if reference.startswith(COMMAND_PREFIX):
        return command_target(reference)
    code, owner = import_member(reference)
    if owner is not None:
        return method_target(owner, reference.rpartition(".")[2], reference)
    # It may have registered itself on import, under the path where it is defined.
    return next((target for target in registry if target.source is code), None) or target_for(code, reference)
