"""What a forked child mustn't keep of its parent's.

A copy of a socket, a pipe or a locked file keeps it open for as long as the child lives. Others would then
take the node for alive, or find its port in use.
"""

import os

_withheld: set[int] = set()


def withhold(descriptor: int) -> None:
    """No child gets it, whether it is only forked or runs another program."""
    _withheld.add(descriptor)
    if hasattr(os, "fork"):
        os.set_inheritable(descriptor, False)


def forget(descriptor: int) -> None:
    """Call it before closing one that is withheld, since its number will be used again."""
    _withheld.discard(descriptor)


def blank(descriptor: int) -> None:
    """Lets go of what it stands for. Its number stays taken, since some object still means to close it."""
    nothing = os.open(os.devnull, os.O_RDWR)
    if nothing != descriptor:
        os.dup2(nothing, descriptor, inheritable=False)
        os.close(nothing)


def _blank_withheld() -> None:
    while _withheld:
        blank(_withheld.pop())


if hasattr(os, "fork"):
    os.register_at_fork(after_in_child=_blank_withheld)
