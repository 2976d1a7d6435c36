import io
import sys

import pytest

from stallproof.jobs import progress as jobs_progress
from stallproof.jobs.executor import InProcess
from tests.support import eventually


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def shown_on(monkeypatch):
    def use(stream, quiet_seconds):
        monkeypatch.setenv("TERM", "xterm")
        monkeypatch.setenv("FORCE_COLOR", "1")
        monkeypatch.setattr(sys, "stderr", stream)
        monkeypatch.setattr(jobs_progress, "QUIET_SECONDS", quiet_seconds)
        return stream

    return use


def test_long_work_shows_a_bar_that_moves_and_is_cleared(shown_on):
    terminal = shown_on(Terminal(), 0)
    list(InProcess().map(lambda count: eventually(lambda: count in terminal.getvalue()), ["0/2", "1/2"], "[red]\x07"))
    assert "[red]?" in terminal.getvalue()
    assert "\x1b[?25h" in terminal.getvalue()  # the cursor is back
    assert terminal.getvalue().endswith("\x1b[2K")


@pytest.mark.parametrize(("stream", "quiet_seconds"), [(Terminal, 600), (io.StringIO, 0)])
def test_short_work_and_pipes_get_no_bar(shown_on, stream, quiet_seconds):
    shown = shown_on(stream(), quiet_seconds)
    list(InProcess().map(lambda _: sum(range(10**6)), range(5), "sums"))
    assert shown.getvalue() == ""
