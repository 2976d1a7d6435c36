import shutil

import pytest

from tests.support import DATA


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A user's checkout, as the working directory."""
    root = tmp_path / "my [project]"
    (root / ".git").mkdir(parents=True)
    monkeypatch.chdir(root)
    return root


@pytest.fixture
def add_models(project):
    def add(*samples):
        for sample in samples:
            shutil.copytree(DATA / sample / "models", project / "models", dirs_exist_ok=True)

    return add
