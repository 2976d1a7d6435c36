"""Finds a Triton to run, and what it needs around it to load Python models."""

import importlib.metadata
import importlib.util
import os
import shutil
import sys
import sysconfig
from dataclasses import dataclass
from pathlib import Path

from stallproof.spec.errors import InputError

HOW_TO_GET_ONE = (
    'install the `triton` extra (in the stallproof checkout: pip install ".[triton]"), '
    "or name a server that has the Python backend with --tritonserver PATH"
)
STUB = "triton_python_backend_stub"
PYTHON = f"{sys.version_info.major}.{sys.version_info.minor}"


@dataclass(frozen=True)
class Installation:
    binary: Path

    @property
    def _root(self) -> Path:
        return self.binary.parent.parent

    @property
    def _is_wheel(self) -> bool:
        return (self._root / "python_backend_stubs").is_dir()

    @property
    def _wheel_stub(self) -> Path:
        return self._root / "python_backend_stubs" / PYTHON / STUB

    @property
    def _site_packages(self) -> Path:
        return self._root.parent.parent

    def check(self) -> None:
        """Refuses a wheel whose backend would crash on loading a model."""
        if not self._is_wheel:
            return
        if not self._wheel_stub.is_file():
            raise InputError(f"the Triton in {self._root} has no backend for Python {PYTHON}: use another Python")
        for numpy in importlib.metadata.distributions(name="numpy", path=[str(self._site_packages)]):
            if not numpy.version.startswith("1."):
                raise InputError(f'this Triton needs numpy 1, and has {numpy.version}: pip install "numpy<2"')

    def backend_directory(self, scratch: Path) -> Path | None:
        """None leaves it to the server. The wheel keeps its stub apart, so its folder is put together in `scratch`."""
        installed = self._root / "backends"
        if not self._is_wheel:
            return installed if installed.is_dir() else None
        python = scratch / "backends" / "python"
        python.mkdir(parents=True)
        for file in (installed / "python").iterdir():
            if file.is_file() and file.name != STUB:
                (python / file.name).symlink_to(file)
        shutil.copyfile(self._wheel_stub, python / STUB)
        (python / STUB).chmod(0o700)
        return python.parent

    def environment(self) -> dict[str, str]:
        if not self._is_wheel:
            return dict(os.environ)
        libraries = [
            Path(sys.base_prefix, "lib"),
            sysconfig.get_config_var("LIBDIR"),
            self._site_packages / "nvidia_pytriton.libs",
            os.environ.get("LD_LIBRARY_PATH"),
        ]
        numpy = _package_folder("numpy")
        packages = [self._site_packages, numpy and numpy.parent]
        return os.environ | {
            "LD_LIBRARY_PATH": os.pathsep.join(str(folder) for folder in libraries if folder),
            # The backend's interpreter joins the virtual environment of the first python3 on the PATH.
            "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)]),
            "PYTHONHOME": sys.base_prefix,
            "PYTHONPATH": os.pathsep.join(str(folder) for folder in packages if folder),
        }


def find_installation(named: Path | None = None) -> Installation:
    """The server that the user named, else the one in the `triton` extra."""
    if sys.platform != "linux":
        raise InputError("replay needs Linux, as Triton's Python backend does")
    if named is None:
        package = _package_folder("pytriton")
        if package is None:
            raise InputError(f"no Triton to replay on: {HOW_TO_GET_ONE}")
        named = package / "tritonserver" / "bin" / "tritonserver"
    binary = shutil.which(named.absolute()) or shutil.which(named)
    if binary is None:
        raise InputError(f"no Triton here that can be run: {HOW_TO_GET_ONE}", str(named))
    installation = Installation(Path(binary).resolve())
    installation.check()
    return installation


def _package_folder(name: str) -> Path | None:
    found = importlib.util.find_spec(name)
    return Path(found.origin).parent if found and found.origin else None
