"""Writes constraints.txt: the newest versions that pyproject.toml allows, with every extra. It installs nothing."""

import json
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
HEADER = "# The versions that `make` and CI install. `make constraints` renews them.\n"
# The triton extra holds NumPy at a release that has no wheels for later Pythons, where `make verify` must still work.
MARKERS = {"numpy": ' ; python_version < "3.13"'}


def main() -> None:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    extras = [requirement for extra in project["optional-dependencies"].values() for requirement in extra]
    resolve = [sys.executable, "-m", "pip", "install", "--quiet", "--dry-run", "--ignore-installed", "--report=-"]
    report = subprocess.run([*resolve, *project["dependencies"], *extras], check=True, stdout=subprocess.PIPE).stdout
    versions = {each["metadata"]["name"].lower(): each["metadata"]["version"] for each in json.loads(report)["install"]}
    pins = (f"{name}=={version}{MARKERS.get(name, '')}\n" for name, version in sorted(versions.items()))
    (ROOT / "constraints.txt").write_text(HEADER + "".join(pins))


if __name__ == "__main__":
    main()
