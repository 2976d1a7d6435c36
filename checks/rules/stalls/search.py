"""Takes each suspect of a rule through its trials and its cures, for every filling and every number of GPUs."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import ceil

from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.rule import OpenQuestion, Result, Rule
from stallproof.checks.rules.stalls.fillings import Filling, aspect_of, fillings, scopes
from stallproof.checks.rules.stalls.suspects import Cure, StallKind, StallTrial, Suspect
from stallproof.checks.rules.subsystems import SystemKey, key_of, on_cpu, slice_of, with_callees
from stallproof.checks.rules.variants import Inconclusive, unknowns_affecting, values_taken
from stallproof.checks.rules.wiring import Wiring
from stallproof.spec.errors import LimitError
from stallproof.spec.inputs.deployment import Gap, Repository, Unknown
from stallproof.spec.inputs.scenario import Outcome, Request, Scenario
from stallproof.spec.results.findings import Finding, Fix
from stallproof.spec.results.run import Run
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import Pool, System

FOR_EVER_MS = 1e18
WATCHED_AFTER_MS = 1_000  # the last thing that happens in a counterexample
NO_CURE = "None of the usual changes cures this alone. Mend the other findings on these models, and check again."


def stalls_of(kind: StallKind, rule: Rule[Deployment], deployment: Deployment) -> Iterator[Result]:
    search = _StallSearch(kind, rule, deployment)
    for scope, by_gpus in deployment.derived(_scopes_filled):
        try:
            yield from search.results(by_gpus)
        except LimitError as error:
            yield from search.gave_up(scope, error.cause)


def _scopes_filled(repository: Repository) -> list[tuple[list[str], dict[int, list[Filling]]]]:
    wiring = Wiring(repository)
    reached = (scope for scope in scopes(wiring) if not repository.reached.isdisjoint(wiring.names(scope)))
    return [(scope, {gpus: fillings(wiring, scope, gpus) for gpus in repository.gpus}) for scope in reached]


def _least_totals(repository: Repository) -> Counter[Pool]:
    """A pool's default size follows from every model of the server, those outside a scope included."""
    totals: Counter[Pool] = Counter()
    for gpus in repository.gpus if repository.server.limiter_on else ():
        lowest = {name: each[0].config for name, model in repository.models.items() if (each := model.loadable(gpus))}
        totals |= Counter(System(lowest, server=repository.server).totals())
    return totals


@dataclass(frozen=True)
class _Shown:
    suspect: Suspect
    filling: Filling
    system: System  # the suspect's own models, and those that they lead to
    trial: StallTrial
    run: Run


class _StallSearch:
    def __init__(self, kind: StallKind, rule: Rule[Deployment], deployment: Deployment) -> None:
        self.kind = kind
        self.rule = rule
        self.deployment = deployment

    @property
    def wiring(self) -> Wiring:
        return self.deployment.derived(Wiring)

    def results(self, by_gpus: Mapping[int, Sequence[Filling]]) -> Iterator[Result]:
        certain: dict[object, dict[int, _Shown]] = defaultdict(dict)
        questions: dict[object, list[OpenQuestion]] = defaultdict(list)
        for gpus, filled in by_gpus.items():
            suspects = [{each.key: each for each in self.kind.suspects_in(filling.system)} for filling in filled]
            for key, index in {key: index for index, found in enumerate(suspects) for key in found}.items():
                suspect = suspects[index][key]
                answer = self.put_to_trial(suspect, filled[index])
                if isinstance(answer, Inconclusive):
                    questions[key] += self.gave_up(suspect.nodes, answer.reason)
                elif answer and (unknowns := self.unknowns(suspect, filled, [key in each for each in suspects])):
                    questions[key] += self.rule.left_open(self.wiring.names(suspect.nodes), unknowns)
                elif answer:
                    certain[key][gpus] = answer
        for shown in certain.values():
            finding = self.finding(list(shown.values()))
            yield finding if len(shown) == len(by_gpus) else replace(finding, gpus=tuple(shown))
        yield from (question for key, alike in questions.items() if key not in certain for question in alike)

    def put_to_trial(self, suspect: Suspect, filling: Filling) -> _Shown | Inconclusive | None:
        whole = filling.system
        models = {name: whole.models[name] for name in with_callees(whole, suspect.nodes)}
        system = System(models, {name: whole.calls[name] for name in models if name in whole.calls}, whole.server)
        provoked = False
        for trial in suspect.trials():
            run = self.play(trial, system)
            if self.kind.shown_by(run):
                return _Shown(suspect, filling, system, trial, run)
            provoked |= self.kind.provoked_by(run)
        return None if provoked else Inconclusive("no traffic that was tried got the step refused")

    def play(self, trial: StallTrial, whole: System) -> Run:
        system = trial.scaled_down(whole if self.kind.with_calls else replace(whole, calls={}))
        totals = Counter(system.totals()) | self.deployment.derived(_least_totals)
        sliced = on_cpu(slice_of(system, (request.model for request in trial.requests), totals))
        return self.deployment.memo.once(_run, key_of(sliced), trial.requests, self.deployment.behaviour_for(sliced))

    def unknowns(self, suspect: Suspect, filled: Sequence[Filling], suspected: Sequence[bool]) -> list[Unknown]:
        """Those that keep the fault from being certain, given whether each filling has the suspect."""
        owners = self.wiring.owners
        opaque = [unknown for node in suspect.nodes if node in owners for unknown in owners[node].opaque]
        if all(suspected):
            return opaque
        outcomes: dict[str, dict[object, list[bool]]] = defaultdict(lambda: defaultdict(list))
        for filling, outcome in zip(filled, suspected, strict=True):
            if filling.varied:
                outcomes[filling.varied][aspect_of(filling.variants[filling.varied])].append(outcome)
        deciding = [each for node, by_aspect in outcomes.items() for each in self.deciding(node, by_aspect)]
        return opaque + (
            deciding or [each for node in outcomes for each in unknowns_affecting(owners[node], aspect_of)]
        )

    def deciding(self, node: str, outcomes: Mapping[object, list[bool]]) -> list[Unknown]:
        """Each variant of another number of GPUs, whose aspect was not tried here, is passed over."""
        model = self.wiring.owners[node]
        tried = {gpus: each for gpus, each in model.variants.items() if aspect_of(each[-1]) in outcomes}
        affecting = unknowns_affecting(
            replace(model, variants=tried), lambda each: tuple(outcomes.get(aspect_of(each), ()))
        )
        return list(affecting)

    def gave_up(self, nodes: Sequence[str], reason: str) -> list[OpenQuestion]:
        names = self.wiring.names(nodes)
        model = self.deployment.repository.models[names[0]]
        return self.rule.left_open(names, [Unknown(Gap.SEARCH, model.name, model.file, None, reason)])

    def finding(self, shown: Sequence[_Shown]) -> Finding:
        """From the fewest GPUs on which it holds. Its cures must hold on all of them."""
        first, suspect = shown[0], shown[0].suspect
        model = self.wiring.owners[suspect.nodes[0]]
        if suspect.setting is None:
            call = self.wiring.sequence_calls[suspect.nodes[0]][suspect.nodes[1]]
            file, line = call.file, call.line
        else:
            file, line = model.file, model.line_of(suspect.setting)
        fixes = []
        for alike in zip(*(each.suspect.cures for each in (first, shown[-1])), strict=False):
            exact = (cure.for_files(self.wiring, first.system) or cure for cure in alike)
            if cure := next((cure for cure in exact if all(self.cures(cure, each) for each in shown)), None):
                edits = (self.wiring.owners[node].set_field(setting, value) for node, setting, value in cure.edits)
                fixes.append(Fix(cure.words, (*cure.changes, *edits)))
        involved = (first.filling.variants[node] for node in suspect.nodes if node in first.filling.variants)
        return self.rule.finding(
            self.wiring.names(suspect.nodes),
            file,
            line,
            "\n".join(filter(None, (suspect.message, first.trial.remark))) + values_taken(involved),
            fixes or NO_CURE,
            subject=suspect.subject,
            counterexample=_as_counterexample(first.run, suspect.message),
        )

    def cures(self, cure: Cure, shown: _Shown) -> bool:
        cured = cure.applied_to(shown.system)
        if any(each.key == shown.suspect.key for each in self.kind.suspects_in(cured)):
            return False
        return not self.kind.harmed_by(self.play(shown.trial, cured))


def _run(key: SystemKey, requests: tuple[Request, ...], behaviour: Behaviour) -> Run:
    from stallproof.checks.harness.simulator import simulate

    return simulate(Scenario(key.system, requests, FOR_EVER_MS, behaviour=behaviour))


def _as_counterexample(run: Run, message: str) -> Run:
    """Watches for no longer than it takes. Where only a call is lost, it stops while the clients are still stalled."""
    from stallproof.checks.harness.simulator import simulate

    moments = sorted({time for each in run.log for time in (each.arrived_ms, each.answered_ms) if time is not None})
    until_ms = moments[-1] + WATCHED_AFTER_MS
    if all(seen.outcome is Outcome.OK for seen in run.observed.values()):
        start, end = max(pairwise(moments), key=lambda quiet: quiet[1] - quiet[0])
        until_ms = start + 0.8 * (end - start)
    return simulate(replace(run.scenario, until_ms=ceil(until_ms), about=message.partition("\n")[0]))
