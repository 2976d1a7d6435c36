import socket
import sys

import pytest

from stallproof.commands.common.executors import open_executor
from stallproof.jobs import cluster as jobs_dask
from stallproof.spec.errors import InputError
from tests.jobs import work
from tests.jobs.harness import WITHOUT_STALLPROOF, Cluster, hung

ANOTHER_STALLPROOF = "import stallproof.jobs.cluster_worker as ours; ours.fingerprint = lambda: 'another'\n"


def refusal(address):
    with pytest.raises(InputError) as caught, open_executor(1, address):
        pass
    return str(caught.value)


def test_without_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "distributed", None)
    assert ".[dask]" in refusal("unused")


def test_bad_addresses(monkeypatch):
    pytest.importorskip("distributed")
    monkeypatch.setattr(jobs_dask, "CONNECT_SECONDS", 0.3)
    assert "is empty" in refusal("")
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        for scheme in ("tcp", "nonsense"):
            assert "cannot reach a Dask scheduler" in refusal(f"{scheme}://127.0.0.1:{deaf.getsockname()[1]}")


def test_a_cluster_that_cannot_do_the_work_is_refused(tmp_path):
    with Cluster(tmp_path) as cluster:
        assert "has no workers" in refusal(cluster.address)
        (worker,) = cluster.add_workers(1, WITHOUT_STALLPROOF)
        assert "cannot run stallproof" in refusal(cluster.address)
        worker.kill()
        cluster.add_workers(1, ANOTHER_STALLPROOF)
        assert "has a different stallproof" in refusal(cluster.address)


def test_losing_one_worker_then_all_then_the_scheduler(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs_dask, "CONNECT_SECONDS", 3)
    with Cluster(tmp_path) as cluster:
        workers = cluster.add_workers(2)
        with open_executor(1, cluster.address) as executor:
            items = [(number, tmp_path / "first", "parent") for number in range(12)]
            assert sorted(executor.map(work.kill_once, items, "testing")) == [(n, n) for n in range(12)]
            assert [worker.poll() for worker in workers].count(None) == 1

            monkeypatch.setattr(jobs_dask, "NO_WORKER_SECONDS", 0.5)
            with pytest.raises(InputError, match="lost every worker"):
                list(executor.map(work.kill_once, [(0, tmp_path / "second", "parent")], "testing"))

            cluster.add_workers(1)
            (folder := tmp_path / "hung").mkdir()
            results = executor.map(work.hang_unless_none, [None, folder], "hanging")
            next(results)
            hung(folder, 1)
            cluster.scheduler.kill()
            with pytest.raises(InputError, match="lost the Dask scheduler"):
                next(results)
