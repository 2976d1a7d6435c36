"""Decides a rule over a model's variants: a finding if it fires in all, nothing if in none, and otherwise open."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass

from stallproof.spec.catalogue.rules import RULE_ENTRIES
from stallproof.spec.inputs.deployment import Gap, Model, Unknown, Variant
from stallproof.spec.results.findings import Finding, Level
from stallproof.spec.results.run import Run

LEVELS = {entry.id: entry.level or Level.ERROR for entry in RULE_ENTRIES}


@dataclass(frozen=True)
class Hit:
    """A rule that fires on one variant."""

    rule: str
    setting: str  # the field at which it is shown
    message: str
    fix: str
    subject: str = ""
    others: tuple[str, ...] = ()  # the other models involved
    counterexample: Run | None = None
    depends_on: tuple[Unknown, ...] = ()  # unknowns outside the variant, for some of whose values it would not fire


@dataclass(frozen=True)
class Open:
    """A rule whose answer depends on an unknown."""

    rule: str
    models: tuple[str, ...]
    unknown: Unknown


Result = Finding | Open
Rule = Callable[[Variant], Iterable[Hit]]


def decide(model: Model, rule: Rule, with_refused: bool = False) -> Iterator[Result]:
    firm: dict[tuple[str, str], tuple[Hit, Variant]] = {}
    holds_for: dict[tuple[str, str], list[int]] = defaultdict(list)
    doubtful: dict[tuple[str, str], list[Open]] = defaultdict(list)
    for gpus in model.variants:
        variants = model.variants[gpus] if with_refused else model.loadable(gpus)
        fired = [{(hit.rule, hit.subject): hit for hit in rule(variant)} for variant in variants]
        for key in dict.fromkeys(key for hits in fired for key in hits):
            hits = [each.get(key) for each in fired]
            unknowns = [unknown for hit in hits if hit for unknown in hit.depends_on]
            if not all(hits):
                unknowns += deciding(variants, [hit is not None for hit in hits])
            if unknowns or model.opaque:
                others = next(filter(None, hits)).others
                doubtful[key] += (Open(key[0], (model.name, *others), each) for each in (*unknowns, *model.opaque))
            else:
                firm.setdefault(key, (fired[-1][key], variants[-1]))
                holds_for[key].append(gpus)
    for key, (hit, variant) in firm.items():
        yield _finding(model, hit, variant, () if len(holds_for[key]) == len(model.variants) else holds_for[key])
    for key, opens in doubtful.items():
        yield from () if key in firm else dict.fromkeys(opens)


def deciding(variants: Sequence[Variant], outcomes: Sequence[object]) -> list[Unknown]:
    """The unknowns of which each alone can change the outcome. Where none does so alone, all of them."""
    found = []
    for unknown in variants[0].values:
        seen: dict[tuple[str, ...], object] = {}
        for variant, outcome in zip(variants, outcomes, strict=True):
            rest = tuple(value for other, value in variant.values.items() if other != unknown)
            if seen.setdefault(rest, outcome) != outcome:
                found.append(unknown)
                break
    return found or list(variants[0].values)


def varied(model: Model, aspect: Callable[[Variant], object]) -> tuple[Unknown, ...]:
    """The unknowns on which one aspect of a model depends."""
    found = list(model.opaque)
    for gpus in model.variants:
        variants = model.loadable(gpus)
        if len(variants) > 1 and len(set(outcomes := [aspect(variant) for variant in variants])) > 1:
            found += deciding(variants, outcomes)
    return tuple(dict.fromkeys(found))


def example_note(variants: Iterable[Variant]) -> str:
    """Says which values a message's figures come from."""
    values = {
        "the completed max_batch_size" if unknown.gap is Gap.AUTO_COMPLETE else f"${{{unknown.name}}}": value
        for variant in variants
        for unknown, value in variant.values.items()
    }
    taken = ", ".join(f"{name} as {value}" for name, value in values.items())
    return f"\nThis holds for every value tried; the figures take {taken}." if values else ""


def _finding(model: Model, hit: Hit, variant: Variant, gpus: Sequence[int]) -> Finding:
    return Finding(
        rule=hit.rule,
        level=LEVELS[hit.rule],
        models=(model.name, *hit.others),
        file=model.file,
        line=model.line_of(hit.setting),
        message=hit.message + example_note([variant]),
        fix=hit.fix,
        counterexample=hit.counterexample,
        gpus=tuple(gpus),
        subject=hit.subject,
    )
