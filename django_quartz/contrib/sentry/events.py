"""What Sentry hears of a failed run: one event, with tags, and without variables or secrets."""

from functools import partial
from typing import Any, Protocol

import sentry_sdk
from sentry_sdk.utils import safe_repr

from django_quartz.jobs.outcome import Status
from django_quartz.jobs.secret_values import SecretValues
from django_quartz.models import Execution
from django_quartz.runtime.hooks import FailedRun

#: What Sentry files an event by.
_LABELS = ("environment", "release", "server_name", "platform", "level", "logger")


class RunTimedOut(Exception):
    pass


class RunLost(Exception):
    pass


class _Run(Protocol):
    @property
    def job_key(self) -> str: ...

    @property
    def trigger_key(self) -> str: ...

    @property
    def execution_id(self) -> int: ...

    @property
    def attempt(self) -> int: ...


def prepare(scope: sentry_sdk.Scope, run: _Run, secrets: SecretValues) -> None:
    _tag(scope, run.job_key, run.trigger_key, run.execution_id, run.attempt)
    scope.add_event_processor(partial(_scrub, secrets))


def capture_failure(run: FailedRun) -> None:
    error = run.error
    if run.status == Status.TIMED_OUT or error is None:
        error = RunTimedOut(run.reason)
        error.__cause__ = run.error
    with sentry_sdk.new_scope() as scope:
        prepare(scope, run.firing, run.secrets)
        scope.set_tag("quartz.status", run.status.value)
        if error.__traceback__ is None:  # Sentry would group it by its message, or by where the run was.
            scope.fingerprint = [type(error).__name__, run.firing.target]
        sentry_sdk.capture_exception(error)


def capture_lost(run: Execution) -> None:
    with sentry_sdk.new_scope() as scope:
        _tag(scope, run.job_key, run.trigger_key, run.pk, run.attempt)
        scope.add_event_processor(partial(_scrub, SecretValues()))
        scope.set_tag("quartz.status", run.status)
        scope.fingerprint = [RunLost.__name__, run.job.target if run.job else run.job_key]
        sentry_sdk.capture_exception(RunLost(run.reason))


def _tag(scope: sentry_sdk.Scope, job_key: str, trigger_key: str, run_id: int, attempt: int) -> None:
    tags = {"job": job_key, "trigger": trigger_key, "run": run_id, "attempt": attempt}
    for name, value in tags.items():
        scope.set_tag(f"quartz.{name}", str(value)[:200])  # Sentry refuses a longer one.


def drop_our_parameters(event: Any) -> None:
    """From the breadcrumbs of queries on our tables, which may have written any job's data."""
    for crumb in event.get("breadcrumbs", {}).get("values", ()):
        if crumb.get("category") == "query" and "django_quartz_" in str(crumb.get("message")):
            crumb.pop("data", None)


def drop_variables(event: Any) -> None:
    """A job's parameters are its data, and our own frames hold all of it."""
    if "exception" not in event and "type" not in event:
        # Or the SDK would add the current stack, with its variables, after this.
        event.setdefault("threads", {"values": []})
    for section in ("exception", "threads"):
        for each in event.get(section, {}).get("values", ()):
            for frame in (each.get("stacktrace") or {}).get("frames", ()):
                frame.pop("vars", None)


def _scrub(secrets: SecretValues, event: Any, _hint: Any) -> Any:
    drop_variables(event)
    if not secrets or event.get("type") == "check_in":
        return event
    # A user name among credentials may also be the job's name, or the environment's.
    hidden = _hidden(event, secrets) | {name: event[name] for name in _LABELS if name in event}
    our_tags = {name: tag for name, tag in event.get("tags", {}).items() if name.startswith("quartz.")}
    return hidden | {"tags": hidden.get("tags", {}) | our_tags}


def _hidden(value: Any, secrets: SecretValues, depth: int = 0) -> Any:
    """An event isn't JSON yet: it has whatever was logged or set as an extra."""
    if isinstance(value, dict) and depth < 20:
        return {key: _hidden(item, secrets, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple) and depth < 20:
        return [_hidden(item, secrets, depth + 1) for item in value]
    text = value if isinstance(value, str) else safe_repr(value)
    hidden = secrets.hide(text)
    return value if hidden == text else hidden
