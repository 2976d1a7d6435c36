"""A progress bar that only a person who is kept waiting ever sees."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

QUIET_SECONDS = 1.0
REDRAW_SECONDS = 0.2

_terminal = threading.Lock()  # a job that has jobs of its own draws no second bar


@contextmanager
def progress(label: str, total: int) -> Iterator[Callable[[], None]]:
    """Gives the function to call as each of `total` jobs ends."""
    if not (sys.stderr and sys.stderr.isatty() and _terminal.acquire(blocking=False)):
        yield lambda: None
        return
    bar = _Bar(label, total)
    try:
        bar.start()
        yield bar.advance
    finally:
        bar.over.set()
        _terminal.release()
        if bar.is_alive():
            bar.join()


class _Bar(threading.Thread):
    """Draws from a thread, so that the clock moves during one long job in this process."""

    def __init__(self, label: str, total: int) -> None:
        super().__init__(daemon=True)
        self.label = "".join(c if c.isprintable() else "?" for c in label)
        self.total = total
        self.done = 0
        self.over = threading.Event()

    def advance(self) -> None:
        self.done += 1

    def run(self) -> None:
        began = time.monotonic()
        if self.over.wait(QUIET_SECONDS):
            return
        from rich.console import Console
        from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn

        display = Progress(
            TextColumn("{task.description}", markup=False),
            BarColumn(),
            MofNCompleteColumn(),
            TimeElapsedColumn(),
            console=Console(file=sys.stderr),
            auto_refresh=False,
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
            get_time=time.monotonic,
        )
        task = display.add_task(self.label, total=self.total, completed=self.done)
        display.tasks[0].start_time = began
        with display:
            while not self.over.wait(REDRAW_SECONDS):
                display.update(task, completed=self.done, refresh=True)
