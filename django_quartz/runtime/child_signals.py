"""Gives the children that jobs fork the default handlers for SIGINT and SIGTERM.

With the node's, or those of the server that it is embedded in, terminate() wouldn't end them.
"""

import os
import signal
import threading
from functools import cache
from typing import Any

_DEFAULTS: dict[int, Any] = {signal.SIGINT: signal.default_int_handler, signal.SIGTERM: signal.SIG_DFL}
_forking = threading.local()


@cache
def reset_signals_in_children() -> None:
    if hasattr(os, "fork"):
        os.register_at_fork(before=_hold_back, after_in_parent=_let_through, after_in_child=_reset)


def _hold_back() -> None:
    """Or a signal that came before the reset would be lost. No job runs on the main thread."""
    is_main = threading.current_thread() is threading.main_thread()
    _forking.mask = None if is_main else signal.pthread_sigmask(signal.SIG_BLOCK, _DEFAULTS)


def _let_through() -> None:
    if _forking.mask is not None:
        signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _reset() -> None:
    if _forking.mask is not None:
        signal.set_wakeup_fd(-1)  # An event loop in the parent would take the child's signals for its own.
        for number, handler in _DEFAULTS.items():
            signal.signal(number, handler)
    _let_through()
