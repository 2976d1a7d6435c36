"""A query made ready for judgement, and the findings and doubts that are written about it."""

from dataclasses import dataclass

from stallproof.checks.queries.diagnosis import Use
from stallproof.checks.queries.expand.recording_rules import Records
from stallproof.checks.queries.expand.templates import Template
from stallproof.spec.catalogue.query_rules import QUERY_RULE_ENTRIES
from stallproof.spec.inputs.monitoring import Query
from stallproof.spec.results.findings import Level, Undecided

RENDER_IT = "check the output of `helm template` instead"


@dataclass(frozen=True)
class Case:
    query: Query
    template: Template
    use: Use
    records: Records


def undecided(identity: str, file: str, line: int | None, reason: str, settle: str) -> Undecided:
    """A query that cannot be judged may have any of the faults."""
    rules = tuple(entry.id for entry in QUERY_RULE_ENTRIES)
    return Undecided(identity, file, reason, settle, rules, Level.ERROR, line=line)


def unjudged(query: Query, why: str) -> Undecided:
    reason = f"The {query.consumer} {query.name} reads Triton's queue time, and cannot be judged: {why}."
    settle = "check the file that records what it reads alongside, rewrite it, or suppress this id"
    return undecided(f"unsupported-query:{query.name}", query.file, query.line, reason, settle)


def unrendered(file: str, line: int | None) -> Undecided:
    reason = f"An unrendered Helm template reads Triton's queue time: {RENDER_IT}."
    return undecided("helm-template", file, line, reason, RENDER_IT)
