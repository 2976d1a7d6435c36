from textwrap import dedent

import pytest

from tests.readers.models.repos import check

PLAIN = 'backend: "onnxruntime"\n'


@pytest.fixture
def checkout(tmp_path, monkeypatch):
    """Writes a checkout with the repositories `models` and `other`, and checks it. IMAGE stands for Triton's image."""
    monkeypatch.chdir(tmp_path)

    def checked(files, *args):
        for name, text in ({"models/m/config.pbtxt": PLAIN, "other/o/config.pbtxt": PLAIN} | files).items():
            if text is not None:
                (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
                (tmp_path / name).write_text(
                    dedent(text).lstrip("\n").replace("IMAGE:", "registry.test/nvidia/tritonserver:")
                )
        return check(*args or ["."])

    return checked


@pytest.fixture
def servers(checkout):
    """Each server as "release | flags | GPUs | repositories", with `?` for what is not stated."""

    def found(files, *args):
        return [
            " | ".join(
                [
                    server["triton_version"] or "?",
                    " ".join(server["server_args"]),
                    str(server["gpus"][0]) if len(server["gpus"]) == 1 else "?",
                    " ".join(server["repositories"]),
                ]
            )
            for server in checkout(files, *args)["servers"]
        ]

    return found
