"""Turns an exception or an endless loop in the scheduler's code into something that a property can judge."""

import ctypes
import sys
import threading
import time
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from stallproof.spec.happenings import Crashing

LONGEST_STEP_SECONDS = 1.0  # of processor time; a step takes about ten microseconds
_LOOKS_A_SECOND = 4
_IMPLEMENTATION = "stallproof.impl."

_watched_threads: set[int] = set()


class EndlessStep(Exception):
    pass


def crash_of(error: BaseException) -> Crashing:
    """It names the innermost line in the scheduler's code, or else the innermost of all."""
    frames = list(traceback.walk_tb(error.__traceback__))
    frame, line = next((each for each in reversed(frames) if _in_implementation(each[0])), frames[-1])
    file = frame.f_globals.get("__name__", "").removeprefix("stallproof.").replace(".", "/")
    what = "a step does not end" if isinstance(error, EndlessStep) else f"{type(error).__name__}: {error}"
    return Crashing(what.removesuffix(": "), f"{file}.py:{line} in {frame.f_code.co_name}")


def comes_from_scheduler(error: BaseException) -> bool:
    return any(_in_implementation(frame) for frame, _ in traceback.walk_tb(error.__traceback__))


def _in_implementation(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).startswith(_IMPLEMENTATION)


@contextmanager
def endless_steps_raised(instances: int = 0) -> Iterator[None]:
    """Raises `EndlessStep` in this thread, inside any one call to the scheduler's code that goes on too long.

    A second thread looks at this one's stack a few times a second, so steps pay nothing for it. It counts processor
    time, which a busy machine does not stretch. Loading is one call, so many instances are given longer.
    """
    watched, done = threading.get_ident(), threading.Event()
    if watched in _watched_threads:
        yield
        return
    patience = LONGEST_STEP_SECONDS + instances / 20

    def watch() -> None:
        call, since, looks = None, 0.0, 0
        while not done.wait(1 / _LOOKS_A_SECOND):
            stack = [frame for frame, _ in traceback.walk_stack(sys._current_frames()[watched])]
            outermost = next(filter(_in_implementation, reversed(stack)), None)
            looks += 1
            if outermost is not call or call is None:
                call, since, looks = outermost, time.process_time(), 0
            # The garbage collector can stop a step for a long time, but then this thread gets no looks either.
            elif time.process_time() - since > patience and looks >= _LOOKS_A_SECOND - 1:
                ctypes.pythonapi.PyThreadState_SetAsyncExc(ctypes.c_ulong(watched), ctypes.py_object(EndlessStep))
                call = None

    watcher = threading.Thread(target=watch, daemon=True)
    watcher.start()
    _watched_threads.add(watched)
    try:
        yield
    finally:
        done.set()
        watcher.join()
        _watched_threads.discard(watched)
