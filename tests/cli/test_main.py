import re
import sys
import textwrap

import pytest

from stallproof import commands
from stallproof.spec.inputs.settings import REPORT_FORMATS
from tests.support import ROOT, cli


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
