import pytest

from stallproof.checks.audit.source_locks.compare import audit_source
from stallproof.spec.results.verdicts import LockGraph

NO_REFERENCE = LockGraph((), ())
PARTS = ("rate_limiter", "instance_queue", "payload", "dynamic_batch_scheduler", "scheduler_utils")


@pytest.fixture
def checkout(tmp_path):
    """Writes a checkout whose rate limiter is `code`. Other files are given by their path under src/."""
    pytest.importorskip("tree_sitter_cpp")

    def write(code, others=None):
        files = {f"{part}.cc": "" for part in PARTS} | {"rate_limiter.cc": code} | (others or {})
        for name, content in files.items():
            path = tmp_path / "src" / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path

    return write


@pytest.fixture
def audit(checkout):
    return lambda code, others=None, reference=NO_REFERENCE: audit_source(checkout(code, others), reference)
