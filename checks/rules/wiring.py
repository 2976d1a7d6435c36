"""How a repository's models are joined by calls and by ensembles' steps, in the form that the scheduler runs.

A *node* is one served version of a model. The newest bears the model's name, and an older one is `NAME:VERSION`.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from stallproof.spec.inputs.calls import Call
from stallproof.spec.inputs.deployment import Gap, Model, Repository, Unknown, Variant
from stallproof.spec.triton.config import Ensemble, ModelConfig, System


class Wiring:
    def __init__(self, repository: Repository) -> None:
        self.repository = repository
        self.owners = {
            _node(model, version): model for model in repository.models.values() for version in model.versions
        }
        self.ensembles = self._ensembles()  # innermost first
        self._depth_order = {node: place for place, node in enumerate(self.ensembles)}
        # The calls that keep their instance, by caller and callee: those that surely do, and all that may.
        self.certain: dict[str, dict[str, Call]] = defaultdict(dict)
        self.possible: dict[str, dict[str, Call]] = defaultdict(dict)
        self.unclear: dict[str, Unknown] = {}  # by the name of a model with a call of the second kind alone
        self.sequence_calls: dict[str, dict[str, Call]] = defaultdict(dict)  # certain ones that leave a sequence open
        for model in repository.models.values():
            for version, calls in model.calls.items():
                for call in calls:
                    self._add(model, _node(model, version), call)

    def _add(self, model: Model, caller: str, call: Call) -> None:
        callee = self._node_named(call.callee or "", call.version)
        if call.holds is False or callee not in self.owners:
            return
        if call.lacks_sequence_id and self.owners[callee].conduct.needs_sequence_id:
            return  # it is refused at once
        self.possible[caller].setdefault(callee, call)
        if call.holds is None:
            self.unclear.setdefault(
                model.name, Unknown(Gap.UNCLEAR_CALL, model.name, call.file, call.line, call.why_unknown)
            )
            return
        self.certain[caller].setdefault(callee, call)
        if call.leaves_sequence_open:
            self.sequence_calls[caller].setdefault(callee, call)

    def _node_named(self, name: str, version: int | None) -> str:
        model = self.repository.models.get(name)
        return name if version is None or version < 0 or not (model and model.versions) else _node(model, version)

    def _ensembles(self) -> dict[str, Ensemble]:
        """Leaves out those that could never finish, which Triton refuses."""
        found = {}
        for node, model in self.owners.items():
            written = next((each[-1].config.ensemble for each in model.variants.values() if each), None)
            if written and written.steps and _is_acyclic(dict(enumerate(step.after for step in written.steps))):
                nodes = {step.number: self._node_named(step.model, step.version) for step in model.steps or ()}
                steps = (replace(step, model=nodes.get(n, step.model)) for n, step in enumerate(written.steps))
                found[node] = replace(written, steps=tuple(steps))
        while True:
            try:
                order = TopologicalSorter({node: [step.model for step in each.steps] for node, each in found.items()})
                return {node: found[node] for node in order.static_order() if node in found}
            except CycleError as error:
                found = {node: ensemble for node, ensemble in found.items() if node not in error.args[1]}

    def reached_by_steps(self, nodes: Iterable[str]) -> set[str]:
        """These, and the nodes of their steps at any depth."""
        found = set(nodes)
        for node in reversed(self.ensembles):
            if node in found:
                found.update(step.model for step in self.ensembles[node].steps)
        return found

    def variants(self, node: str, gpus: int) -> list[Variant]:
        """Those that can run a request. An ensemble has none, and nor has a step's model that is not here."""
        model = self.owners.get(node)
        if model is None:
            return []
        variants = [variant for variant in model.loadable(gpus) if variant.config.instances]
        if variants and variants[0].config.sequences and not model.conduct.needs_sequence_id:
            # The default scheduler stands in for iterative sequences, which are not modelled.
            return [replace(variant, config=replace(variant.config, sequences=None)) for variant in variants]
        return variants

    def names(self, nodes: Iterable[str]) -> tuple[str, ...]:
        return tuple(dict.fromkeys(self.owners[node].name for node in nodes if node in self.owners))

    def system(
        self, configs: Mapping[str, ModelConfig], calls: Mapping[str, Iterable[str]], scope: Iterable[str] | None = None
    ) -> System:
        """These nodes, with the calls among them and the ensembles of the scope, or else all. A step whose model is not
        among them is left out.
        """
        models = dict(configs)
        chosen = self.ensembles if scope is None else [node for node in scope if node in self.ensembles]
        for node in sorted(chosen, key=self._depth_order.__getitem__):
            ensemble = self.ensembles[node]
            if kept := [number for number, step in enumerate(ensemble.steps) if step.model in models]:
                models[node] = ModelConfig(instances=(), ensemble=_with_only(ensemble, kept))
        edges = {
            caller: tuple(each for each in calls[caller] if each in models) for caller in configs if caller in calls
        }
        return System(models, {caller: callees for caller, callees in edges.items() if callees}, self.repository.server)


def _node(model: Model, version: int) -> str:
    return model.name if version == model.versions[0] else f"{model.name}:{version}"


def _is_acyclic(graph: Mapping[int, Sequence[int]]) -> bool:
    try:
        TopologicalSorter(graph).prepare()
    except CycleError:
        return False
    return True


def _with_only(ensemble: Ensemble, kept: Sequence[int]) -> Ensemble:
    """A step that came after one that is left out now comes after what that one came after."""
    if len(kept) == len(ensemble.steps):
        return ensemble
    new_number = {old: new for new, old in enumerate(kept)}
    after: dict[int, set[int]] = {}
    for number in TopologicalSorter(dict(enumerate(step.after for step in ensemble.steps))).static_order():
        earlier = ({new_number[each]} if each in new_number else after[each] for each in ensemble.steps[number].after)
        after[number] = set().union(*earlier)
    return replace(ensemble, steps=tuple(replace(ensemble.steps[n], after=tuple(sorted(after[n]))) for n in kept))
