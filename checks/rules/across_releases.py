"""Applies a rule on each release that the server may run, and finds the upgrade that cures each finding.

Releases that agree on every trait that a rule consulted are alike to that rule, so it runs once for them all. Most
rules consult none, and run once.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.rule import OpenQuestion, Result, Rule
from stallproof.checks.rules.words import some
from stallproof.spec.results.findings import Finding, Fix, Level
from stallproof.spec.triton.releases import NEWEST_KNOWN, Release, releases_from

# What makes the findings of two releases one fault: the rule, the place and the subject.
FaultKey = tuple[str, str, str, str]


def _key(finding: Finding) -> FaultKey:
    return finding.rule, finding.file, finding.models[0], finding.subject


class _Application:
    """What one rule gave on one release."""

    def __init__(self, rule: Rule[Deployment], deployment: Deployment) -> None:
        results = list(rule.find(deployment))
        self.consulted = deployment.consulted
        self.findings = [result for result in results if isinstance(result, Finding)]
        self.questions = [result for result in results if isinstance(result, OpenQuestion)]
        self.keys = frozenset(map(_key, self.findings))
        self.models_in_doubt = {name for question in self.questions for name in question.models}
        self.models_in_error = {name for each in self.findings if each.level is Level.ERROR for name in each.models}

    def holds_on(self, release: Release) -> bool:
        return all(trait.is_in(release) == answer for trait, answer in self.consulted.items())


class RuleAcrossReleases:
    def __init__(self, rule: Rule[Deployment], deployment: Deployment) -> None:
        self.rule = rule
        self.deployment = deployment
        self._by_release: dict[Release, _Application] = {}

    def on(self, release: Release) -> _Application:
        if release not in self._by_release:
            alike = next((each for each in self._by_release.values() if each.holds_on(release)), None)
            self._by_release[release] = alike or _Application(self.rule, self.deployment.on(release))
        return self._by_release[release]

    def results(self) -> Iterator[Result]:
        """Each fault once, as the oldest release that has it shows it."""
        tried = self.deployment.repository.releases
        seen: set[FaultKey] = set()
        for application in dict.fromkeys(map(self.on, tried)):
            for finding in application.findings:
                if (key := _key(finding)) not in seen:
                    yield replace(finding, releases=tuple(each for each in tried if key in self.on(each).keys))
            seen |= application.keys
            yield from application.questions

    def cured_from(self, finding: Finding) -> Release | None:
        """The first release from which the fault is gone for good. One that leaves it in doubt is no cure."""
        cured = None
        for release in reversed(releases_from(finding.releases[0])):
            if _key(finding) in self.on(release).keys or finding.models[0] in self.on(release).models_in_doubt:
                break
            cured = release
        return cured


def with_upgrade(finding: Finding, own: RuleAcrossReleases, every_rule: Sequence[RuleAcrossReleases]) -> Finding:
    """Leads with the upgrade, which keeps every setting. It skips the releases that leave another error."""
    cured = own.cured_from(finding)
    if cured is None:
        return finding

    def errors_on(release: Release) -> set[str]:
        grave = (each for each in every_rule if each.rule.level is Level.ERROR)
        return {each.rule.id for each in grave if not each.on(release).models_in_error.isdisjoint(finding.models)}

    lasting = errors_on(NEWEST_KNOWN)
    target = next(release for release in releases_from(cured) if errors_on(release) <= lasting)
    words = f"Upgrade to {target} or later, which keeps every setting."
    if target != cured:
        words += f" {cured} already cures this fault, but has {some(sorted(errors_on(cured) - lasting))}."
    if brought := lasting - errors_on(finding.releases[0]):
        words += f" The newest releases bring {some(sorted(brought))}, so check again with --triton-version."
    return finding.with_fixes(Fix(words), *finding.fixes)
