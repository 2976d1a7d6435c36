"""Decides a rule for a model whose config has unknowns.

An *unknown* is a value that the files do not give, such as an unfilled `${NAME}`. A *variant* is the model with one
value for each unknown, on one number of GPUs; the readers make enough variants to cover each way that the unknowns
can behave. A rule's *condition* looks at one variant and gives a *hit* for each fault that it sees. For one number of
GPUs, a fault that hits in every variant is a finding. One that hits in only some is an open question, which names the
unknowns that decide it.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

from stallproof.checks.rules.alike import carried_over, first_alike
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.rule import OpenQuestion, Result, Rule
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.deployment import Gap, Model, Unknown, Variant
from stallproof.spec.results.findings import Finding, Fix, Level
from stallproof.spec.results.run import Run


@dataclass(frozen=True)
class Hit:
    """A fault in one variant."""

    setting: str  # the field of the config at which it is shown
    message: str
    fix: str | tuple[Fix, ...]
    subject: str = ""  # tells apart the faults of one rule in one model
    others: tuple[str, ...] = ()  # the other models involved
    counterexample: Run | None = None
    depends_on: tuple[Unknown, ...] = ()  # unknowns outside the variant, for some of whose values it would not hit
    level: Level | None = None  # for a case that is milder than the rule's gravest


@dataclass(frozen=True)
class Inconclusive:
    """A search of one variant that neither found the fault nor ruled it out."""

    reason: str
    subject: str = ""


Condition = Callable[[Model, Variant, Deployment], Iterable[Hit | Inconclusive]]


def model_rule(
    entry: Entry, condition: Condition, note_for_all: Callable[[Sequence[str]], str] | None = None
) -> Rule[Deployment]:
    """A rule that looks at one model at a time."""
    rule = Rule(
        entry, Deployment, lambda deployment: in_each_model(rule, deployment, condition), note_for_all=note_for_all
    )
    return rule


def in_each_model(rule: Rule[Deployment], deployment: Deployment, condition: Condition) -> Iterator[Result]:
    """Leaves out ensembles, which have no instances and no queue."""
    firsts = deployment.derived(first_alike)
    decided: dict[str, list[Result]] = {}
    for model in deployment.models():
        if model.steps is None:
            in_variants = partial(decide, rule, hits_in=partial(_hits_in, condition, model, deployment))
            results = carried_over(decided[firsts[model.name]], model, in_variants) if model.name in firsts else None
            decided[model.name] = list(in_variants(model)) if results is None else results
            yield from decided[model.name]


def _hits_in(
    condition: Condition, model: Model, deployment: Deployment, variant: Variant
) -> Iterable[Hit | Inconclusive]:
    return condition(model, variant, deployment)


def decide(
    rule: Rule[Deployment],
    model: Model,
    hits_in: Callable[[Variant], Iterable[Hit | Inconclusive]],
    with_refused: bool = False,
) -> Iterator[Result]:
    """`with_refused` also looks at the variants that Triton would not load."""
    findings: dict[str, Finding] = {}
    holds_for: dict[str, list[int]] = defaultdict(list)
    questions: dict[str, list[OpenQuestion]] = defaultdict(list)
    for gpus in model.variants:
        variants = model.variants[gpus] if with_refused else model.loadable(gpus)
        by_variant = [{hit.subject: hit for hit in hits_in(variant)} for variant in variants]
        for subject in dict.fromkeys(subject for hits in by_variant for subject in hits):
            hits = [each.get(subject) for each in by_variant]
            last = hits[-1]
            if unknowns := _unknowns_behind(model, variants, hits):
                others = next((hit.others for hit in hits if isinstance(hit, Hit)), ())
                level = next((hit.level for hit in hits if isinstance(hit, Hit)), None)
                questions[subject] += rule.left_open((model.name, *others), unknowns, level)
            elif isinstance(last, Hit):
                findings.setdefault(subject, _finding(rule, model, last, variants[-1]))
                holds_for[subject].append(gpus)
    for subject, finding in findings.items():
        on_all = len(holds_for[subject]) == len(model.variants)
        yield finding if on_all else replace(finding, gpus=tuple(holds_for[subject]))
    for subject, alike in questions.items():
        if subject not in findings:
            yield from dict.fromkeys(alike)


def _unknowns_behind(
    model: Model, variants: Sequence[Variant], hits: Sequence[Hit | Inconclusive | None]
) -> list[Unknown]:
    """What keeps a fault from being certain, given its hit, or None, in each variant."""
    unknowns: list[Unknown] = []
    for hit in filter(None, hits):
        if isinstance(hit, Inconclusive):
            unknowns.append(Unknown(Gap.SEARCH, model.name, model.file, None, hit.reason))
        else:
            unknowns += hit.depends_on
    if not all(hits):
        unknowns += _deciding(variants, [hit is not None for hit in hits])
    return [*unknowns, *model.opaque]


def _deciding(variants: Sequence[Variant], outcomes: Sequence[object]) -> list[Unknown]:
    """The unknowns of which each alone can change the outcome. Where none does so alone, all of them."""
    found = []
    rows = [tuple(variant.values.values()) for variant in variants]
    for column, unknown in enumerate(variants[0].values):
        seen: dict[tuple[str, ...], object] = {}
        pairs = zip(rows, outcomes, strict=True)
        if any(seen.setdefault(row[:column] + row[column + 1 :], outcome) != outcome for row, outcome in pairs):
            found.append(unknown)
    return found or list(variants[0].values)


def unknowns_affecting(model: Model, aspect: Callable[[Variant], object]) -> tuple[Unknown, ...]:
    """The unknowns on which one aspect of a model depends."""
    found = list(model.opaque)
    for gpus in model.variants:
        variants = model.loadable(gpus)
        if len(variants) > 1 and len(set(outcomes := [aspect(variant) for variant in variants])) > 1:
            found += _deciding(variants, outcomes)
    return tuple(dict.fromkeys(found))


def values_taken(variants: Iterable[Variant]) -> str:
    """A last line for a message, which says what values of the unknowns its figures come from."""
    values = {
        "the completed max_batch_size" if unknown.gap is Gap.AUTO_COMPLETE else f"${{{unknown.name}}}": value
        for variant in variants
        for unknown, value in variant.values.items()
    }
    taken = ", ".join(f"{name} as {value}" for name, value in values.items())
    return f"\nThis holds for every value tried; the figures take {taken}." if values else ""


def _finding(rule: Rule[Deployment], model: Model, hit: Hit, variant: Variant) -> Finding:
    return rule.finding(
        (model.name, *hit.others),
        model.file,
        model.line_of(hit.setting),
        hit.message + values_taken([variant]),
        hit.fix,
        subject=hit.subject,
        counterexample=hit.counterexample,
        level=hit.level,
    )
