"""Waits for other processes, generously, since the machine may be busy."""

import time

import psutil


def wait_for(condition):
    deadline = time.monotonic() + 60
    while not (result := condition()):
        assert time.monotonic() < deadline, "waited in vain"
        time.sleep(0.01)
    return result


def pids_in(path):
    return wait_for(lambda: path.exists() and [int(line) for line in path.read_text().split()])


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
