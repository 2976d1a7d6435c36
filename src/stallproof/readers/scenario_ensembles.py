"""Reads a scenario's `ensembles`, and refuses those that could never finish."""

from collections.abc import Collection, Mapping
from graphlib import CycleError, TopologicalSorter

from stallproof.readers.strict_json import Fields
from stallproof.spec.errors import MAX_MODELS, MAX_NESTING, LimitError
from stallproof.spec.triton.config import Ensemble, EnsembleStep, ModelConfig
from stallproof.spec.triton.releases import Release, ReleaseTrait

MAX_STEPS = 10_000  # of one request, nested ones included


def read_ensembles(top: Fields, models: Collection[str], release: Release) -> dict[str, ModelConfig]:
    listed, caps = top.child("ensembles", {}), top.child("max_inflight_requests", {})
    names = list(listed.names())
    if len(names) + len(models) > MAX_MODELS:
        raise LimitError(f"past the limit of {MAX_MODELS:,} models", top.file)
    for name in caps.names():
        if name not in listed.values:
            caps.fail(f"{name!r} is not one of the scenario's ensembles")
        if not ReleaseTrait.INFLIGHT_CAP.is_in(release):
            caps.fail(f"Triton {release} lacks it: set triton_version to {ReleaseTrait.INFLIGHT_CAP.since} or later")
    known = {*models, *names}
    ensembles = {}
    for name in names:
        if name in models:
            listed.fail(f"{name!r} is under `models` too: an ensemble needs a name of its own")
        ensembles[name] = Ensemble(_steps(listed, name, known), caps.whole(name, 0))
    _check_nesting(listed, ensembles)
    return {name: ModelConfig(instances=(), ensemble=ensemble) for name, ensemble in ensembles.items()}


def _steps(listed: Fields, name: str, known: Collection[str]) -> tuple[EnsembleStep, ...]:
    entries = list(listed.items(name, ("model", "after")))
    if not entries:
        listed.fail(f"{name!r} has no step: give it at least one")
    steps = []
    for entry in entries:
        model, after = entry.text("model"), entry.values["after"] if entry.has("after") else []
        if model not in known:
            entry.fail(f"unknown model {model!r}: a step must name one of the scenario's models or ensembles")
        if not isinstance(after, list) or not all(type(each) in (int, float) and each % 1 == 0 for each in after):
            entry.fail("after must be a list of the numbers of other steps, such as [0, 1]")
        for earlier in after:
            if not 0 <= earlier < len(entries):
                entry.fail(f"after names an unknown step, {earlier}: the steps of {name!r} are 0 to {len(entries) - 1}")
        steps.append(EnsembleStep(model, tuple(sorted(set(map(int, after))))))
    try:
        TopologicalSorter({number: step.after for number, step in enumerate(steps)}).prepare()
    except CycleError as error:
        ring = error.args[1][::-1]
        way = f" ({' after '.join(map(str, ring))})" if len(ring) > 2 else ""
        entries[ring[0]].fail(f"step {ring[0]} of {name!r} waits on itself{way}, so it could never start")
    return tuple(steps)


def _check_nesting(listed: Fields, ensembles: Mapping[str, Ensemble]) -> None:
    used = {name: [step.model for step in ensemble.steps] for name, ensemble in ensembles.items()}
    try:
        innermost_first = [name for name in TopologicalSorter(used).static_order() if name in used]
    except CycleError as error:
        ring = error.args[1][::-1]
        listed.fail(f"{ring[0]!r} is a step of itself ({' -> '.join(ring)}), so Triton would refuse it")
    depth: dict[str, int] = {}
    size: dict[str, int] = {}
    for name in innermost_first:
        depth[name] = 1 + max(depth.get(model, 0) for model in used[name])
        size[name] = sum(1 + size.get(model, 0) for model in used[name])
        if depth[name] > MAX_NESTING:
            raise LimitError(f"{name!r} is past the limit of {MAX_NESTING} levels of nesting", listed.file)
        if size[name] > MAX_STEPS:
            raise LimitError(f"{name!r} is past the limit of {MAX_STEPS:,} steps, nested ones included", listed.file)
