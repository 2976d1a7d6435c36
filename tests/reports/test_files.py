import json
import os
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from stallproof.reports.files import write_atomically
from stallproof.spec.errors import InputError
from tests.reports import records
from tests.reports.showing import emit
from tests.support import DATA, cli_json

HANG = DATA / "recordings" / "hang-call-cycle.json"


def command(*args, **options):
    return subprocess.run([sys.executable, "-m", "stallproof", *map(str, args)], stderr=subprocess.PIPE, **options)


def test_a_file_keeps_its_mode_and_a_link_stays_a_link(tmp_path):
    real, link = tmp_path / "real", tmp_path / "link"
    real.write_text("old")
    real.chmod(0o640)
    link.symlink_to(real)
    write_atomically(link, "new")
    assert (link.is_symlink(), real.read_text(), real.stat().st_mode & 0o777) == (True, "new", 0o640)


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(28, "No space left on device")

    (tmp_path / "report").write_text("old")
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(InputError, match="no space left"):
        write_atomically(tmp_path / "report", "new")
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"report": "old"}


@pytest.mark.parametrize("path", ["folder", "file/report", "file/deeper/report", "loop", "x" * 300])
def test_an_unwritable_path_is_named(tmp_path, path):
    (tmp_path / "folder").mkdir()
    (tmp_path / "file").touch()
    (tmp_path / "loop").symlink_to("loop")
    with pytest.raises(InputError, match="cannot write") as raised:
        write_atomically(tmp_path / path, "text")
    assert raised.value.file == str(tmp_path / path)


def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_atomically(pipe, "text")
        assert (reader.read(), pipe.is_fifo()) == ("text", True)


def test_dev_stdout_appends_to_a_redirected_log(tmp_path):
    (log := tmp_path / "log").write_text("earlier\n")
    with log.open("a") as stream:
        command("simulate", HANG, "--output", "/dev/stdout", stdout=stream)
    assert log.read_text().startswith("earlier\nAssumed:")


@pytest.mark.parametrize("report_format", ["text", "json"])
def test_a_closed_pipe_changes_nothing(report_format):
    reading, writing = os.pipe()
    os.close(reading)
    done = command("simulate", HANG, "--format", report_format, stdout=writing)
    os.close(writing)
    assert (done.returncode, done.stderr) == (1, b"")


@pytest.mark.parametrize(("report_format", "written"), [("text", rb"5 us caf\xe9"), ("markdown", "5 µs café".encode())])
def test_an_ascii_terminal(tmp_path, report_format, written):
    (file := tmp_path / "s.json").write_text(json.dumps(json.loads(HANG.read_text()) | {"about": "5 µs café"}))
    ascii_only = os.environ | {"PYTHONIOENCODING": "ascii"}
    done = command("simulate", file, "--format", report_format, stdout=subprocess.PIPE, env=ascii_only)
    assert written in done.stdout
    assert not done.stderr


def test_a_plain_report_loads_no_heavy_library():
    code = "import sys, runpy\ntry: runpy.run_module('stallproof', run_name='__main__')\nfinally: print(*sys.modules)"
    loaded = subprocess.run(
        [sys.executable, "-c", code, "simulate", HANG], capture_output=True, text=True
    ).stdout.split()
    assert "rich.cells" in loaded
    assert not {"jinja2", "networkx", "rich.console", "xml.etree", "ruamel.yaml"} & set(loaded)


def test_saved_counterexamples_run(tmp_path, capsys):
    emit(records.check_report(), "text", None, tmp_path / "new folder")
    saved = {file.name: file for file in (tmp_path / "new folder").iterdir()}
    assert set(saved) == {"consumer-drift-ranker.json", "call-cycle-ranker.json", "idle-model-dilution-ranker.yaml"}
    assert cli_json("simulate", saved["call-cycle-ranker.json"])[1]["violations"] == ["deadlock-freedom"]
    assert YAML().load(saved["idle-model-dilution-ranker.yaml"]) == records.misread().promtool_test
    assert f"stallproof simulate '{saved['consumer-drift-ranker.json']}'" in capsys.readouterr().out


def test_saved_names_are_safe_and_unique(tmp_path):
    names = ("../../up", "a/b", "a|b", "A-B", "a-b.2", "x" * 400, "x" * 401, "\udcff")
    report = replace(records.check_report(), findings=tuple(records.finding(n, example=records.hang(n)) for n in names))
    for _ in range(2):
        emit(report, "json", Path(os.devnull), tmp_path)
    assert len({file.name.lower() for file in tmp_path.iterdir() if file.is_file()}) == len(names)
