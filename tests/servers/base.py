import glob
import os
import pwd
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

HOST = "127.0.0.1"
_PATIENCE = 120


class Server:
    """Entering starts it in a temporary folder. Leaving stops it and removes the folder."""

    #: The Debian package that has its programs.
    package = ""
    stop_signal = signal.SIGTERM
    crash_signal = signal.SIGKILL

    def __init__(self, **options):
        self.options = options
        self.process = None

    def __enter__(self):
        with ExitStack() as stack:
            self.folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="quartz-server-")))
            if os.geteuid() == 0:
                shutil.chown(self.folder, "nobody")
                self.folder.chmod(0o711)  # In a user namespace, root is a stranger who must reach the socket.
            self.port = stack.enter_context(_reserved_port()).getsockname()[1]
            self._log = stack.enter_context(open(self.folder / "log", "a+"))
            stack.callback(self.crash)
            self.prepare()
            self.start()
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *_):
        self._stack.close()

    def start(self):
        """Returns once it answers."""
        self.process = self._spawn(self.command())
        deadline = time.monotonic() + _PATIENCE
        while not self.answers():
            if self.process.poll() is not None or time.monotonic() > deadline:
                raise RuntimeError(f"{self.package} didn't start:\n{self.log}")
            time.sleep(0.05)

    def stop(self):
        self._end(self.stop_signal)

    def crash(self):
        """Ends it without a shutdown, so that its next start has to recover."""
        self._end(self.crash_signal)

    @property
    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    def prepare(self):
        raise NotImplementedError

    def command(self):
        raise NotImplementedError

    def answers(self):
        raise NotImplementedError

    def run(self, *command):
        if self._spawn(command).wait():
            raise RuntimeError(f"{command[0]} failed:\n{self.log}")

    def _spawn(self, command):
        name, *arguments = command
        folders = [*sorted(glob.glob("/usr/lib/postgresql/*/bin"), reverse=True), "/usr/sbin", "/usr/bin"]
        if not (program := shutil.which(name, path=os.pathsep.join(folders))):
            raise RuntimeError(f"{name} isn't installed. Run `apt-get install {self.package}`.")
        # The servers refuse to run as root. The death signal ends them even if this process is killed.
        nobody = ["--reuid=nobody", f"--regid={pwd.getpwnam('nobody').pw_gid}", "--clear-groups"]
        return subprocess.Popen(
            ["setpriv", "--pdeathsig=KILL", *(nobody if os.geteuid() == 0 else []), program, *arguments],
            cwd=self.folder,
            env={"PATH": os.defpath, "TMPDIR": str(self.folder)},
            stdin=subprocess.DEVNULL,
            stdout=self._log,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )

    def _end(self, number):
        if self.process:
            self.process.send_signal(number)
            self.process.wait(_PATIENCE)


def _reserved_port():
    """Bound but not listening: the server may share it, and nobody else is given it during a restart."""
    holder = socket.socket()
    holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
    holder.bind((HOST, 0))
    return holder
