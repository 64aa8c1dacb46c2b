class AlreadyScheduled(Exception):
    """The name already has a live trigger, and `replace=True` wasn't given."""


class SchedulerError(RuntimeError):
    """The scheduler can't do what was asked in its present state."""
