"""What is said of a query that cannot be judged. It may have any of the faults."""

from collections.abc import Sequence

from stallproof.spec.inputs.monitoring import Obstacle, Query, Unread
from stallproof.spec.results.findings import Level, Undecided

_RENDER_IT = "check the output of `helm template` instead"
_PIPE_IT = f"{_RENDER_IT}, as in `helm template . | stallproof check -`"


def unsupported(query: Query, why: str, rules: Sequence[str]) -> Undecided:
    reason = f"The {query.consumer} {query.name} reads Triton's metrics, and cannot be judged: {why}."
    settle = "check the file that records what it reads alongside, rewrite it, or suppress this id"
    identity = f"unsupported-query:{query.name}"
    return Undecided(identity, query.file, reason, settle, tuple(rules), Level.ERROR, line=query.line)


def unrendered(place: Query | Unread, rules: Sequence[str]) -> Undecided:
    reason = f"An unrendered Helm template has a query over Triton's metrics: {_RENDER_IT}."
    return Undecided("helm-template", place.file, reason, _PIPE_IT, tuple(rules), Level.ERROR, line=place.line)


def unread_file(unread: Unread, rules: Sequence[str]) -> Undecided:
    if unread.obstacle is Obstacle.HELM_TEMPLATE:
        return unrendered(unread, rules)
    if unread.obstacle is Obstacle.OTHER_LANGUAGE:
        reason = "This file has a query over Triton's metrics, and is neither YAML nor JSON."
        settle = "check the YAML or JSON that it generates, and leave this file out with --exclude"
    else:
        reason = f"A file that has a query over Triton's metrics cannot be read: {unread.problem}."
        settle = "correct the file, or leave it out with --exclude"
    return Undecided("unreadable-queries", unread.file, reason, settle, tuple(rules), Level.ERROR, line=unread.line)
