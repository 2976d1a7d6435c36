"""Puts a repository's calls to the deadlock search, and gives what it finds a place in the user's files.

The search takes one system, with nothing unknown. So it is run for each number of GPUs at two *ends*: with every
unknown at its lowest value, and with every unknown at its highest. A deadlock at both ends is a finding, and one at a
single end is an open question. Where the source leaves it unclear whether a call keeps its instance, the search is run
with the *certain* calls alone, and again with all the *possible* ones.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from stallproof.checks.rules.deadlocks.analysis import find_deadlocks
from stallproof.checks.rules.deadlocks.outcomes import Analysis, Deadlock, DeadlockKind
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.rule import OpenQuestion, Result, Rule
from stallproof.checks.rules.variants import unknowns_affecting, values_taken
from stallproof.spec.inputs.deployment import Gap, Model, Repository, Unknown, Variant
from stallproof.spec.results.findings import Finding
from stallproof.spec.triton.behaviour import Behaviour, Patch
from stallproof.spec.triton.config import ModelConfig, ServerConfig, System

_LOWEST, _HIGHEST = 0, -1  # the two ends, as indexes of a model's variants


def deadlocks_of(kind: DeadlockKind, rule: Rule[Deployment], deployment: Deployment) -> Iterator[Result]:
    """The three deadlock rules share one search, and each reports its own kind."""
    graph = deployment.derived(_CallGraph)
    is_possible = _is_possible(kind, deployment)
    for model in deployment.models() if is_possible else ():
        if model.unresolved_may_hold or model.name in graph.called_ensembles:
            yield from rule.left_open([model.name], model.unresolved)
    if graph.possible:
        search = _Search(kind, rule, deployment)
        yield from search.results()
        if is_possible and kind is not DeadlockKind.RING:
            yield from search.open_capacity()


def has_limiter_settings(model: Model) -> bool:
    highest = (variants[_HIGHEST] for variants in model.variants.values() if variants)
    return any(instance.resources or instance.priority for variant in highest for instance in variant.config.instances)


def _is_possible(kind: DeadlockKind, deployment: Deployment) -> bool:
    """Whether some set of calls could make such a deadlock on this server."""
    if kind is DeadlockKind.RING:
        return True
    if kind is DeadlockKind.LIMITER and Patch.GREEDY_ALLOCATION in deployment.patches:
        return False
    return deployment.repository.server.limiter_on and any(
        map(has_limiter_settings, deployment.repository.models.values())
    )


class _CallGraph:
    """The calls that hold their instance, between served versions. An ensemble stands for its steps."""

    def __init__(self, repository: Repository) -> None:
        self.models = repository.models
        self.called_ensembles: set[str] = set()
        self.owners = {self.node(m, version): m for m in self.models.values() for version in m.versions}
        self.certain: dict[str, list[str]] = defaultdict(list)
        self.possible: dict[str, list[str]] = defaultdict(list)
        self.places: dict[tuple[str, str], tuple[str, int]] = {}
        self.unclear: dict[str, Unknown] = {}
        for name, model in self.models.items():
            for version, call in ((version, call) for version, calls in model.calls.items() for call in calls):
                caller = self.node(model, version)
                for callee in self.targets(call.callee or "", call.version) if call.holds is not False else ():
                    self.possible[caller].append(callee)
                    self.places.setdefault((caller, callee), (call.file, call.line))
                    if call.holds:
                        self.certain[caller].append(callee)
                    else:
                        unknown = Unknown(Gap.UNCLEAR_CALL, name, call.file, call.line, call.why_unknown)
                        self.unclear.setdefault(name, unknown)

    @staticmethod
    def node(model: Model, version: int) -> str:
        return model.name if version == model.versions[0] else f"{model.name}:{version}"

    def targets(self, name: str, version: int | None) -> Iterator[str]:
        waiting, seen = [(name, version)], set()
        while waiting:
            name, version = wanted = waiting.pop()
            model = self.models.get(name)
            if not model or not model.versions or wanted in seen:
                continue
            seen.add(wanted)
            if model.steps is not None:
                self.called_ensembles.add(name)
                waiting += [(step.model, step.version) for step in reversed(model.steps)]
            elif version is None or version < 0 or version in model.versions:
                yield self.node(model, model.versions[0] if version is None or version < 0 else version)


class _Search:
    def __init__(self, kind: DeadlockKind, rule: Rule[Deployment], deployment: Deployment) -> None:
        self.kind = kind
        self.rule = rule
        self.deployment = deployment
        self.repository = deployment.repository
        self.graph = deployment.derived(_CallGraph)

    def variant(self, node: str, gpus: int, end: int) -> Variant | None:
        variants = [variant for variant in self.graph.owners[node].loadable(gpus) if variant.config.instances]
        return variants[end] if variants else None

    def analysis(self, gpus: int, end: int, calls: Mapping[str, Sequence[str]]) -> Analysis:
        models = {node: found.config for node in self.graph.owners if (found := self.variant(node, gpus, end))}
        kept = (
            (caller, tuple(callee for callee in dict.fromkeys(callees) if callee in models))
            for caller, callees in calls.items()
            if caller in models
        )
        edges = tuple((caller, callees) for caller, callees in kept if callees)
        behaviour = self.deployment.behaviour_for(System(models, dict(edges), self.repository.server))
        whole = self.deployment.memo.once(_analysis, tuple(models.items()), edges, self.repository.server, behaviour)
        return Analysis(
            tuple(fault for fault in whole.faults if fault.kind is self.kind),
            tuple(doubt for doubt in whole.doubts if doubt.kind is self.kind),
        )

    def names(self, nodes: Sequence[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.graph.owners[node].name for node in nodes))

    def results(self) -> Iterator[Result]:
        findings: dict[frozenset[str], Finding] = {}
        questions: list[OpenQuestion] = []
        for gpus in self.repository.gpus:
            low, high = (self.analysis(gpus, end, self.graph.certain) for end in (_LOWEST, _HIGHEST))
            for fault in (*high.faults, *low.faults):
                opaque = [unknown for node in fault.models for unknown in self.graph.owners[node].opaque]
                if opaque or not (_has_like(low, fault) and _has_like(high, fault)):
                    questions += self.left_open(fault, opaque or self.config_unknowns(fault.models))
                elif any(fault is each for each in high.faults):
                    earlier = findings.get(frozenset(fault.models)) or self.finding(fault, gpus)
                    findings[frozenset(fault.models)] = replace(earlier, gpus=tuple(sorted({*earlier.gpus, gpus})))
            questions += self.doubts(gpus, low, high)
        for finding in findings.values():
            yield replace(finding, gpus=()) if finding.gpus == self.repository.gpus else finding
        reported = {name for finding in findings.values() for name in finding.models}
        yield from (each for each in dict.fromkeys(questions) if each.models[0] not in reported)

    def doubts(self, gpus: int, low: Analysis, high: Analysis) -> Iterator[OpenQuestion]:
        for end, certain in ((_LOWEST, low), (_HIGHEST, high)):
            possible = self.analysis(gpus, end, self.graph.possible) if self.graph.unclear else certain
            for doubt in dict.fromkeys((*certain.doubts, *possible.doubts)):
                first = self.graph.owners[doubt.models[0]]
                unknown = Unknown(Gap.SEARCH, first.name, first.file, None, doubt.reason)
                yield from self.rule.left_open(self.names(doubt.models), [unknown])
            for fault in possible.faults if possible is not certain else ():
                if not _has_like(certain, fault):
                    own = [self.graph.unclear[name] for name in self.names(fault.models) if name in self.graph.unclear]
                    yield from self.left_open(fault, own or list(self.graph.unclear.values()))

    def open_capacity(self) -> Iterator[OpenQuestion]:
        """Counts and needs interact across models, so that two fillings cannot stand for the rest."""
        callers = self.names(list(self.graph.possible))
        for model in self.repository.models.values():
            unknowns = unknowns_affecting(model, lambda variant: variant.config.instances)
            yield from self.rule.left_open((model.name, *callers), unknowns)

    def config_unknowns(self, nodes: Sequence[str]) -> list[Unknown]:
        def of(models: Sequence[Model]) -> list[Unknown]:
            return [
                unknown for model in models for unknown in unknowns_affecting(model, lambda variant: variant.config)
            ]

        return of([self.graph.owners[node] for node in nodes]) or of(list(self.repository.models.values()))

    def left_open(self, fault: Deadlock, unknowns: Sequence[Unknown]) -> list[OpenQuestion]:
        return self.rule.left_open(self.names(fault.models), unknowns)

    def finding(self, fault: Deadlock, gpus: int) -> Finding:
        first = fault.models[0]
        model = self.graph.owners[first]
        callees = sorted(self.graph.certain.get(first, ()), key=lambda callee: callee not in fault.models)
        if fault.setting or not callees:
            file, line = model.file, model.line_of(fault.setting or "instance_group")
        else:
            file, line = self.graph.places[first, callees[0]]
        variants = [variant for node in fault.models if (variant := self.variant(node, gpus, _HIGHEST))]
        message = fault.message + values_taken(variants)
        if any(variant.sequences for variant in variants):
            message += "\nIn the counterexample, the default scheduler stands in for each sequence batcher."
        names = self.names(fault.models)
        subject = " ".join(sorted(fault.models))
        return self.rule.finding(
            names, file, line, message, fault.fix, subject=subject, counterexample=fault.counterexample
        )


def _analysis(
    models: tuple[tuple[str, ModelConfig], ...],
    calls: tuple[tuple[str, tuple[str, ...]], ...],
    server: ServerConfig,
    behaviour: Behaviour,
) -> Analysis:
    """Takes a system's parts in a form that can be hashed."""
    return find_deadlocks(System(dict(models), dict(calls), server), behaviour)


def _has_like(analysis: Analysis, fault: Deadlock) -> bool:
    return any(set(other.models) & set(fault.models) for other in analysis.faults)
