"""Proof that a node's processes have gone from this machine.

Each of them holds a shared lock on a file that is named after the node's token. The system lets go of it
however they end, and keeps it while they are frozen. So a file that can be locked outright is proof.
Nothing else is: not a missing file, a copy, or one that was locked on another machine. Without proof, as on
Windows or a read-only disk, a node is judged by its silence.
"""

import os
import socket
import sys
import tempfile
import time
from collections.abc import Container, Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cache
from pathlib import Path

from django_quartz import forks
from django_quartz.log import logger

if sys.platform != "win32":
    import fcntl

#: A file that its node hasn't renewed for so long, and that nobody holds, was left behind.
_STALE_SECONDS = 24 * 3600
_held: dict[str, int] = {}


def create(token: str) -> None:
    """For the node itself, before it joins."""
    try:
        with _opened(token, os.O_CREAT | os.O_EXCL) as descriptor:
            fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            with _opened(token) as other:
                if _can_lock_outright(other):
                    raise OSError("Its file system ignores locks.")
            os.write(descriptor, _identity(descriptor))
            _keep(token, descriptor)
    except OSError as error:
        logger.debug("If this node dies, only its silence will show it. The temporary folder: %s", error)


def hold(token: str) -> None:
    """For a child of the node, before it is given work: the node isn't gone until this process is.

    The processes that this one forks or starts don't count.
    """
    with suppress(OSError), _opened(token) as descriptor:
        fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
        _keep(token, descriptor)


def renew(token: str) -> None:
    """Keeps the file from being cleaned away as old."""
    with suppress(OSError, KeyError):
        os.utime(_held[token])


def remove(token: str) -> None:
    """Once the node has left the cluster, or has been taken out of it."""
    with suppress(OSError), _folder() as folder:
        os.unlink(token, dir_fd=folder)
    if token in _held:
        descriptor = _held.pop(token)
        forks.forget(descriptor)
        os.close(descriptor)


def gone(besides: Container[str] = ()) -> set[str]:
    """The tokens of the nodes that have ended here without leaving, whichever database they were on."""
    tokens = set()
    with suppress(OSError), _folder() as folder:
        for token in os.listdir(folder):
            with suppress(OSError):
                if token not in _held and token not in besides and _is_gone(token):
                    tokens.add(token)
    return tokens


def remove_stale() -> None:
    """The files of nodes that no neighbour took for dead, since another machine did or nobody came."""
    with suppress(OSError), _folder() as folder:
        for token in os.listdir(folder):
            with suppress(OSError), _opened(token) as descriptor:
                is_old = time.time() - os.fstat(descriptor).st_mtime > _STALE_SECONDS
                if is_old and _can_lock_outright(descriptor):
                    os.unlink(token, dir_fd=folder)


def _is_gone(token: str) -> bool:
    with _opened(token) as descriptor:
        # In this order, so as not to be in the way of a node that has yet to lock its new file.
        return os.read(descriptor, 1000) == _identity(descriptor) and _can_lock_outright(descriptor)


def _can_lock_outright(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    fcntl.flock(descriptor, fcntl.LOCK_UN)
    return True


def _identity(descriptor: int) -> bytes:
    """Which file this is, and whose locks it has. Containers share their host's."""
    try:
        system = Path("/proc/sys/kernel/random/boot_id").read_text().strip()
    except FileNotFoundError:
        system = socket.gethostname()
    file = os.fstat(descriptor)
    # A container's files may have another device number each time that it starts.
    file_system = os.fstatvfs(descriptor).f_fsid or file.st_dev
    return f"{system} {file_system} {file.st_ino}\n".encode()


def _keep(token: str, descriptor: int) -> None:
    _held[token] = os.dup(descriptor)  # The lock lasts as long as any copy.
    forks.withhold(_held[token])


@contextmanager
def _opened(token: str, flags: int = 0) -> Iterator[int]:
    with ExitStack() as stack:
        folder = stack.enter_context(_folder(create=bool(flags)))
        descriptor = os.open(token, flags | os.O_RDWR | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=folder)
        stack.callback(os.close, descriptor)
        yield descriptor


@contextmanager
def _folder(*, create: bool = False) -> Iterator[int]:
    """Anyone may have put something under its name, so it is checked once it is open."""
    if sys.platform == "win32":
        raise OSError("Windows has no shared file locks.")
    if create:
        _path().mkdir(0o700, exist_ok=True)
    folder = os.open(_path(), os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
    try:
        found = os.fstat(folder)
        if found.st_uid != os.geteuid() or found.st_mode & 0o022:
            raise PermissionError(f"Other users may write to {_path()}.")
        yield folder
    finally:
        os.close(folder)


@cache
def _path() -> Path:
    return Path(tempfile.gettempdir(), f"django-quartz-nodes-{os.geteuid()}")


if hasattr(os, "fork"):
    os.register_at_fork(after_in_child=_held.clear)
