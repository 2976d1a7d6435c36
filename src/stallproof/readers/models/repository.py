"""Reads one model repository as Triton would load it."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from graphlib import CycleError, TopologicalSorter

from stallproof.readers.discovery import ModelFolder, RepositoryFolder
from stallproof.readers.file_kinds import CONFIG
from stallproof.readers.files import shown
from stallproof.readers.models.backends import backend_refusals, engine_of
from stallproof.readers.models.callees import calls_of
from stallproof.readers.models.conduct import conduct_of, note_what_is_unjudged
from stallproof.readers.models.draft import ModelDraft, ReadContext, file_of, read_draft
from stallproof.readers.models.placeholder_styles import Unrendered
from stallproof.readers.models.refusals.dataflow import STEPS, ensemble_refusals
from stallproof.readers.models.refusals.ensembles import batch_unknowns, step_refusals
from stallproof.readers.models.refusals.resources import Uses, note_uses, resource_refusal
from stallproof.readers.models.refusals.tensors import extra_refusals, tensor_refusals
from stallproof.readers.models.releases import releases_to_try, warms_up_with_string_ids
from stallproof.readers.models.scheduling import has_variable_shape
from stallproof.readers.models.templates import bears_on_scheduling
from stallproof.readers.models.tensor_use import ignores_extra_inputs, smallest_output, takes_unlike_shapes
from stallproof.readers.models.variants import ModelVariants, variants_of
from stallproof.readers.pbtxt.tokens import Refused
from stallproof.spec.errors import MAX_INSTANCES, InputError, LimitError
from stallproof.spec.inputs.conduct import ModelControl
from stallproof.spec.inputs.deployment import Gap, Model, Refusal, Repository, Step, Unknown
from stallproof.spec.inputs.settings import DeclaredCalls
from stallproof.spec.triton.config import ServerConfig
from stallproof.spec.triton.config_text import quoted

GPUS_TRIED = (1, 2, 8)
_LEVEL_POLICIES = "dynamic_batching.priority_queue_policy"


def read_repository(site: RepositoryFolder, reading: ReadContext) -> Repository:
    models: dict[str, Model] = {}
    drafts: dict[str, ModelDraft] = {}
    for name, folder in site.folders.items():
        models[name], draft = _read(folder, reading)
        if draft:
            drafts[name] = draft
    complete = site.named and not site.has_others
    # People copy a folder into place under the name that its config gives.
    renamed = {draft.config.name: name for name, draft in drafts.items() if draft.config.name not in site.folders}
    aliases = {} if site.named else renamed
    gpus = _gpu_counts(drafts, reading)
    declared = {each.model: each for each in reading.settings.calls}
    uses: Uses = {}
    templates: dict[object, ModelVariants] = {}
    for name, draft in drafts.items():
        refusals = (*models[name].refusals, *_refusals(draft, site))
        model = _model(
            draft, variants_of(draft, gpus, uses, templates), uses, declared.get(name, DeclaredCalls(name)), aliases
        )
        models[name] = replace(model, refusals=refusals)
        if draft.config.HasField("ensemble_scheduling"):
            models[name] = _with_steps(models[name], draft, drafts, aliases)
        if name in site.checked:
            _note_assumptions(draft)
            note_what_is_unjudged(draft)
    for name, refusal in _rings(models):
        models[name] = replace(models[name], refusals=(*models[name].refusals, refusal))
    server, checked = reading.flags.server, frozenset(site.checked)
    refused = () if server.limiter_on else tuple(_refused_with_limiter(models, server))
    repository = Repository(shown(site.path), models, checked, server, gpus, complete, site.unread, refused)
    for callee in (callee for name in sorted(checked) for callee in models[name].callees if callee not in models):
        if not (complete and repository.lacks(callee)):
            reading.assume("Taken to load and to call nothing, as they are not here", callee)
    control = ModelControl(
        reading.flags.explicit_control, reading.flags.load_models, max(reading.flags.load_threads, 1)
    )
    return replace(
        repository, control=control, releases=releases_to_try(drafts, reading), objectives=reading.settings.objectives
    )


def _refused_with_limiter(models: Mapping[str, Model], server: ServerConfig) -> Iterator[str]:
    uses: Uses = {}
    turned_on = replace(server, limiter_on=True)
    for name, model in models.items():
        instances = [each for variants in model.variants.values() for each in variants[0].config.instances]
        if resource_refusal(name, instances, turned_on, uses):
            yield name
        else:
            note_uses(name, instances, uses)


def _read(folder: ModelFolder, reading: ReadContext) -> tuple[Model, ModelDraft | None]:
    file = file_of(folder)
    refusals: list[Refusal] = []
    draft = None
    try:
        draft = read_draft(folder, file, reading, refusals)
    except Refused as refused:
        mend = reading.mend_of(file) if refused.mend else None
        refusals.append(Refusal("syntax", refused.cause, refused.fix, refused.line, mend))
    except Unrendered as error:
        return Model(
            folder.name, file, opaque=(Unknown(Gap.TEMPLATE, folder.name, file, error.line, error.cause),)
        ), None
    except LimitError:
        raise
    except InputError as error:
        reading.warn(folder, str(error))
        return Model(folder.name, file, opaque=(Unknown(Gap.UNREADABLE, folder.name, file, detail=error.cause),)), None
    return Model(folder.name, file, refusals=tuple(refusals)), draft


def _gpu_counts(drafts: Mapping[str, ModelDraft], reading: ReadContext) -> tuple[int, ...]:
    """A config that names GPU 3 shows that the server has four or more, so fewer are not tried."""
    if reading.settings.gpus is not None:
        return (reading.settings.gpus,)
    named = [
        (gpu, name)
        for name, draft in drafts.items()
        for index, group in enumerate(draft.config.instance_group)
        if group.kind in (group.KIND_GPU, group.KIND_AUTO) and not draft.is_open(f"instance_group.{index}.gpus")
        for gpu in group.gpus
        if gpu < MAX_INSTANCES
    ]
    highest, model = max(named, default=(0, ""))
    if highest > 0:
        reading.assume(f"The server has {highest + 1} or more GPUs, as this config names GPU {highest}", model)
    return tuple(count for count in GPUS_TRIED if count > highest) or (highest + 1,)


def _refusals(draft: ModelDraft, site: RepositoryFolder) -> Iterator[Refusal]:
    config, reading = draft.config, draft.reading
    if config.name and config.name != draft.name and not draft.is_template(config.name):
        if site.named and not draft.folder.has_template:
            cause = f"its config is named {config.name!r}, and its folder {draft.name!r}"
            yield Refusal("name", cause, "Make the two the same, or remove name.", edit=("name", quoted(draft.name)))
        elif draft.name in site.checked and draft.folder.path != draft.folder.config:
            reading.assume("Taken to be renamed as their configs say before they are served", draft.name)
    if twin := site.twins.get(draft.name):
        cause = f"{shown(twin)} has the same name, in another repository of this server"
        yield Refusal("name", cause, "Rename one of the two, or start the server with --model-namespacing=true.")
    if not draft.folder.config and not reading.flags.auto_complete:
        yield Refusal("", f"it has no {CONFIG}, and auto-complete is off", f"Add a {CONFIG}.")
    if not draft.versions:
        yield Refusal("version_policy", "its version_policy serves no version", "Name one, or remove the policy.")
    if not draft.is_open("platform") and not draft.is_open("backend"):
        yield from backend_refusals(config, placeholders=not reading.settings.rendered)
    may_batch = draft.batch_size_open or config.max_batch_size > 0
    yield from tensor_refusals(config, draft.is_open, draft.completed, may_batch)
    yield from extra_refusals(config, draft.is_open)
    if config.HasField("ensemble_scheduling"):
        yield from ensemble_refusals(config, draft.names_known)


def _model(
    draft: ModelDraft, filled: ModelVariants, uses: Uses, declared: DeclaredCalls, aliases: Mapping[str, str]
) -> Model:
    config = draft.config
    variants, opaque, variants_from = filled
    first = next(iter(variants.values()))[0]
    if not first.refusals and not draft.is_open("instance_group"):
        note_uses(draft.name, first.config.instances, uses)
    calls = calls_of(draft, declared, aliases)
    return Model(
        name=draft.name,
        file=draft.file,
        lines=_lines(draft),
        variants=variants,
        variants_from=variants_from,
        opaque=(*opaque, *_open_resource_names(draft)),
        versions=draft.versions,
        calls=calls.by_version,
        unresolved=tuple(calls.unresolved),
        unresolved_may_hold=calls.may_hold,
        variable_inputs=tuple(
            f"input.{index}.dims" for index, tensor in enumerate(config.input) if has_variable_shape(tensor)
        ),
        input_names=frozenset(tensor.name for tensor in config.input),
        ignores_extra_inputs=ignores_extra_inputs(draft),
        takes_unlike_shapes=takes_unlike_shapes(draft),
        parameters={
            path: value
            for path, _, value, _ in draft.parsed.outline.statements
            if path.startswith("parameters.") and path.endswith(".string_value")
        },
        engine=engine_of(config),
        conduct=conduct_of(draft, aliases),
        backend=config.backend,
        platform=config.platform,
        warms_up_with_string_ids=warms_up_with_string_ids(config),
        level_paths={name: path for path, name in _level_names(draft).items()},
    )


def _level_names(draft: ModelDraft) -> dict[str, str]:
    """Each priority level's policy, from its path to the name under which a rule knows it."""
    return {
        path.removesuffix(".key"): f"{_LEVEL_POLICIES}.level {value}"
        for path, _, value, _ in draft.parsed.outline.statements
        if path.startswith(_LEVEL_POLICIES) and path.endswith(".key")
    }


def _lines(draft: ModelDraft) -> dict[str, int]:
    """Each field's line, also by the resource's name or the priority level under which a rule knows it."""
    lines = draft.parsed.lines
    levels = _level_names(draft)
    for path, line in list(lines.items()):
        entry, value, field = path.partition(".value")
        if entry in levels:
            lines[levels[entry] + value + field] = line
    for index, group in enumerate(draft.config.instance_group):
        for place, resource in enumerate(group.rate_limiter.resources):
            line = lines[f"instance_group.{index}.rate_limiter.resources.{place}"]
            lines.setdefault(f"resource {resource.name}", line)
    return lines


def _open_resource_names(draft: ModelDraft) -> Iterator[Unknown]:
    """With the limiter on, such a name can turn out to be any other resource."""
    for group in draft.config.instance_group if draft.reading.flags.server.limiter_on else ():
        for resource in group.rate_limiter.resources:
            if draft.is_template(resource.name):
                yield from draft.unknowns(resource.name, draft.parsed.lines.get("instance_group.0"))


def _with_steps(model: Model, draft: ModelDraft, drafts: Mapping[str, ModelDraft], aliases: Mapping[str, str]) -> Model:
    steps, unresolved = [], []
    members: list[ModelDraft | None] = []
    for index, step in enumerate(draft.config.ensemble_scheduling.step):
        name, path = aliases.get(step.model_name, step.model_name) if step.model_name else "", f"{STEPS}.{index}"
        members.append(None if step.model_namespace else drafts.get(name))
        if draft.is_template(name):
            unresolved += draft.unknowns(name, model.line_of(f"{path}.model_name"))[:1]
        elif name:
            version = step.model_version if step.model_version > 0 else None
            version = None if draft.is_open(f"{path}.model_version") else version
            tensors = frozenset(step.input_map.values()), frozenset(step.output_map.values())
            steps.append(Step(name, version, *tensors, f"{path}.model_name", smallest_output(draft, step, members[-1])))
    # A fault in its own flow would show again at every step.
    refusals = model.refusals or tuple(dict.fromkeys(step_refusals(draft, members)))
    return replace(
        model,
        steps=tuple(steps),
        refusals=refusals,
        unresolved=tuple(unresolved),
        load_unknowns=tuple(dict.fromkeys(batch_unknowns(draft, members))),
    )


def _rings(models: Mapping[str, Model]) -> Iterator[tuple[str, Refusal]]:
    """Ensembles that are their own steps, at any depth."""
    graph = {name: [step.model for step in model.steps] for name, model in models.items() if model.steps}
    while True:
        try:
            TopologicalSorter(graph).prepare()
            return
        except CycleError as error:
            ring: list[str] = error.args[1][::-1]
        for name in ring[1:]:
            del graph[name]
            cause = f"ensembles contain each other in a ring: {' -> '.join(ring)}"
            yield name, Refusal(STEPS, cause, "Remove one of these steps.")


def _note_assumptions(draft: ModelDraft) -> None:
    reading = draft.reading
    if draft.config.backend == "python" and not draft.entries:
        reading.assume("Taken to make no calls, as their model.py is not here", draft.name)
    if any(hole.field and bears_on_scheduling(hole) for hole in draft.parsed.outline.holes):
        reading.assume("Placeholders are taken to get values that load, in", draft.name)
