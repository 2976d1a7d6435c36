"""Lets models that differ only in name share the work of a rule.

A template with seven placeholders has some 2,000 variants, and a repository often has many copies of it. Two models are
*alike* if they have the same variants, nothing else that a rule can read differs, and neither calls nor is called. A
rule then hits in the same variants of both. So the second takes the first one's open questions as they are, and only
the one variant from which a finding takes its figures is looked at again.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import replace

from stallproof.checks.rules.rule import OpenQuestion, Result
from stallproof.spec.inputs.deployment import Model, Repository
from stallproof.spec.results.findings import Finding


def first_alike(repository: Repository) -> dict[str, str]:
    """For each model that is like one before it, that one's name."""
    linked = {callee for model in repository.models.values() for callee in model.callees}
    linked |= {objective.model for objective in repository.objectives}
    firsts: dict[str, str] = {}
    found = {}
    for name in sorted(repository.reached):
        model = repository.models[name]
        if model.variants_from and name not in linked and not (model.callees or model.unresolved or model.opaque):
            # Any field that is added to a model counts here too, unless it is blanked.
            rest = repr(replace(model, name="", file="", lines={}, variants={}))
            found[name] = firsts.setdefault(rest, name)
    return {name: first for name, first in found.items() if name != first}


def carried_over(
    results: Sequence[Result], model: Model, decide: Callable[[Model], Iterable[Result]]
) -> list[Result] | None:
    """The results of a model that is like this one, as this one's. None where they cannot be carried over."""
    own = {(each.gap, each.name): each for variants in model.variants.values() for each in variants[0].values}
    findings = [result for result in results if isinstance(result, Finding)]
    last = {gpus: tuple(model.loadable(gpus)[-1:]) for gpus in model.variants} if findings else {}
    again = {each.subject: each for each in decide(replace(model, variants=last)) if isinstance(each, Finding)}
    carried: list[Result] = []
    for result in results:
        if isinstance(result, OpenQuestion) and (unknown := own.get((result.unknown.gap, result.unknown.name))):
            carried.append(replace(result, models=(model.name,), unknown=unknown))
        elif isinstance(result, Finding) and result.subject in again and again[result.subject].gpus == result.gpus:
            carried.append(again[result.subject])
        else:
            return None
    return carried if all(len(result.models) == 1 for result in results) else None
