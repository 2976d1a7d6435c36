"""Applies every rule to one server's models."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from stallproof.checks.rules.across_releases import RuleAcrossReleases, with_upgrade
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.not_modelled import not_modelled
from stallproof.checks.rules.registry import rules_over
from stallproof.checks.rules.rule import OpenQuestion, Result, Rule
from stallproof.checks.rules.words import some
from stallproof.spec.inputs.deployment import Repository
from stallproof.spec.results.findings import Finding, Level, NotModelled
from stallproof.spec.triton.behaviour import Patch

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class RuleResults:
    findings: tuple[Finding, ...]
    open_questions: tuple[OpenQuestion, ...]
    not_modelled: tuple[NotModelled, ...]


def apply_rules(repository: Repository, patches: frozenset[Patch] = frozenset()) -> RuleResults:
    log.info("applying the rules to %s", some(sorted(repository.checked) or ["no model"]))
    deployment = Deployment(repository, patches, repository.releases[0])
    rules = [RuleAcrossReleases(rule, deployment) for rule in rules_over(Deployment)]
    findings: list[Finding] = []
    questions: list[OpenQuestion] = []
    for each in rules:
        results = [result for result in each.results() if _was_asked_for(result, each.rule, repository)]
        found = [with_upgrade(result, each, rules) for result in results if isinstance(result, Finding)]
        findings += _with_one_note(each.rule, found)
        questions += (result for result in results if isinstance(result, OpenQuestion))
    return RuleResults(tuple(findings), tuple(dict.fromkeys(questions)), tuple(not_modelled(repository)))


def _was_asked_for(result: Result, rule: Rule[Deployment], repository: Repository) -> bool:
    """A model that is only called matters where it does not load, or where nothing is known of it."""
    with_callees = rule.covers_callees or isinstance(result, OpenQuestion)
    return not (repository.reached if with_callees else repository.checked).isdisjoint(result.models)


def _with_one_note(rule: Rule[Deployment], findings: Sequence[Finding]) -> Iterator[Finding]:
    """A rule's notes become one, which names all their models."""
    yield from (finding for finding in findings if finding.level is not Level.NOTE)
    if notes := [finding for finding in findings if finding.level is Level.NOTE]:
        first, *rest = names = list(dict.fromkeys(note.models[0] for note in notes))
        if rule.note_for_all:
            message = rule.note_for_all(names)
        else:
            message = notes[0].message + (f"\nWhat holds for {first} also holds for {some(rest)}." if rest else "")
        models = tuple(dict.fromkeys(name for note in notes for name in note.models))
        changes = tuple(change for note in notes for change in note.changes)
        yield replace(notes[0], models=models, message=message, changes=changes)
