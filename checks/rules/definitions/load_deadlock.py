"""A load that waits for something which the model that asked for it holds.

Triton loads models on a fixed number of threads, and a load keeps its thread until `initialize` and the warm-up have
ended. A *loader* is a model that calls `load_model` from one of those and waits, so it keeps a thread while it needs
another. When loaders have every thread, no load ever ends.

With the rate limiter on, a new instance also needs its resources once before it is ready. It never gets those that the
execution which is waiting for it holds.
"""

from collections.abc import Iterator
from functools import partial

from stallproof.checks.rules.definitions._examples import CHECK, PLAIN_CONFIG
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.python_models import loaded_at_start_up, shown_at, with_steps
from stallproof.checks.rules.rule import Result, Rule
from stallproof.checks.rules.variants import Hit, decide
from stallproof.checks.rules.words import counted, some
from stallproof.spec.catalogue.entry import Entry, Example
from stallproof.spec.inputs.calls import (
    Phase,
    ServerFunction,
    ServerUse,
)
from stallproof.spec.inputs.deployment import Model, Repository, Variant
from stallproof.spec.results.findings import Finding, Level
from stallproof.spec.triton.config import Pool

_EXPLICIT = "--server-args=--model-control-mode=explicit --model-load-thread-count="

ENTRY = Entry(
    id="load-deadlock",
    level=Level.ERROR,
    summary="A model's load_model waits for a thread or a resource that the model itself holds",
    cause="A model that calls pb_utils.load_model while it is being loaded keeps one of the server's loading threads "
    "(--model-load-thread-count, 4 by default) and needs another. Or execute loads a model whose instance needs a "
    "rate-limiter resource that this execution holds. It is a warning where several requests must come at once.",
    symptom="The load never ends, and neither does any later one once the threads are gone. The server stays live.",
    cure="Load the other model first, from the client or with --load-model. Or give the server more loading threads "
    "than it has such models, or enough of the resource for both.",
    example=Example(
        {
            "models/bundle/config.pbtxt": PLAIN_CONFIG,
            "models/bundle/1/model.py": """
                import triton_python_backend_utils as pb_utils


                class TritonPythonModel:
                    def initialize(self, args):
                        pb_utils.load_model("part")

                    def execute(self, requests):
                        return [pb_utils.InferenceResponse(request.inputs()) for request in requests]
                """,
            "models/part/config.pbtxt": PLAIN_CONFIG,
        },
        args=(*CHECK, f"{_EXPLICIT}1"),
        cured_args=(*CHECK, f"{_EXPLICIT}2"),
    ),
)


def _find(deployment: Deployment) -> Iterator[Result]:
    repository = deployment.repository
    if repository.control.explicit:  # any other server refuses load_model at once
        yield from _out_of_threads(deployment)
        for model in deployment.models() if repository.server.limiter_on else ():
            loads = _fresh_loads(deployment, model, Phase.EXECUTE)
            for name, use in {use.model: use for use in reversed(loads) if use.model}.items():
                yield from shown_at(
                    use.place, decide(RULE, model, partial(_short_of_a_resource, deployment, model, name))
                )


def _fresh_loads(deployment: Deployment, model: Model, *phases: Phase) -> list[ServerUse]:
    """The loads that it waits for, of models that are there and are not loaded yet."""
    repository, loaded = deployment.repository, deployment.derived(loaded_at_start_up)
    return [
        use
        for use in model.conduct.uses(ServerFunction.LOAD, *phases)
        if use.waited_for and use.model not in loaded
        if not (use.model and repository.complete and repository.lacks(use.model))
    ]


def _out_of_threads(deployment: Deployment) -> Iterator[Finding]:
    repository = deployment.repository
    threads, loaders = repository.control.threads, {}
    for model in repository.models.values():
        phases = (Phase.INITIALIZE, Phase.EXECUTE) if model.conduct.has_warm_up else (Phase.INITIALIZE,)
        # At start-up its load_model is refused, and does not wait.
        at_start_up = model.name in deployment.derived(loaded_at_start_up)
        if not at_start_up and (loads := _fresh_loads(deployment, model, *phases)):
            loaders[model.name] = loads
    if not loaders:
        return
    waits = _LoadWaits(repository, loaders)
    stuck: set[str] = set()

    def finding(names: list[str], message: str, fix: str, subject: str, level: Level | None = None) -> Finding:
        place = next(loaders[name][0].place for name in names if name in loaders)
        return RULE.finding(names, place.file, place.line, message, fix, subject=subject, level=level)

    def more_threads(held: int) -> str:
        return (
            f"Set --model-load-thread-count to {held + 1} or more. Or remove the load_model, and let the "
            "client load the parts first."
        )

    for ring in waits.rings():
        stuck.update(ring)
        whom = "itself" if len(ring) == 1 else "each other"
        message = (
            f"Loading {ring[0]} never ends: {some(ring)} {'loads' if len(ring) == 1 else 'load'} {whom} "
            "while being loaded."
        )
        yield finding(ring, message, "Remove this load_model.", "ring")
    for name in sorted(waits.holders, key=lambda name: -waits.threads_held(name)):
        holders, held = waits.holders[name], waits.threads_held(name)
        if held >= threads and stuck.isdisjoint(holders):
            stuck.update(holders)
            yield finding(
                list(dict.fromkeys([name, *holders])),
                f"Loading {name} never ends.\nThe server has {counted(threads, 'loading thread')}, and {some(holders)} "
                f"{'keeps it' if held == 1 else 'keep them all'} while waiting in load_model for one more.",
                more_threads(held),
                "threads",
            )
    held = sum(len(repository.models[name].versions) for name in loaders)
    if held >= threads and not stuck:
        yield finding(
            list(loaders),
            f"If {some(loaders)} are loaded at once, no load ever ends.\nEach keeps one of the server's "
            f"{threads} loading threads while it waits in load_model for another.",
            more_threads(held),
            "threads",
            Level.WARNING,
        )


class _LoadWaits:
    """Which load waits for which: a loader's for those that it asks for, and an ensemble's for its steps'."""

    def __init__(self, repository: Repository, loaders: dict[str, list[ServerUse]]) -> None:
        import networkx

        self._models, self._loaders = repository.models, loaders
        self._graph: networkx.DiGraph[str] = networkx.DiGraph()
        self._graph.add_nodes_from(loaders)
        self._graph.add_edges_from((name, use.model) for name, loads in loaders.items() for use in loads if use.model)
        self._graph.add_edges_from((m.name, step.model) for m in self._models.values() for step in m.steps or ())
        groups = [sorted(group) for group in networkx.strongly_connected_components(self._graph)]
        self._rings = [group for group in groups if group[1:] or self._graph.has_edge(group[0], group[0])]
        self._graph.remove_nodes_from(name for ring in self._rings for name in ring)
        # For each model, the most loaders that its one load can have waiting at once.
        self.holders: dict[str, list[str]] = {}
        for name in reversed(list(networkx.topological_sort(self._graph))):
            awaited = list(self._graph.successors(name))
            deepest = max((self.holders[each] for each in awaited), key=self._threads_of, default=[])
            if name in loaders:
                self.holders[name] = [name, *deepest]
            else:  # an ensemble's steps are loaded side by side
                self.holders[name] = max(deepest, [each for each in awaited if each in loaders], key=self._threads_of)

    def rings(self) -> list[list[str]]:
        return sorted(ring for ring in self._rings if not self._loaders.keys().isdisjoint(ring))

    def threads_held(self, name: str) -> int:
        return self._threads_of(self.holders[name])

    def _threads_of(self, loaders: list[str]) -> int:
        return sum(len(self._models[name].versions) for name in loaders)


def _short_of_a_resource(deployment: Deployment, model: Model, name: str, variant: Variant) -> Iterator[Hit]:
    repository = deployment.repository
    if any(use.model == name for use in model.conduct.uses(ServerFunction.LOAD, Phase.INITIALIZE)):
        return  # it is loaded before any execution
    loaded = [
        each for each in with_steps(repository, [name]) if each.name not in deployment.derived(loaded_at_start_up)
    ]
    present = [repository.models[each] for each in deployment.derived(loaded_at_start_up)]
    for pool, held in _largest_needs([variant]).items():
        for new in loaded:
            need = min((_largest_needs([each]).get(pool, 0) for each in new.loadable(variant.gpus)), default=0)
            others = _largest_needs([each for other in present for each in other.loadable(variant.gpus)])
            total = repository.server.total(pool, max(held, need, others.get(pool, 0)))
            by_all = min(sum(each.needs.get(pool, 0) for each in variant.config.instances), total // held * held)
            if 0 < need <= total < need + by_all:
                alone = total < need + held
                when = "never ends" if alone else "never ends if enough of its instances do so at once"
                yield Hit(
                    "instance_group",
                    f"When {model.name} loads {name}, the load {when}.\nA new instance of {new.name} needs {need} of "
                    f"{pool[0]} to start. There {'is' if total == 1 else 'are'} {total}, and {model.name} holds "
                    f"{held if alone else by_all} while it waits.",
                    f"Load {name} at start-up with --load-model, and remove this load_model. Or raise {pool[0]} to "
                    f"{need + sum(each.needs.get(pool, 0) for each in variant.config.instances)} with "
                    "--rate-limit-resource, which lets more run at once.",
                    subject=name,
                    others=tuple(dict.fromkeys([name, new.name])),
                    level=None if alone else Level.WARNING,
                )
                return


def _largest_needs(variants: list[Variant]) -> dict[Pool, int]:
    largest: dict[Pool, int] = {}
    for instance in {instance for variant in variants for instance in variant.config.instances}:
        for pool, count in instance.needs.items():
            largest[pool] = max(largest.get(pool, 0), count)
    return {pool: largest[pool] for pool in sorted(largest, key=str) if largest[pool]}


RULE = Rule(ENTRY, Deployment, _find)
