"""Ways to tell the nodes "look now". Polling finds everything anyway; these only make it prompt."""

import selectors
import socket
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from django.conf import settings

from django_quartz import forks
from django_quartz.conf import multicast_endpoint
from django_quartz.db import notifications, sessions
from django_quartz.log import logger

_PACKET = b"django_quartz"
_RETRY_SECONDS = 1.0


def notify_nodes(**_: object) -> None:
    if notifications.can_notify():
        notifications.notify()
    if address := getattr(settings, "QUARTZ", {}).get("MULTICAST_ADDRESS"):
        with suppress(OSError), socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as sender:
            sender.setblocking(False)
            sender.sendto(_PACKET, multicast_endpoint(address))


class Notifier:
    """Waits on a source of notifications, and opens it again whenever it fails."""

    #: The rest after each look, which bounds what a flood can cost.
    rest = 0.02

    def __init__(self, look: Callable[[], None]) -> None:
        self._look = look
        self._closed, self._closer = socket.socketpair()

    def run(self) -> None:
        has_failed = False
        with self._closed:
            while True:
                try:
                    self._listen()
                    return
                except Exception as error:
                    if not has_failed:
                        logger.warning("Can't listen for notifications, and is only polling: %s", error)
                    has_failed = True
                    sessions.disconnect()
                if self._wait([], _RETRY_SECONDS):
                    return

    def close(self) -> None:
        # Closing alone would go unnoticed while a process that a job forked has a copy.
        with self._closer, suppress(OSError):
            self._closer.shutdown(socket.SHUT_WR)

    def _listen(self) -> None:
        raise NotImplementedError

    def _relay(self, source: Any, drain: Callable[[], bool], patience: float | None = None) -> None:
        """Drains the source whenever it has something, or has had nothing for `patience` seconds."""
        self._look()  # For whatever was sent while nobody listened.
        while not self._wait([source], patience):
            if drain():
                self._look()
            if self._wait([], self.rest):
                return

    def _wait(self, sources: list[Any], seconds: float | None) -> bool:
        """Returns whether the notifier has been closed."""
        with selectors.DefaultSelector() as selector:  # select() refuses descriptors above 1023.
            for source in (self._closed, *sources):
                selector.register(source, selectors.EVENT_READ)
            return any(key.fileobj is self._closed for key, _ in selector.select(seconds))


class PostgresNotifier(Notifier):
    def __init__(self, look: Callable[[], None], node_timeout: float) -> None:
        super().__init__(look)
        #: What the watchdog's wait leaves of the timeout.
        self._patience = node_timeout / 5

    def _listen(self) -> None:
        subscription = notifications.listen()
        if subscription is None:
            return

        def drain() -> bool:
            if subscription.drain():
                return True
            subscription.renew()  # A connection that has fallen silent looks like one with no news.
            return subscription.drain()

        self._relay(subscription, drain, self._patience)


class MulticastNotifier(Notifier):
    rest = 0.1

    def __init__(self, look: Callable[[], None], address: str) -> None:
        super().__init__(look)
        self._group, self._port = multicast_endpoint(address)

    def _listen(self) -> None:
        with (
            socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as receiver,
            forks.withholding(receiver.fileno()),
        ):
            receiver.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            receiver.bind((self._group, self._port))
            membership = socket.inet_aton(self._group) + socket.inet_aton("0.0.0.0")
            receiver.setsockopt(socket.IPPROTO_IP, socket.IP_ADD_MEMBERSHIP, membership)
            receiver.setblocking(False)
            self._relay(receiver, lambda: _drain(receiver))


def _drain(receiver: socket.socket) -> bool:
    heard = False
    with suppress(BlockingIOError):
        for _ in range(1000):
            heard |= receiver.recv(len(_PACKET) + 1) == _PACKET
    return heard
