"""Cures that rearrange an ensemble, with their edits. None of them changes what the ensemble answers."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial
from itertools import count
from pathlib import PurePosixPath

from stallproof.checks.rules.stalls.steps import FlatStep, beside, steps_before, with_own_copy, with_step
from stallproof.checks.rules.stalls.suspects import Cure
from stallproof.checks.rules.subsystems import with_model
from stallproof.checks.rules.wiring import Wiring
from stallproof.checks.rules.words import some
from stallproof.spec.inputs.deployment import Model
from stallproof.spec.results.edits import Change, CopyModel, MoveLast, SetField
from stallproof.spec.triton.config import Ensemble, EnsembleStep, System
from stallproof.spec.triton.config_text import quoted

STEPS = "ensemble_scheduling.step"
Waits = Sequence[tuple[int, int]]  # a step, and one that it is to come after


def one_after_the_other(name: str, ensemble: Ensemble, number: int) -> Cure:
    """No other step runs beside this one any more."""
    others = beside(ensemble, number)
    return Cure(
        f"Have the step {ensemble.steps[number].model} read an output of "
        f"{some(ensemble.steps[n].model for n in others)}, so that they run one after the other. Requests take longer.",
        partial(_with_waits, name, [(number, other) for other in others]),
        for_files=partial(_by_unused_inputs, name, number),
    )


def _by_unused_inputs(name: str, number: int, wiring: Wiring, system: System) -> Cure | None:
    """A step waits for every tensor that is mapped to it, whether its model reads that or not."""
    ensemble = _ensemble(system, name)
    others, before = beside(ensemble, number), steps_before(ensemble)
    last = [each for each in others if not any(each in before[other] for other in others)]
    first = [each for each in others if before[each].isdisjoint(others)]
    for waits in ([(number, each) for each in last], [(each, number) for each in first]):
        if changes := _unused_inputs(name, waits, wiring, system):
            waiting, awaited = (some(dict.fromkeys(ensemble.steps[wait[n]].model for wait in waits)) for n in (0, 1))
            words = (
                f"Run {waiting} after {awaited}: add an optional input that the code ignores, and map an output of "
                "the earlier step to it. Answers stay the same, and requests take longer."
            )
            return Cure(words, partial(_with_waits, name, waits), changes=changes)
    return None


def _unused_inputs(name: str, waits: Waits, wiring: Wiring, system: System) -> tuple[Change, ...]:
    changes: list[Change] = []
    added: set[str] = set()
    outputs = {step.number: step.smallest_output for step in wiring.owners[name].steps or ()}
    for waiting, awaited in waits:
        node = _ensemble(system, name).steps[waiting].model
        model, batches = wiring.owners.get(node), system.models[node].max_batch_size > 0
        tensor = outputs.get(awaited)
        if not (tensor and model and model.ignores_extra_inputs) or (batches and not tensor.batched):
            return ()
        dims = [-1, *tensor.dims] if tensor.batched and not batches else list(tensor.dims)
        unused = next(each for each in _numbered(f"AFTER_{tensor.name}") if each not in model.input_names | added)
        added.add(unused)
        # Unless it is ragged, requests in which its size differs could not share a batch.
        ragged = " allow_ragged_batch: true" if batches and -1 in dims else ""
        declared = f"{{ name: {quoted(unused)} data_type: {tensor.data_type} dims: {dims} optional: true{ragged} }}"
        mapped = f"{{ key: {quoted(unused)} value: {quoted(tensor.name)} }}"
        changes += [
            model.set_field("input.+", declared),
            wiring.owners[name].set_field(f"{STEPS}.{waiting}.input_map.+", mapped),
        ]
    return tuple(changes)


def _with_waits(name: str, waits: Waits, system: System) -> System:
    for waiting, awaited in waits:
        system = with_step(system, name, waiting, after=[awaited])
    return system


def listed_last(name: str, ensemble: Ensemble, number: int) -> Cure:
    cure = Cure(f"List the step {ensemble.steps[number].model} last in {name}.", partial(_with_last, name, number))

    def for_files(wiring: Wiring, system: System) -> Cure:
        move = MoveLast(wiring.owners[name].file, f"{STEPS}.{number}")
        return replace(cure, changes=(move,))

    return replace(cure, for_files=for_files)


def _with_last(name: str, number: int, system: System) -> System:
    ensemble = _ensemble(system, name)
    order = [*(each for each in range(len(ensemble.steps)) if each != number), number]
    moved = (ensemble.steps[old] for old in order)
    steps = tuple(EnsembleStep(step.model, tuple(sorted(map(order.index, step.after)))) for step in moved)
    return with_model(system, name, ensemble=replace(ensemble, steps=steps))


def own_copies(name: str, steps: Sequence[FlatStep]) -> Cure:
    """Each of these steps runs on a copy of its model."""
    words = f"Give each step its own copy of {steps[0].model}, under another name. Each copy takes memory."
    cure = Cure(words, partial(_with_copies, name, steps))
    return replace(cure, for_files=lambda wiring, system: replace(cure, changes=_copies(name, steps, wiring, system)))


def _with_copies(name: str, steps: Sequence[FlatStep], system: System) -> System:
    for step in steps:
        system = with_own_copy(system, name, step.path)
    return system


def _copies(name: str, steps: Sequence[FlatStep], wiring: Wiring, system: System) -> tuple[Change, ...]:
    """The nested ensembles that lead to a step are copied too, since other steps may run them."""
    changes: list[Change] = []
    # By a step's path: the node that it runs, and the config of the copy that it will run.
    places: dict[tuple[int, ...], tuple[str, str]] = {(): (name, wiring.owners[name].file)}
    names = {*wiring.repository.models, *wiring.repository.unread}
    for path in dict.fromkeys(step.path[:depth] for step in steps for depth in range(1, len(step.path) + 1)):
        outer, outer_config = places[path[:-1]]
        node = _ensemble(system, outer).steps[path[-1]].model
        model = wiring.owners.get(node)
        if not (model and _has_own_folder(model)):
            return ()
        copy = next(each for each in _numbered(model.name) if each not in names)
        names.add(copy)
        config = str(PurePosixPath(model.file).parent.with_name(copy) / "config.pbtxt")
        places[path] = node, config
        changes.append(CopyModel(config, model.file))
        changes += [SetField(config, "name", quoted(copy))] if "name" in model.lines else []
        setting = f"{STEPS}.{path[-1]}.model_name"
        changes.append(SetField(outer_config, setting, quoted(copy)))
    return tuple(changes)


def _has_own_folder(model: Model) -> bool:
    return PurePosixPath(model.file).parts[-2:] == (model.name, "config.pbtxt")


def _numbered(name: str) -> Iterator[str]:
    yield name
    yield from (f"{name}_{number}" for number in count(2))


def _ensemble(system: System, name: str) -> Ensemble:
    ensemble = system.models[name].ensemble
    assert ensemble
    return ensemble
