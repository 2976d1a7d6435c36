"""Turns an exception or an endless loop in the scheduler's code into something that a property can judge."""

import signal
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from stallproof.spec.happenings import Crashing

LONGEST_STEP_SECONDS = 1.0  # of processor time; a step takes about ten microseconds
_LOOKS_A_SECOND = 4
_IMPLEMENTATION = ("stallproof.impl.", "stallproof.checks.engines.allocators.user")  # a user's allocator is part of it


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
    """Raises `EndlessStep` inside any one call to the scheduler's code that goes on too long.

    A timer looks at the stack a few times a second, so steps pay nothing for it. It counts processor time, which a busy
    machine does not stretch. Loading is one call, so many instances are given longer. Python has such a timer only for
    the main thread, and not on Windows.
    """
    possible = hasattr(signal, "SIGVTALRM") and threading.current_thread() is threading.main_thread()
    if not possible or signal.getsignal(signal.SIGVTALRM) is not signal.SIG_DFL:
        yield
        return
    most_looks = _LOOKS_A_SECOND * (LONGEST_STEP_SECONDS + instances / 20)
    call, looks = None, 0

    def look(number: int, innermost: FrameType | None) -> None:
        nonlocal call, looks
        stack = [frame for frame, _ in traceback.walk_stack(innermost)]
        outermost = next(filter(_in_implementation, reversed(stack)), None)
        call, looks = outermost, looks + 1 if outermost and outermost is call else 0
        if looks >= most_looks:
            call = None
            raise EndlessStep

    signal.signal(signal.SIGVTALRM, look)
    signal.setitimer(signal.ITIMER_VIRTUAL, 1 / _LOOKS_A_SECOND, 1 / _LOOKS_A_SECOND)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, signal.SIG_DFL)
