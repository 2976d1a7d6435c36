"""Puts a repository's calls to the deadlock analysis, and gives its faults a place in the user's files."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import lru_cache

from stallproof.checks.rules.decide import LEVELS, Open, Result, example_note, varied
from stallproof.spec.inputs.deployment import Gap, Model, Repository, Unknown, Variant
from stallproof.spec.results.findings import Analysis, Fault, Finding
from stallproof.spec.triton.behaviour import Behaviour, Patch
from stallproof.spec.triton.config import ModelConfig, ServerConfig, System

_LOWEST, _HIGHEST = 0, -1


def hangs(repository: Repository, behaviour: Behaviour, has_resources: bool) -> Iterator[Result]:
    rules = ["call-cycle"]
    if has_resources and repository.server.limiter_on:
        rules += ["resource-deadlock", *["limiter-deadlock"] * (Patch.GREEDY_ALLOCATION not in behaviour.patches)]
    graph = _CallGraph(repository)
    for name in sorted(repository.reached):
        model = repository.models[name]
        if model.unresolved_may_hold or name in graph.called_ensembles:
            yield from (Open(rule, (name,), unknown) for unknown in model.unresolved for rule in rules)
    if graph.possible:
        yield from _Search(repository, behaviour, graph, rules).results()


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
    """Runs the analysis for each GPU count, with every unknown at its lowest value and at its highest."""

    def __init__(self, repository: Repository, behaviour: Behaviour, graph: _CallGraph, rules: Sequence[str]) -> None:
        self.repository = repository
        self.behaviour = behaviour
        self.graph = graph
        self.rules = rules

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
        return _analysis(tuple(models.items()), edges, self.repository.server, self.behaviour)

    def names(self, nodes: Sequence[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.graph.owners[node].name for node in nodes))

    def results(self) -> Iterator[Result]:
        firm: dict[tuple[str, frozenset[str]], Finding] = {}
        opens: list[Open] = []
        for gpus in self.repository.gpus:
            low, high = (self.analysis(gpus, end, self.graph.certain) for end in (_LOWEST, _HIGHEST))
            for fault in low.faults if low is high else (*high.faults, *low.faults):
                opaque = [unknown for node in fault.models for unknown in self.graph.owners[node].opaque]
                if opaque or not (low is high or (_has_like(low, fault) and _has_like(high, fault))):
                    opens += self.left_open(fault, opaque or self.config_unknowns(fault.models))
                elif any(fault is each for each in high.faults):
                    key = (fault.rule, frozenset(fault.models))
                    earlier = firm.get(key) or self.finding(fault, gpus)
                    firm[key] = replace(earlier, gpus=tuple(sorted({*earlier.gpus, gpus})))
            opens += self.doubts(gpus, low, high)
        for finding in firm.values():
            yield replace(finding, gpus=()) if finding.gpus == self.repository.gpus else finding
        told = {(finding.rule, name) for finding in firm.values() for name in finding.models}
        yield from (each for each in dict.fromkeys(opens) if (each.rule, each.models[0]) not in told)
        if len(self.rules) > 1:
            yield from self.open_capacity()

    def doubts(self, gpus: int, low: Analysis, high: Analysis) -> Iterator[Open]:
        for end, certain in ((_LOWEST, low), (_HIGHEST, high)):
            possible = self.analysis(gpus, end, self.graph.possible) if self.graph.unclear else certain
            for doubt in dict.fromkeys((*certain.doubts, *possible.doubts)):
                first = self.graph.owners[doubt.models[0]]
                unknown = Unknown(Gap.SEARCH, first.name, first.file, None, doubt.reason)
                yield Open(doubt.rule, self.names(doubt.models), unknown)
            for fault in possible.faults if possible is not certain else ():
                if not _has_like(certain, fault):
                    own = [self.graph.unclear[name] for name in self.names(fault.models) if name in self.graph.unclear]
                    yield from self.left_open(fault, own or list(self.graph.unclear.values()))

    def open_capacity(self) -> Iterator[Open]:
        """Counts and needs interact across models, so that two fillings cannot stand for the rest."""
        callers = self.names(list(self.graph.possible))
        for model in self.repository.models.values():
            for unknown in varied(model, lambda variant: variant.config.instances):
                yield from (Open(rule, (model.name, *callers), unknown) for rule in self.rules[1:])

    def config_unknowns(self, nodes: Sequence[str]) -> list[Unknown]:
        def of(models: Sequence[Model]) -> list[Unknown]:
            return [unknown for model in models for unknown in varied(model, lambda variant: variant.config)]

        return of([self.graph.owners[node] for node in nodes]) or of(list(self.repository.models.values()))

    def left_open(self, fault: Fault, unknowns: Sequence[Unknown]) -> list[Open]:
        return [Open(fault.rule, self.names(fault.models), unknown) for unknown in unknowns]

    def finding(self, fault: Fault, gpus: int) -> Finding:
        first = fault.models[0]
        model = self.graph.owners[first]
        callees = sorted(self.graph.certain.get(first, ()), key=lambda callee: callee not in fault.models)
        if fault.setting or not callees:
            file, line = model.file, model.line_of(fault.setting or "instance_group")
        else:
            file, line = self.graph.places[first, callees[0]]
        variants = [variant for node in fault.models if (variant := self.variant(node, gpus, _HIGHEST))]
        message = fault.message + example_note(variants)
        if any(variant.sequences for variant in variants):
            message += "\nIn the counterexample, the default scheduler stands in for each sequence batcher."
        names = self.names(fault.models)
        subject = " ".join(sorted(fault.models))
        return Finding(
            fault.rule, LEVELS[fault.rule], names, file, line, message, fault.fix, fault.counterexample, subject=subject
        )


@lru_cache(maxsize=16)
def _analysis(
    models: tuple[tuple[str, ModelConfig], ...],
    calls: tuple[tuple[str, tuple[str, ...]], ...],
    server: ServerConfig,
    behaviour: Behaviour,
) -> Analysis:
    """Most GPU counts and fillings give the same system, and then share one result."""
    from stallproof.checks.rules.deadlocks.analysis import find_deadlocks

    return find_deadlocks(System(dict(models), dict(calls), server), behaviour)


def _has_like(analysis: Analysis, fault: Fault) -> bool:
    return any(other.rule == fault.rule and set(other.models) & set(fault.models) for other in analysis.faults)
