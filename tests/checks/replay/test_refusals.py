"""What needs no server: the messages for what cannot be replayed."""

import sys

import pytest

from tests.checks.replay.files import PLAIN, request, write
from tests.support import cli


def refusal(*args):
    result = cli("replay", *args)
    assert result.exit_code == 2
    return result.stderr


def test_with_no_server_it_says_how_to_get_one(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "pytriton", None)
    assert 'pip install ".[triton]"' in refusal(write(tmp_path))


@pytest.mark.parametrize("name", ["missing", "scenario.json", "."])
def test_a_path_that_is_no_program(tmp_path, name):
    assert "no Triton here" in refusal(write(tmp_path), "--tritonserver", tmp_path / name)


@pytest.mark.parametrize(
    ("program", "said"),
    [
        ("#!/bin/sh\necho 'libcuda.so is missing'\nexit 7\n", "status 7 before it was ready: libcuda.so is missing"),
        ("not a program", "could not be run"),
    ],
)
def test_a_server_that_does_not_start(tmp_path, monkeypatch, program, said):
    server, temporary = tmp_path / "tritonserver", tmp_path / "tmp"
    server.write_text(program)
    server.chmod(0o700)
    temporary.mkdir()
    monkeypatch.setattr("tempfile.tempdir", str(temporary))
    assert said in refusal(write(tmp_path), "--tritonserver", server)
    assert not list(temporary.iterdir())


@pytest.mark.parametrize(
    ("fields", "options", "said"),
    [
        ({"patches": ["greedy-allocation"]}, (), "needs a server with greedy-allocation"),
        ({}, ("--patch", "credit-merges"), "needs a server with credit-merges"),
        ({}, ("--patch", "all", "--patched-server"), "--patched-server needs --tritonserver"),
        ({}, ("--patch", "faster"), "unknown patch"),
        ({"requests": [request("r1", "a", instance=0)]}, (), "bound to one instance"),
        ({"models": {"a": "instance_group { count: 2 gpus: 0 }"}, "device_blocking": ["a"]}, (), "device-blocking"),
        ({"models": {"a": PLAIN.replace("{", "{ count: 500")}}, (), "at most 128 instances"),
        ({"requests": [request(str(n), "a") for n in range(1001)]}, (), "at most 1,000 requests"),
        ({}, ("--budget", "nan"), "above 0"),
        ({}, ("--tolerance", "0"), "above 0"),
    ],
)
def test_what_a_real_server_cannot_show(tmp_path, fields, options, said):
    assert said in refusal(write(tmp_path, **fields), *options)


@pytest.mark.parametrize("option", ["--record", "--output"])
@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
def test_the_input_is_never_overwritten(tmp_path, option, link):
    file, other_name = write(tmp_path), tmp_path / "link.json"
    getattr(other_name, link)(file)
    original = file.read_bytes()
    assert f"{option} would overwrite FILE" in refusal(file, option, other_name)
    assert file.read_bytes() == original
