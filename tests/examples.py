"""The examples in the README and the docs."""

import re
import subprocess
import threading

from tests.processes import ROOT


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.MULTILINE | re.DOTALL)


def file_of(block):
    """The file that a block names in its first line, if it does."""
    found = re.match(r"# (\S+\.py)", block)
    return found and found[1]


def follow_the_readme(python, folder):
    """Makes a new project as the README says, and returns what its scheduler prints up to the first run."""

    def run(*arguments):
        subprocess.run([python, *arguments], cwd=folder, env={}, check=True, capture_output=True)

    run("-m", "django", "startproject", "site_of_mine", ".")
    run("manage.py", "startapp", "shop")
    settings = folder / "site_of_mine" / "settings.py"
    settings.write_text(settings.read_text() + 'INSTALLED_APPS += ["shop"]\n')
    for block in blocks("README.md", "python"):
        with (settings if file_of(block) == "settings.py" else folder / file_of(block)).open("a") as file:
            file.write(block)
    migrate, runscheduler = (line.split()[1:] for line in blocks("README.md", "sh")[1].splitlines())
    run(*migrate)
    command, output = [python, *runscheduler], ""
    with subprocess.Popen(command, cwd=folder, env={}, stdout=subprocess.PIPE, text=True) as node:
        watchdog = threading.Timer(60, node.kill)
        watchdog.start()
        for line in node.stdout:
            output += line
            if "say_hello #" in line:
                node.terminate()
        watchdog.cancel()
    assert node.returncode == 0, output
    return output
