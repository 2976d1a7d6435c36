import pytest
from hypothesis import settings

from stallproof.checks.replay.installation import find_installation
from stallproof.spec.errors import InputError
from tests.support import SHARED, cli_json

settings.register_profile("seeded", derandomize=True, database=None, deadline=None)
settings.load_profile("seeded")


@pytest.fixture
def corpus():
    """Public configs, which are other people's and so are not kept in this repository."""
    if not (SHARED / "corpus").is_dir():
        pytest.skip("no corpus beside the checkout")
    return SHARED / "corpus"


@pytest.fixture
def project(tmp_path, monkeypatch):
    """A user's checkout, as the working directory."""
    root = tmp_path / "my [project]"
    (root / ".git").mkdir(parents=True)
    monkeypatch.chdir(root)
    return root


@pytest.fixture(scope="session")
def full_verify():
    """The exit code and the JSON of `verify` with no flags, which takes a minute and so is run once."""
    return cli_json("verify")


@pytest.fixture(scope="session")
def triton():
    try:
        return find_installation()
    except InputError as error:
        pytest.skip(str(error))
