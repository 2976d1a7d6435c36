"""What is said of a query that cannot be judged. It may have any of the faults."""

from collections.abc import Sequence

from stallproof.spec.inputs.monitoring import Query, Unread
from stallproof.spec.results.findings import Level, Undecided

_RENDER_IT = "check the output of `helm template` instead"


def unsupported(query: Query, why: str, rules: Sequence[str]) -> Undecided:
    reason = f"The {query.consumer} {query.name} reads Triton's queue time, and cannot be judged: {why}."
    settle = "check the file that records what it reads alongside, rewrite it, or suppress this id"
    identity = f"unsupported-query:{query.name}"
    return Undecided(identity, query.file, reason, settle, tuple(rules), Level.ERROR, line=query.line)


def unrendered(place: Query | Unread, rules: Sequence[str]) -> Undecided:
    reason = f"An unrendered Helm template reads Triton's queue time: {_RENDER_IT}."
    return Undecided("helm-template", place.file, reason, _RENDER_IT, tuple(rules), Level.ERROR, line=place.line)


def unread_file(unread: Unread, rules: Sequence[str]) -> Undecided:
    if unread.problem is None:
        return unrendered(unread, rules)
    reason = f"A file that names Triton's queue time cannot be read: {unread.problem}."
    settle = "correct the file, or leave it out with --exclude"
    return Undecided("unreadable-queries", unread.file, reason, settle, tuple(rules), Level.ERROR, line=unread.line)
