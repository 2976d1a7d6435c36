"""Fills a model's unknowns in each way that can matter to a rule.

A few values stand for all that a placeholder may become: its *candidates*, chosen around the limits that the rules
test. A *filling* gives each placeholder one of its candidates. A *variant* is the model under one filling, one GPU
count and one batch size that auto-complete may choose. A rule is decided if all variants give it the same answer. A
placeholder that has no candidates, or is one too many to try, is *uncovered*, and what depends on it stays unknown.
"""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import product
from math import prod
from typing import NamedTuple

from stallproof.readers.models.draft import ModelDraft
from stallproof.readers.models.refusals.resources import Uses, resource_refusal
from stallproof.readers.models.refusals.scheduler import group_refusals, scheduler_refusals
from stallproof.readers.models.scheduling import instances_of, model_config
from stallproof.readers.models.templates import bears_on_scheduling, candidates
from stallproof.readers.pbtxt.schema import Message
from stallproof.readers.pbtxt.statements import Placeholder
from stallproof.readers.pbtxt.tokens import Refused
from stallproof.spec.inputs.deployment import Gap, Unknown, Variant
from stallproof.spec.triton.config import Batching

MOST_FILLINGS = 2_000
# One backend for each set of defaults: the usual ones, two instances on a CPU, one thread a GPU.
_BACKENDS = ("python", "onnxruntime", "tensorrt")

Filling = tuple[dict[Unknown, str], Message]


class ModelVariants(NamedTuple):
    by_gpus: dict[int, tuple[Variant, ...]]
    uncovered: list[Unknown]
    first_model: str = ""  # as `Model.variants_from`


def variants_of(
    draft: ModelDraft, gpu_counts: Sequence[int], uses: Uses, known: dict[object, ModelVariants]
) -> ModelVariants:
    """`known` has the variants of the repository's earlier templates, so that copies of one are filled once."""
    holes = draft.parsed.outline.holes
    choices = candidates(holes, draft.config) if holes else {}
    uncovered = [hole for hole in holes if not hole.field and bears_on_scheduling(hole)]
    if len(draft.folder.versions) > 1:
        uncovered += [hole for hole in holes if hole.path.startswith("version_policy")]
    likeness = _likeness(draft, choices)
    if first := known.get(likeness):
        return first._replace(by_gpus=_with_own_unknowns(first.by_gpus, draft), uncovered=_unknowns(draft, uncovered))
    fillings = list(_fillings(draft, choices)) if prod(map(len, choices.values())) <= MOST_FILLINGS else []
    if not fillings:
        uncovered += [hole for hole in holes if hole.text in choices]
        fillings, likeness = [({}, draft.config)], None
    variants = {
        gpus: tuple(each for values, config in fillings for each in _variants(draft, values, config, gpus, uses))
        for gpus in gpu_counts
    }
    found = ModelVariants(variants, _unknowns(draft, uncovered), draft.name if likeness else "")
    known |= {likeness: found} if likeness else {}
    return found


def _unknowns(draft: ModelDraft, holes: Sequence[Placeholder]) -> list[Unknown]:
    return [unknown for hole in holes for unknown in draft.unknowns(hole.text, hole.line)]


def _likeness(draft: ModelDraft, choices: Mapping[str, list[str]]) -> object:
    """All that a template's variants follow from. None for a config that shares with no other."""
    config, outline = draft.config, draft.parsed.outline
    if not choices or any(group.rate_limiter.resources for group in config.instance_group):
        return None  # whether its resources are refused depends on the models before it
    holes = tuple((hole.path, hole.text) for hole in outline.holes if hole.text in choices)
    ignored = {"name", "input", "output", "parameters"} - {path.partition(".")[0] for path, _ in holes}
    statements = tuple(
        (each.path, each.value) for each in outline.statements if each.path.partition(".")[0] not in ignored
    )
    batches_by_code = any(code.auto_dynamic_batching for code in draft.code.values())
    return (
        holes,
        statements,
        model_config(config, [], False),
        config.backend,
        draft.completed_batch_sizes,
        batches_by_code,
    )


def _with_own_unknowns(
    variants: Mapping[int, tuple[Variant, ...]], draft: ModelDraft
) -> dict[int, tuple[Variant, ...]]:
    """Every variant has the same unknowns in the same order. They now stand in this model's file."""
    holes = [hole for hole in draft.parsed.outline.holes if hole.field]
    lines = {unknown.name: unknown.line for unknown in reversed(_unknowns(draft, holes))}
    own = [
        replace(each, file=draft.file, line=lines.get(each.name, draft.parsed.lines.get("backend")))
        if each.gap is Gap.PLACEHOLDER
        else Unknown(each.gap, draft.name, draft.file)
        for each in next(iter(variants.values()))[0].values
    ]
    rows = {tuple(each.values.values()) for listed in variants.values() for each in listed}
    values = {row: dict(zip(own, row, strict=True)) for row in rows}
    return {
        gpus: tuple(Variant(gpus, values[tuple(each.values.values())], each.config, each.refusals) for each in listed)
        for gpus, listed in variants.items()
    }


def _fillings(draft: ModelDraft, choices: Mapping[str, list[str]]) -> Iterator[Filling]:
    holes = [hole for hole in draft.parsed.outline.holes if hole.field and hole.text in choices]
    first_lines = {hole.text: hole.line for hole in reversed(holes)}
    unknowns = {text: draft.unknowns(text, first_lines[text]) for text in choices}
    backend = draft.config.backend
    open_backend = draft.unknowns(backend, draft.parsed.lines.get("backend")) if draft.is_template(backend) else []
    for picked in product(*choices.values()):
        chosen = dict(zip(choices, picked, strict=True))
        values = {unknown: value for text, value in chosen.items() for unknown in unknowns[text]}
        # One placeholder in fields of two types has values that only one of them takes.
        with suppress(Refused):
            for choice in _BACKENDS if open_backend and not _has_profiles(draft.config) else (backend,):
                config = draft.parsed.filled({hole: chosen[hole.text] for hole in holes})
                config.backend = choice
                yield values | dict.fromkeys(open_backend, choice), config


def _has_profiles(config: Message) -> bool:
    return any(group.profile for group in config.instance_group)


def _variants(
    draft: ModelDraft, values: dict[Unknown, str], config: Message, gpus: int, uses: Uses
) -> Iterator[Variant]:
    flags = draft.reading.flags
    is_ensemble = config.HasField("ensemble_scheduling")
    instances = [] if is_ensemble else instances_of(config, gpus, draft.file)
    refusals = [*scheduler_refusals(config), *group_refusals(config, gpus)]
    refusals += filter(None, [resource_refusal(draft.name, instances, flags.server, uses)])
    has_sequences = config.HasField("sequence_batching")
    on_gpu = any(instance.gpu is not None for instance in instances)
    blocks = config.backend == "tensorrt" and flags.tensorrt_blocks_device and on_gpu and not has_sequences
    written = model_config(config, instances, blocks)
    if not (written.batching or has_sequences) and flags.auto_complete:
        turns_on = any(code.auto_dynamic_batching for code in draft.code.values())
        written = replace(written, batching=Batching()) if turns_on else written
    sizes = draft.completed_batch_sizes or (config.max_batch_size,)
    for size in sizes:
        completion = {Unknown(Gap.AUTO_COMPLETE, draft.name, draft.file): str(size)} if len(sizes) > 1 else {}
        yield Variant(gpus, values | completion, replace(written, max_batch_size=size), tuple(refusals))
