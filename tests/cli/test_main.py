import ctypes
import re
import signal
import sys
import textwrap

import pytest
from click.testing import CliRunner

from stallproof import commands
from stallproof.cli.main import main
from stallproof.spec.inputs.settings import REPORT_FORMATS
from tests.support import ROOT, cli, eventually


@pytest.fixture
def size_command(tmp_path, monkeypatch):
    """The command that the manual shows how to add."""
    page = (ROOT / "docs" / "internals" / "commands.md").read_text()
    (tmp_path / "size").mkdir()
    for name, code in zip(("run", "view", "cli"), re.findall(r"```python\n(.*?) *```", page, re.DOTALL), strict=False):
        (tmp_path / "size" / f"{name}.py").write_text(textwrap.dedent(code))
    monkeypatch.setattr(commands, "__path__", [*commands.__path__, str(tmp_path)])
    yield
    for name in [name for name in sys.modules if name.startswith("stallproof.commands.size")]:
        del sys.modules[name]


def test_a_new_folder_is_a_command_with_every_format(size_command, tmp_path):
    (tmp_path / "file").write_text("x" * 4321)
    assert "Say how large a file is." in cli("--help").stdout
    for report_format in REPORT_FORMATS:
        result = cli("size", tmp_path / "file", "--format", report_format)
        assert (result.exit_code, "4321" in result.stdout) == (0, True), report_format


def test_what_commands_share_is_no_command():
    assert "No such command" in cli("common").stderr


class Panic(BaseException):
    """As a library in Rust raises."""


@pytest.mark.parametrize("error", [KeyError("a\nb"), Panic("overflow"), MemoryError()], ids=repr)
def test_an_internal_error_is_one_line_and_no_finding(monkeypatch, error):
    def fail(name):
        raise error

    monkeypatch.setattr("stallproof.commands.explain.cli.entry_named", fail)
    result = CliRunner().invoke(main, ["explain", "x"])
    (line,) = result.stderr.splitlines()
    assert (result.exit_code, type(error).__name__ in line, "--verbose" in line) == (70, True, True)
    assert "Traceback" in CliRunner().invoke(main, ["explain", "x", "--verbose"]).stderr


class InterruptedFinaliser:
    def __del__(self):
        raise KeyboardInterrupt


class InterruptedArgument:
    @classmethod
    def from_param(cls, value):
        raise KeyboardInterrupt


def interrupted_in_a_finaliser(name):
    InterruptedFinaliser()
    eventually(lambda: False)


def interrupted_in_ctypes(name):
    function = ctypes.CDLL(None).abs
    function.argtypes = [InterruptedArgument]
    function(1)


@pytest.mark.parametrize("work", [interrupted_in_a_finaliser, interrupted_in_ctypes])
def test_ctrl_c_stops_the_work_wherever_it_lands(monkeypatch, work):
    monkeypatch.setattr("stallproof.commands.explain.cli.entry_named", work)
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with it ignored
    try:
        result = cli("explain", "x")
    finally:
        signal.signal(signal.SIGINT, previous)
    assert (result.exit_code, result.stderr) == (130, "stallproof: interrupted\n")
