"""Jobs for the tests. Workers import them from here."""

import os
import signal
import time
from pathlib import Path

from stallproof.spec.errors import InputError


def square(number):
    print("a job may print")
    return number * number


def own_id(_):
    return os.getpid()


def read(name):
    return Path(name).read_text()


def die(_):
    os.kill(os.getpid(), signal.SIGKILL)


def kill_once(item):
    """The first job to find no marker kills its process, or the Dask worker that is its parent."""
    number, marker, victim = item
    try:
        marker.touch(exist_ok=False)
    except FileExistsError:
        return number
    os.kill(os.getppid() if victim == "parent" else os.getpid(), signal.SIGKILL)
    return hang(None)


def refuse(item):
    name, delay = item
    time.sleep(delay)
    raise InputError("is broken", name, 7)


class Unpicklable(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} and {second}")


def raise_unpicklable(_):
    raise Unpicklable("this", "that")


def hang(folder):
    if folder:
        (folder / str(os.getpid())).touch()
    time.sleep(300)


def hang_unless_none(folder):
    return folder and hang(folder)
