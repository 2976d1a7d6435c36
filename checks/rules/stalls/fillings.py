"""The systems on which the stall rules look for suspects.

A *scope* is a set of nodes that steps and sequence calls join, with a sequence batcher or a queue cap among them. A
*filling* picks one variant for each node of a scope. To try every combination would take too long, so one node at a
time goes through its variants, beside all the others at their lowest values and then at their highest.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from stallproof.checks.rules.queue_policies import first_cap
from stallproof.checks.rules.stalls.steps import lone_delay_us
from stallproof.checks.rules.wiring import Wiring
from stallproof.spec.inputs.deployment import Variant
from stallproof.spec.triton.config import ModelConfig, System


@dataclass(frozen=True)
class Filling:
    system: System
    variants: Mapping[str, Variant]
    varied: str | None  # the node that differs from the others' end
    end: int


def aspect_of(variant: Variant) -> Hashable:
    """All that makes a suspect. Variants that agree on it are tried once."""
    config = variant.config
    capped = first_cap(config) is not None
    return config.sequences, config.slots_per_instance, len(config.instances), lone_delay_us(config), capped


def scopes(wiring: Wiring) -> Iterator[list[str]]:
    neighbours: dict[str, list[str]] = defaultdict(list)
    links = [(node, step.model) for node, ensemble in wiring.ensembles.items() for step in ensemble.steps]
    for first, second in (*links, *((node, each) for node, called in wiring.sequence_calls.items() for each in called)):
        neighbours[first].append(second)
        neighbours[second].append(first)
    seen: set[str] = set()
    for start, model in wiring.owners.items():
        if start in seen:
            continue
        configs = (variant.config for variants in model.variants.values() for variant in variants)
        if any(config.sequences or (start in neighbours and first_cap(config)) for config in configs):
            scope = [start]
            seen.add(start)
            for node in scope:
                fresh = [each for each in dict.fromkeys(neighbours.get(node, ())) if each not in seen]
                seen.update(fresh)
                scope += fresh
            yield scope


def fillings(wiring: Wiring, scope: Sequence[str], gpus: int) -> list[Filling]:
    """The last has every unknown at its highest value. A step's model that is not here runs as a plain one."""
    choices = {node: variants for node in scope if (variants := wiring.variants(node, gpus))}
    absent = {node: ModelConfig() for node in scope if node not in choices and node not in wiring.ensembles}
    found = []
    for end in (0, -1) if any(len(variants) > 1 for variants in choices.values()) else (-1,):
        base = {node: variants[end] for node, variants in choices.items()}
        system = wiring.system(
            absent | {node: each.config for node, each in base.items()}, wiring.sequence_calls, scope
        )
        for node, variants in choices.items():
            distinct = {aspect_of(variant): variant for variant in variants} if len(variants) > 1 else {}
            for variant in distinct.values():
                changed = replace(system, models={**system.models, node: variant.config})
                found.append(Filling(changed, base | {node: variant}, node, end))
        found.append(Filling(system, base, None, end))
    return found
