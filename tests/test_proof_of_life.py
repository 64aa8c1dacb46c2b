"""What counts as proof that a node's processes have gone, and what doesn't."""

import os
import shutil
import signal
import subprocess
import sys
import time

import pytest

from django_quartz import proof_of_life
from tests.processes import ROOT
from tests.support import wait_until

fcntl = pytest.importorskip("fcntl")
needs_root = pytest.mark.skipif(os.geteuid() != 0, reason="only root can make another user's files")


@pytest.fixture
def folder(tmp_path, monkeypatch):
    folder = tmp_path / f"django-quartz-nodes-{os.geteuid()}"
    monkeypatch.setattr(proof_of_life, "_path", lambda: folder)
    return folder


@pytest.fixture
def start(folder):
    """Starts a process that runs some code, and then waits until its input is closed."""
    processes = []

    def start(code):
        program = f"import os\nfrom django_quartz.proof_of_life import *\n{code}\nprint()\nos.read(0, 1)"
        environment = os.environ | {"TMPDIR": str(folder.parent), "PYTHONPATH": str(ROOT)}
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        processes.append(
            process := subprocess.Popen([sys.executable, "-uc", program], env=environment, **pipes)
        )
        assert process.stdout.readline()
        return process

    yield start
    for process in processes:
        with process:
            process.kill()


def kill(process):
    process.kill()
    process.wait()


def test_a_node_is_gone_once_it_and_its_children_are_but_not_while_frozen(start):
    node, child = start("create('a')"), start("hold('a')")
    node.send_signal(signal.SIGSTOP)
    assert proof_of_life.gone() == set()

    kill(node)
    assert proof_of_life.gone() == set()

    kill(child)
    assert proof_of_life.gone() == {"a"}


def test_what_they_fork_does_not_keep_it_alive(start):
    fork = "\nif not os.fork(): os.read(0, 1); os._exit(0)"
    for process in [start("create('a')" + fork), start("hold('a')" + fork)]:
        kill(process)

    wait_until(lambda: proof_of_life.gone() == {"a"})


def test_two_nodes_in_one_process_leave_each_others_proof_alone(folder, start):
    proof_of_life.create("a")
    proof_of_life.create("b")
    assert proof_of_life.gone() == set()

    proof_of_life.remove("a")

    start("assert not gone()")
    assert os.listdir(folder) == ["b"]
    proof_of_life.remove("b")


def test_a_missing_file_a_copy_and_a_link_are_no_proof(folder, start):
    start("create('a')")
    kill(start("create('b')"))
    shutil.copy(folder / "a", folder / "copy")
    (folder / "link").symlink_to(folder / "b")
    os.mkfifo(folder / "pipe")
    assert proof_of_life.gone() == {"b"}

    (folder / "a").unlink()
    assert proof_of_life.gone() == {"b"}
    (folder / "copy").rename(folder / "a")
    assert proof_of_life.gone() == {"b"}


def test_a_file_of_another_machine_is_no_proof(folder, start):
    kill(start("create('a')"))
    _, *file = (folder / "a").read_text().split(" ")

    (folder / "a").write_text(" ".join(["elsewhere", *file]))

    assert proof_of_life.gone() == set()


def test_a_file_system_that_ignores_locks_gives_no_proof(start):
    start("import fcntl; fcntl.flock = lambda *_: None; create('a')")

    assert proof_of_life.gone() == set()


@pytest.mark.parametrize("flaw", ["link", "writable", "file", pytest.param("owner", marks=needs_root)])
def test_a_folder_that_others_control_is_neither_trusted_nor_written_to(folder, start, flaw):
    kill(start("create('a')"))
    real = folder.rename(folder.with_name("real")) if flaw in ("link", "file") else folder
    if flaw == "link":
        folder.symlink_to(real)
    elif flaw == "file":
        folder.touch()
    elif flaw == "writable":
        folder.chmod(0o777)
    else:
        os.chown(folder, 12345, -1)

    proof_of_life.create("b")
    proof_of_life.remove("a")

    assert proof_of_life.gone() == set()
    assert os.listdir(real) == ["a"]


def test_only_old_files_that_nobody_holds_are_cleared_away(folder, start):
    start("create('frozen')")
    kill(start("create('old'); create('recent')"))
    for name in ("frozen", "old"):
        os.utime(folder / name, (0, time.time() - 2 * 86400))

    proof_of_life.remove_stale()

    assert sorted(os.listdir(folder)) == ["frozen", "recent"]
