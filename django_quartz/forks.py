"""What a forked child mustn't keep of its parent's.

A copy of a socket, a pipe or a locked file keeps it open for as long as the child lives. Others would then
take the node for alive, or find its port in use.
"""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import NoReturn

_withheld: set[int] = set()


def withhold(descriptor: int) -> None:
    """No child gets it, whether it is only forked or runs another program."""
    _withheld.add(descriptor)
    if hasattr(os, "fork"):
        os.set_inheritable(descriptor, False)


def forget(descriptor: int) -> None:
    """Call it before closing one that is withheld, since its number will be used again."""
    _withheld.discard(descriptor)


@contextmanager
def withholding(descriptor: int) -> Iterator[None]:
    withhold(descriptor)
    try:
        yield
    finally:
        forget(descriptor)


def blank(descriptor: int) -> None:
    """Lets go of what it stands for. Its number stays taken, since some object still means to close it."""
    nothing = os.open(os.devnull, os.O_RDWR)
    if nothing != descriptor:
        os.dup2(nothing, descriptor, inheritable=False)
        os.close(nothing)


def exit_as_python_would() -> NoReturn:
    """Ends a child that has come to the end of its job's code, with the exception that is on its way."""
    error, status = sys.exception(), 0
    if isinstance(error, SystemExit):
        status = error.code if isinstance(error.code, int) else int(error.code is not None)
    elif error is not None:
        status = 1
        traceback.print_exception(error)
    with suppress(Exception):
        sys.stdout.flush()
    os._exit(status)


def _blank_withheld() -> None:
    while _withheld:
        blank(_withheld.pop())


if hasattr(os, "fork"):
    os.register_at_fork(after_in_child=_blank_withheld)
