"""Makes Ctrl-C end a command, wherever it lands."""

import ctypes
import signal
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

RETRY_SECONDS = 0.05


@contextmanager
def interrupts_never_lost() -> Iterator[None]:
    """Python drops an interrupt that lands in a finaliser, and ctypes turns one into an error of its own."""
    usual_hook = sys.unraisablehook

    def raise_again(dropped: Any) -> None:
        if _is_interrupt(dropped.exc_value):
            again = threading.Timer(RETRY_SECONDS, signal.raise_signal, [signal.SIGINT])
            again.daemon = True
            again.start()
        else:
            usual_hook(dropped)

    sys.unraisablehook = raise_again
    try:
        yield
    except ctypes.ArgumentError as error:
        if _is_interrupt(error):
            raise KeyboardInterrupt from None
        raise
    finally:
        sys.unraisablehook = usual_hook


def _is_interrupt(error: BaseException | None) -> bool:
    # ctypes keeps nothing of the exception but its name.
    return isinstance(error, KeyboardInterrupt) or (
        isinstance(error, ctypes.ArgumentError) and "KeyboardInterrupt" in str(error)
    )
