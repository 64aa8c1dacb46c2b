"""A network namespace with nothing but loopback, so that no multicast packet can leave the test."""

import subprocess
from contextlib import contextmanager

import pytest

_SET_UP = "ip link set lo up multicast on && ip route add 224.0.0.0/4 dev lo && echo ready && exec cat"


@contextmanager
def isolated_network():
    """Yields the prefix that runs a command in it."""
    command = [
        "unshare",
        "--user",
        "--map-root-user",
        "--net",
        "sh",
        "-c",
        f"PATH=$PATH:/usr/sbin; {_SET_UP}",
    ]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    with subprocess.Popen(command, text=True, **pipes) as holder:
        if (answer := holder.stdout.readline().strip()) != "ready":
            pytest.skip(f"no network namespace can be made here: {answer}")
        yield ["nsenter", f"--target={holder.pid}", "--user", "--net", "--preserve-credentials"]
