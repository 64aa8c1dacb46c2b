import os
import stat
import subprocess
import sys

import pytest

from django_quartz import forks

pytestmark = pytest.mark.skipif(not hasattr(os, "fork"), reason="Needs fork.")


def is_pipe_in_child(descriptor):
    if not (child := os.fork()):
        os._exit(stat.S_ISFIFO(os.fstat(descriptor).st_mode))
    return bool(os.waitpid(child, 0)[1])


def test_a_child_gets_no_descriptor_that_is_withheld_until_it_is_forgotten():
    reading, writing = os.pipe()
    os.set_inheritable(writing, True)

    forks.withhold(writing)
    assert (is_pipe_in_child(reading), is_pipe_in_child(writing)) == (True, False)
    program = [sys.executable, "-c", f"import os; os.fstat({writing})"]
    assert b"Bad file descriptor" in subprocess.run(program, close_fds=False, capture_output=True).stderr

    forks.forget(writing)
    assert is_pipe_in_child(writing)
    os.close(reading)
    os.close(writing)
