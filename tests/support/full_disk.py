"""A disk that fills at a chosen write, by a file-size limit on a command and on the processes that it has started."""

import os
import sys
from contextlib import suppress
from pathlib import Path

import psutil

VARIABLE = "DGCLOUD_TEST_FULL_DISK"
"""Holds the command's process id, the write at which the disk fills, and the file that counts the writes."""


def fill_at(write, counter, monkeypatch):
    """Call in a process of its own. `counter` gains a byte for each file that is opened for writing."""
    hooks = counter.with_suffix(".hooks")
    hooks.mkdir()
    (hooks / "sitecustomize.py").write_text("from tests.support import full_disk\nfull_disk.count_writes()\n")
    root = str(Path(__file__).parents[2])
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join([str(hooks), root]))
    monkeypatch.setenv("PYTHONDONTWRITEBYTECODE", "1")
    monkeypatch.setenv(VARIABLE, f"{os.getpid()} {write} {counter}")
    sys.dont_write_bytecode = True
    count_writes()


def count_writes():
    pid, fatal_write, counter = os.environ[VARIABLE].split(" ", 2)
    descriptor = os.open(counter, os.O_WRONLY | os.O_APPEND | os.O_CREAT)

    def on_event(event, arguments):
        if event != "open" or isinstance(arguments[0], int) or not arguments[2] & (os.O_WRONLY | os.O_RDWR):
            return
        if str(arguments[0]).endswith((".lock", os.devnull)):  # Nothing is written to them.
            return
        with suppress(OSError):
            os.write(descriptor, b".")
        if os.fstat(descriptor).st_size > int(fatal_write):
            _limit(int(pid))

    sys.addaudithook(on_event)


def _limit(pid):
    with suppress(psutil.Error):
        command = psutil.Process(pid)
        command.rlimit(psutil.RLIMIT_FSIZE, (0, 0))
        for process in command.children(recursive=True):
            with suppress(psutil.Error):
                process.rlimit(psutil.RLIMIT_FSIZE, (0, 0))
