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

from stallproof.readers.models.draft import ModelDraft
from stallproof.readers.models.refusals.resources import Uses, resource_refusal
from stallproof.readers.models.refusals.scheduler import group_refusals, scheduler_refusals
from stallproof.readers.models.scheduling import instances_of, model_config
from stallproof.readers.models.templates import bears_on_scheduling, candidates
from stallproof.readers.pbtxt.schema import Message
from stallproof.readers.pbtxt.tokens import Refused
from stallproof.spec.inputs.deployment import Gap, Unknown, Variant
from stallproof.spec.triton.config import Batching

MOST_FILLINGS = 2_000
# One backend for each set of defaults: the usual ones, two instances on a CPU, one thread a GPU.
_BACKENDS = ("python", "onnxruntime", "tensorrt")

Filling = tuple[dict[Unknown, str], Message]


def variants_of(
    draft: ModelDraft, gpu_counts: Sequence[int], uses: Uses
) -> tuple[dict[int, tuple[Variant, ...]], list[Unknown]]:
    """The variants for each GPU count, and the unknowns that they do not cover."""
    holes = draft.parsed.outline.holes
    choices = candidates(holes, draft.config) if holes else {}
    uncovered = [hole for hole in holes if not hole.field and bears_on_scheduling(hole)]
    if len(draft.folder.versions) > 1:
        uncovered += [hole for hole in holes if hole.path.startswith("version_policy")]
    fillings = list(_fillings(draft, choices)) if prod(map(len, choices.values())) <= MOST_FILLINGS else []
    if not fillings:
        uncovered += [hole for hole in holes if hole.text in choices]
        fillings = [({}, draft.config)]
    variants = {
        gpus: tuple(each for values, config in fillings for each in _variants(draft, values, config, gpus, uses))
        for gpus in gpu_counts
    }
    return variants, [unknown for hole in uncovered for unknown in draft.unknowns(hole.text, hole.line)]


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
