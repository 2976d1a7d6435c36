"""`audit --source`: the lock graph of a Triton core checkout, beside the reference scheduler's."""

from importlib.util import find_spec
from pathlib import Path

from stallproof.spec.errors import InputError, LimitError
from stallproof.spec.results.verdicts import LockEdge, LockGraph, SourceLocks


def audit_source(directory: Path, reference: LockGraph) -> SourceLocks:
    if not (find_spec("tree_sitter") and find_spec("tree_sitter_cpp")):
        raise InputError('--source needs a C++ parser. In the stallproof checkout: pip install ".[source]"')
    from stallproof.checks.audit.source_locks.checkout import read_checkout
    from stallproof.checks.audit.source_locks.graph import source_lock_graph

    try:
        graph, gaps = source_lock_graph(read_checkout(directory))
    except RecursionError as error:
        raise LimitError("holds declarations past the limit on nesting.", str(directory)) from error
    distinct = sorted({(gap.file, gap.line, gap.reason) for gap in gaps})
    return SourceLocks(
        directory=str(directory),
        graph=graph,
        only_in_source=_missing_from(reference, graph),
        only_in_reference=_missing_from(graph, reference),
        not_followed=tuple(f"{file}:{line}: {why}" if line else f"{file}: {why}" for file, line, why in distinct),
    )


def _missing_from(graph: LockGraph, other: LockGraph) -> tuple[LockEdge, ...]:
    pairs = {(edge.held, edge.taken) for edge in graph.edges + graph.same_name}
    return tuple(edge for edge in other.edges + other.same_name if (edge.held, edge.taken) not in pairs)
