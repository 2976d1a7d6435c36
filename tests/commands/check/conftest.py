import shutil

import pytest

from tests.support import DATA


@pytest.fixture
def add_models(project):
    def add(*samples):
        for sample in samples:
            shutil.copytree(DATA / sample / "models", project / "models", dirs_exist_ok=True)

    return add


@pytest.fixture
def root(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return tmp_path
