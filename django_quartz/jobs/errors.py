class JobExecutionError(Exception):
    """Fails a run and tells the scheduler what to do next. The first true flag, in this order, wins."""

    def __init__(
        self,
        cause: BaseException | str | None = None,
        *,
        refire_immediately: bool = False,
        unschedule_firing_trigger: bool = False,
        unschedule_all_triggers: bool = False,
    ) -> None:
        super().__init__(*(() if cause is None else (cause,)))
        self.cause = cause
        self.refire_immediately = refire_immediately
        self.unschedule_firing_trigger = unschedule_firing_trigger
        self.unschedule_all_triggers = unschedule_all_triggers
        if isinstance(cause, BaseException):
            self.__cause__ = cause


class JobStopped(BaseException):
    """Ends a run that was asked to stop. Like KeyboardInterrupt, it passes through `except Exception`."""
