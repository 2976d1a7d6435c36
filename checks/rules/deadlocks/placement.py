"""Puts a repository's calls to the deadlock search, and gives what it finds a place in the user's files.

The search takes one system, with nothing unknown. So it is run for each number of GPUs at two *ends*: with every
unknown at its lowest value, and with every unknown at its highest. A deadlock at both ends is a finding, and one at a
single end is an open question. Where the source leaves it unclear whether a call keeps its instance, the search is run
with the *certain* calls alone, and again with all the *possible* ones.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from stallproof.checks.rules.deadlocks.analysis import find_deadlocks_in_each
from stallproof.checks.rules.deadlocks.outcomes import Analysis, Deadlock, DeadlockKind, has_one_queue
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.rule import OpenQuestion, Result, Rule
from stallproof.checks.rules.subsystems import SystemKey, key_of
from stallproof.checks.rules.variants import unknowns_affecting, values_taken
from stallproof.checks.rules.wiring import Wiring
from stallproof.checks.rules.words import some
from stallproof.spec.inputs.deployment import Gap, Model, Repository, Unknown
from stallproof.spec.results.edits import SetField
from stallproof.spec.results.findings import Finding, Fix
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import Resource
from stallproof.spec.triton.config_text import quoted

_LOWEST, _HIGHEST = 0, -1  # the two ends, as indexes of a model's variants


def deadlocks_of(kind: DeadlockKind, rule: Rule[Deployment], deployment: Deployment) -> Iterator[Result]:
    """The three deadlock rules share one search, and each reports its own kind."""
    wiring = deployment.derived(Wiring)
    is_possible = _is_possible(kind, deployment)
    called = wiring.names(wiring.reached_by_steps(each for calls in wiring.possible.values() for each in calls))
    for model in deployment.models() if is_possible else ():
        if model.unresolved_may_hold or (model.steps is not None and model.unresolved and model.name in called):
            yield from rule.left_open([model.name], model.unresolved)
    if wiring.possible:
        placement = _Placement(kind, rule, deployment)
        yield from placement.results()
        if is_possible and kind is not DeadlockKind.RING:
            yield from placement.open_capacity()


def has_limiter_settings(model: Model) -> bool:
    highest = (variants[_HIGHEST] for variants in model.variants.values() if variants)
    return any(instance.resources or instance.priority for variant in highest for instance in variant.config.instances)


def _is_possible(kind: DeadlockKind, deployment: Deployment) -> bool:
    """Whether some set of calls could make such a deadlock on this server."""
    if kind is DeadlockKind.RING:
        return True
    if kind is DeadlockKind.LIMITER and not has_one_queue(deployment.patches):
        return False
    repository = deployment.repository
    return repository.server.limiter_on and any(map(has_limiter_settings, repository.models.values()))


def _systems(repository: Repository) -> dict[tuple[int, bool], tuple[SystemKey, ...]]:
    """For each end, and with only the certain calls or not: the system for each number of GPUs."""
    wiring = Wiring(repository)
    systems = {}
    for end in (_LOWEST, _HIGHEST):
        configs = [
            {node: variants[end].config for node in wiring.owners if (variants := wiring.variants(node, gpus))}
            for gpus in repository.gpus
        ]
        systems[end, True] = tuple(key_of(wiring.system(each, wiring.certain)) for each in configs)
        possible = (key_of(wiring.system(each, wiring.possible)) for each in configs)
        systems[end, False] = tuple(possible) if wiring.unclear else systems[end, True]
    return systems


def _analyses(keys: Sequence[SystemKey], behaviour: Behaviour) -> list[Analysis]:
    distinct = list(dict.fromkeys(keys))
    found = dict(zip(distinct, find_deadlocks_in_each([key.system for key in distinct], behaviour), strict=True))
    return [found[key] for key in keys]


@dataclass
class _Confirmed:
    """One fault, as the fewest GPUs show it."""

    fault: Deadlock
    gpus: list[int]
    gpus_in_doubt: list[int]


class _Placement:
    def __init__(self, kind: DeadlockKind, rule: Rule[Deployment], deployment: Deployment) -> None:
        self.kind = kind
        self.rule = rule
        self.deployment = deployment
        self.repository = deployment.repository
        self.wiring = deployment.derived(Wiring)
        self.systems = deployment.derived(_systems)

    def behaviour(self, keys: Sequence[SystemKey]) -> Behaviour:
        return self.deployment.behaviour_for(keys[-1].system)

    def analyses(self, end: int, certain: bool) -> list[Analysis]:
        keys = self.systems[end, certain]
        return self.deployment.memo.once(_analyses, keys, self.behaviour(keys))

    def faults(self, analysis: Analysis) -> list[Deadlock]:
        return [fault for fault in analysis.faults if fault.kind is self.kind]

    def results(self) -> Iterator[Result]:
        confirmed: list[_Confirmed] = []
        questions: list[OpenQuestion] = []
        ends = (self.analyses(end, certain=True) for end in (_LOWEST, _HIGHEST))
        for gpus, low, high in zip(self.repository.gpus, *ends, strict=True):
            for fault in self.faults(high) if low is high else (*self.faults(high), *self.faults(low)):
                opaque = [unknown for node in fault.models for unknown in self.wiring.owners[node].opaque]
                if opaque or not (_has_like(low, fault) and _has_like(high, fault)):
                    questions += self.left_open(fault, opaque or self.config_unknowns(fault.models))
                elif any(fault is each for each in high.faults):
                    earlier = (each for each in confirmed if gpus not in each.gpus and each.fault.is_like(fault))
                    if same := next(earlier, None):
                        same.gpus.append(gpus)
                    else:
                        confirmed.append(_Confirmed(fault, [gpus], []))
        questions += self.doubts(confirmed)
        if confirmed:
            yield from self.findings(confirmed)
        reported = {name for each in confirmed for name in self.wiring.names(each.fault.models)}
        yield from (each for each in dict.fromkeys(questions) if each.models[0] not in reported)

    def doubts(self, confirmed: Sequence[_Confirmed]) -> Iterator[OpenQuestion]:
        """A search that ran out beside a finding of the same fault becomes a line of that finding."""
        for end in (_LOWEST, _HIGHEST):
            both = (self.analyses(end, certain=True), self.analyses(end, certain=False))
            for gpus, certain, possible in zip(self.repository.gpus, *both, strict=True):
                for doubt in dict.fromkeys((*certain.doubts, *possible.doubts)):
                    if same := next((each for each in confirmed if each.fault.is_like(doubt)), None):
                        same.gpus_in_doubt.append(gpus)
                    elif doubt.kind is self.kind:
                        first = self.wiring.owners[doubt.models[0]]
                        unknown = Unknown(Gap.SEARCH, first.name, first.file, None, doubt.reason)
                        yield from self.rule.left_open(self.wiring.names(doubt.models), [unknown])
                for fault in self.faults(possible) if possible is not certain else ():
                    if not _has_like(certain, fault):
                        unclear = self.wiring.unclear
                        own = [unclear[name] for name in self.wiring.names(fault.models) if name in unclear]
                        yield from self.left_open(fault, own or list(unclear.values()))

    def open_capacity(self) -> Iterator[OpenQuestion]:
        """Counts and needs interact across models, so that two fillings cannot stand for the rest."""
        callers = self.wiring.names(self.wiring.possible)
        for model in self.repository.models.values():
            if unknowns := unknowns_affecting(model, lambda variant: variant.config.instances):
                yield from self.rule.left_open((model.name, *callers), unknowns)

    def config_unknowns(self, nodes: Sequence[str]) -> list[Unknown]:
        def of(models: Sequence[Model]) -> list[Unknown]:
            return [each for model in models for each in unknowns_affecting(model, lambda variant: variant.config)]

        return of([self.wiring.owners[node] for node in nodes]) or of(list(self.repository.models.values()))

    def left_open(self, fault: Deadlock, unknowns: Sequence[Unknown]) -> list[OpenQuestion]:
        return self.rule.left_open(self.wiring.names(fault.models), unknowns)

    def findings(self, confirmed: Sequence[_Confirmed]) -> Iterator[Finding]:
        from stallproof.checks.rules.deadlocks.cures import resource_cures, ring_cures

        keys = self.systems[_HIGHEST, True]
        systems, behaviour = [key.system for key in dict.fromkeys(keys)], self.behaviour(keys)
        if self.kind is DeadlockKind.RING:
            cures = [[cure] for cure in ring_cures(systems, behaviour, [sorted(c.fault.models) for c in confirmed])]
        else:
            # A ring has its own fix. These must cure all the rest, the ring's other callers and resources included.
            faults = [fault for analysis in self.analyses(_HIGHEST, certain=True) for fault in analysis.faults]
            in_rings = {name for fault in faults if fault.kind is DeadlockKind.RING for name in fault.models}
            opened = [
                replace(s, calls={name: s.calls[name] for name in s.calls if name not in in_rings}) for s in systems
            ]
            involved = sorted({name for fault in faults for name in fault.short_of})
            cures = [list(resource_cures(opened, behaviour, involved))] * len(confirmed)
        for each, own in zip(confirmed, cures, strict=True):
            fixes = [Fix(cure.words, self.edits(cure.callers, cure.unclaimed)) for cure in own]
            yield self.finding(each, fixes)

    def edits(self, callers: Sequence[str], unclaimed: Sequence[str]) -> tuple[SetField, ...]:
        """None where a model's groups would keep different resources, as an instance does not know its group."""
        edits = []
        for model in (self.repository.models[name] for name in self.wiring.names(callers)):
            instances = (each for variants in model.variants.values() for each in variants[-1].config.instances)
            kept = {tuple(r for r in each.resources if r.name not in unclaimed) for each in instances if each.resources}
            if len(kept) > 1:
                return ()
            value = ", ".join(map(_resource_text, kept.pop()))
            groups = (path for path in model.lines if path.endswith(".rate_limiter.resources.0"))
            edits += [model.set_field(path.removesuffix(".0"), f"[{value}]" if value else None) for path in groups]
        return tuple(edits)

    def finding(self, confirmed: _Confirmed, fixes: Sequence[Fix]) -> Finding:
        fault, gpus = confirmed.fault, tuple(confirmed.gpus)
        first = fault.models[0]
        model, calls = self.wiring.owners[first], self.wiring.certain.get(first, {})
        if fault.setting or not calls:
            file, line = model.file, model.line_of(fault.setting or "instance_group")
        else:
            into_fault = (each for each in calls if self.wiring.reached_by_steps([each]).intersection(fault.models))
            call = calls[next(into_fault, next(iter(calls)))]
            file, line = call.file, call.line
        message = fault.message + values_taken(self.wiring.variants(node, gpus[0])[_HIGHEST] for node in fault.models)
        if in_doubt := sorted(set(confirmed.gpus_in_doubt).difference(gpus)):
            message += f"\nWith {some(map(str, in_doubt))} GPUs, the search neither showed it nor ruled it out."
        finding = self.rule.finding(
            self.wiring.names(fault.models),
            file,
            line,
            message,
            fixes,
            subject=" ".join(sorted(fault.models)),
            counterexample=fault.counterexample,
        )
        return finding if gpus == self.repository.gpus else replace(finding, gpus=gpus)


def _resource_text(resource: Resource) -> str:
    scope = " global: true" if resource.is_global else ""
    return f"{{ name: {quoted(resource.name)}{scope} count: {resource.count} }}"


def _has_like(analysis: Analysis, fault: Deadlock) -> bool:
    return any(other.is_like(fault) for other in analysis.faults)
