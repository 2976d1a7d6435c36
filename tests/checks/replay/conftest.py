import pytest

from stallproof.checks.replay.installation import find_installation
from stallproof.spec.errors import InputError


@pytest.fixture(scope="session")
def triton():
    try:
        return find_installation()
    except InputError as error:
        pytest.skip(str(error))
