"""Targets for workers."""

import os
import subprocess
import sys
import time
from pathlib import Path

from dgcloud.errors import InfrastructureError


def note(path, until=None):
    with Path(path).open("a") as file:
        print(os.getpid(), file=file)
    while until and not Path(until).exists():
        time.sleep(0.01)


def wait_with_child(path):
    child = subprocess.Popen([sys.executable, "-S", "-c", "import time; time.sleep(120)"])
    Path(path).write_text(f"{child.pid}\n")
    child.wait()


def refuse():
    raise InfrastructureError("The phone is gone.", "Plug it in.")
