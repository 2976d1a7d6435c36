"""The wheel holds the whole product, is built without the links in src/, and runs outside the checkout."""

import os
import shutil
import subprocess
import sys
import tomllib
import zipfile
from itertools import chain

import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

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
    for link in [path for path in (source / "src" / "stallproof").iterdir() if path.is_symlink()]:
        target = link.readlink()
        link.unlink()
        link.write_text(str(target))  # as git checks a link out where it cannot make one
    subprocess.run([sys.executable, "-m", "build", "--outdir", folder, source], check=True, capture_output=True)
    (wheel,) = folder.glob("*.whl")
    zipfile.ZipFile(wheel).extractall(folder / "site")
    return folder / "site"


@pytest.mark.slow
def test_no_file_is_left_out_and_none_is_added(installed):
    wanted = {
        f"{package}/{path.relative_to(ROOT / folder)}"
        for folder, package in FOLDERS.items()
        for path in (ROOT / folder).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }
    files = (path.relative_to(installed) for path in installed.rglob("*") if path.is_file())
    assert {str(path) for path in files if "dist-info" not in str(path) and "__pycache__" not in path.parts} == wanted


@pytest.mark.slow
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


def test_each_dependency_is_pinned_within_its_range():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    lines = (ROOT / "constraints.txt").read_text().splitlines()
    pins = {canonicalize_name(pin.name): pin for pin in (Requirement(line) for line in lines if line[0] != "#")}
    for needed in map(Requirement, chain(project["dependencies"], *project["optional-dependencies"].values())):
        assert canonicalize_name(needed.name) in pins, "run `make constraints`"
        (exactly,) = pins[canonicalize_name(needed.name)].specifier
        assert exactly.version in needed.specifier


@pytest.mark.skipif(not shutil.which("actionlint"), reason="actionlint is not on PATH")
def test_our_workflow_passes_actionlint():
    done = subprocess.run(["actionlint", ROOT / ".github" / "workflows" / "ci.yml"], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
