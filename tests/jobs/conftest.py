import pytest

from tests.jobs.harness import Cluster


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    """A scheduler that lacks stallproof, and two workers."""
    with Cluster(tmp_path_factory.mktemp("cluster")) as running:
        running.add_workers(2)
        yield running


@pytest.fixture
def where(request):
    """The values of `--jobs` and `--scheduler` for the place that a test is parametrised with."""
    if request.param == "dask":
        return 1, request.getfixturevalue("cluster").address
    return {"here": 1, "processes": 2}[request.param], None
