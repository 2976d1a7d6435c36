"""The wheel holds the whole product, and runs outside the checkout."""

import os
import shutil
import subprocess
import sys
import zipfile

import pytest

import stallproof
from tests.support import ROOT

FOLDERS = {
    "src/stallproof": "stallproof",
    **{name: f"stallproof/{name}" for name in ("spec", "impl", "checks", "reports")},
}


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wheel")
    source = shutil.copytree(
        ROOT, folder / "source", symlinks=True, ignore=shutil.ignore_patterns(".*", "build", "tests", "*.egg-info")
    )
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, source], check=True, capture_output=True)
    (wheel,) = folder.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(folder / "site")
    return folder / "site"


def test_no_file_is_left_out_and_none_is_added(installed):
    wanted = {
        f"{package}/{path.relative_to(ROOT / folder)}"
        for folder, package in FOLDERS.items()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    files = (path.relative_to(installed) for path in installed.rglob("*") if path.is_file())
    assert {str(path) for path in files if "dist-info" not in str(path) and "__pycache__" not in path.parts} == wanted


@pytest.mark.parametrize(
    ("arguments", "status", "shown"),
    [
        (["verify", "--property=consumer-count", "--engine=z3"], 0, "proved"),
        (["check", ROOT / "examples" / "limiter-deadlock", "--format=html"], 1, "limiter-deadlock"),
    ],
)
def test_it_runs_from_elsewhere(installed, arguments, status, shown, tmp_path):
    program = f"import stallproof.cli.main as m; assert m.__file__.startswith({str(installed)!r}); m.main()"
    environment = os.environ | {"PYTHONPATH": str(installed)}
    done = subprocess.run(
        [sys.executable, "-c", program, *arguments], cwd=tmp_path, env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (status, "")
    assert shown in done.stdout


def test_the_public_api_keeps_its_names():
    released = {"Allocator", "InputError", "Resources", "StagedInstance", "assert_clean", "check", "simulate", "verify"}
    assert released <= {name for name in stallproof.__all__ if hasattr(stallproof, name)}
