"""What Triton refuses to load. The readers find each refusal as they read, and this rule reports it."""

from collections.abc import Iterator

from stallproof.checks.rules.definitions._examples import one_config
from stallproof.checks.rules.definitions.missing_callee import ADD_THE_MODEL, model_meant
from stallproof.checks.rules.deployment import Deployment
from stallproof.checks.rules.python_models import loaded_at_start_up
from stallproof.checks.rules.rule import Result, Rule
from stallproof.checks.rules.variants import Hit, decide
from stallproof.spec.catalogue.entry import Entry
from stallproof.spec.inputs.calls import Phase, ServerFunction, ServerUse
from stallproof.spec.inputs.deployment import Gap, Model, Refusal, Repository, Variant
from stallproof.spec.results.findings import Finding, Fix, Level
from stallproof.spec.triton.config_text import quoted
from stallproof.spec.triton.releases import ReleaseTrait

ENTRY = Entry(
    id="load-error",
    level=Level.ERROR,
    summary="Triton refuses the model",
    cause="The config is not protobuf text as Triton's C++ reader takes it, or its settings conflict with each "
    "other, with the models that an ensemble names, with the GPUs, the server's flags or its release. Missing weights "
    "and version folders are not reported. Or a Python model uses the server too early, and does not catch the error: "
    "no call is allowed from initialize, and while the server starts, neither is load_model or a warm-up's call.",
    symptom="The model is UNAVAILABLE, and by default the server exits at start-up.",
    cure="Change the line that the finding names. For a field of a newer Triton, pass that release as "
    "--triton-version.",
    example=one_config(
        "ranker",
        """
        backend: "python"
        max_batch_size: 8
        dynamic_batching { preferred_batch_size: [4, 16] }
        """,
        ("[4, 16]", "[4, 8]"),
    ),
)


def _find(deployment: Deployment) -> Iterator[Result]:
    repository = deployment.repository
    for model in deployment.models():
        yield from (_refused(model, refusal) for refusal in model.refusals)
        yield from _refused_by_this_release(model, deployment)
        yield from _refused_for_its_code(model, deployment)
        yield from RULE.left_open([model.name], model.load_unknowns)
        yield from _refused_in_some_variants(model)
        yield from RULE.left_open([model.name], model.opaque)
        if repository.complete and model.steps is not None:
            yield from _missing_steps(model, repository)
            yield from RULE.left_open([model.name], model.unresolved)


def _refused_by_this_release(model: Model, deployment: Deployment) -> Iterator[Finding]:
    if model.warms_up_with_string_ids and deployment.has(ReleaseTrait.WARMUP_ID_CHECKED):
        cause = "it takes sequence ids as strings, and the requests of its warm-up carry a number"
        fix = Fix(
            "Remove model_warmup, and warm the model up from a client; its first requests are otherwise slower.",
            (model.set_field("model_warmup", None),),
        )
        numbers = Fix("Give the CONTROL_SEQUENCE_CORRID control TYPE_UINT64, and have clients send numbers.")
        yield _refused(model, Refusal("model_warmup", cause, "")).with_fixes(fix, numbers)
    if model.platform == "torch_aoti" and not deployment.has(ReleaseTrait.TORCH_AOTI):
        cause = f"the platform torch_aoti is unknown before release {ReleaseTrait.TORCH_AOTI.since}"
        yield _refused(model, Refusal("platform", cause, "Export the model for pytorch_libtorch."))
    if model.backend == "tensorflow" and deployment.has(ReleaseTrait.NO_TENSORFLOW):
        # Only a warning, since an image can be built with that backend added.
        since = ReleaseTrait.NO_TENSORFLOW.since
        yield RULE.finding(
            [model.name],
            model.file,
            model.line_of("platform" if model.platform else "backend"),
            f"A stock image refuses {model.name}: from {since} on, it has no TensorFlow backend.",
            f"Convert the model to ONNX, or build that backend into your image. Or run a release before {since}.",
            subject="tensorflow",
            level=Level.WARNING,
        )


def _refused_for_its_code(model: Model, deployment: Deployment) -> Iterator[Finding]:
    for code in model.conduct.code:
        at_start_up = code.fails_at_start_up and model.name in deployment.derived(loaded_at_start_up)
        if use := code.fails_at_any_time or (code.fails_at_start_up if at_start_up else None):
            cause, fix = _too_early(model, use)
            message = f"{model.name} does not load: {cause}.\nThe code does not get past that error."
            yield RULE.finding([model.name], use.place.file, use.place.line, message, fix, subject=use.function.value)


def _too_early(model: Model, use: ServerUse) -> tuple[str, tuple[Fix, ...]]:
    other = use.model or "another model"
    later = Fix(
        f"Start the server with --model-control-mode=explicit, and have a client load {model.name} once it is up. "
        "If you do so already, pass those flags as --server-args."
    )
    if use.function is not ServerFunction.EXEC:
        who = "it" if use.phase is Phase.INITIALIZE else "its warm-up"
        cause = f"{who} calls {use.function.value} while the server is starting, which Triton refuses"
        return cause, (Fix(f"Remove that call, and let the server load {other} itself."), later)
    if use.phase is Phase.INITIALIZE:
        cause = f"it calls {other} before initialize has ended, and Triton allows calls only after that"
        return cause, (Fix("Make the call in the first execute instead, which is then slower."),)
    cause = f"its warm-up calls {other}, and Triton refuses every call while the server is starting"
    remove = Fix(f"Remove model_warmup, and give {other} one of its own.", (model.set_field("model_warmup", None),))
    return cause, (remove, Fix("Let execute do without the call when it fails."), later)


def _refused_in_some_variants(model: Model) -> Iterator[Result]:
    refused = [variant for variants in model.variants.values() for variant in variants if variant.refusals]
    if not refused:
        return

    def hits_in(variant: Variant) -> Iterator[Hit]:
        for refusal in variant.refusals:
            # The edit of a template would write the values that only stand in for its placeholders.
            fixes = refusal.fix if variant.values else _fixes(model, refusal)
            yield Hit(refusal.setting, _message(model, refusal), fixes, subject=refusal.setting)

    # Nobody fills a size or a count with 0 unless the rest of the config allows it.
    worth_asking = any(map(_is_likely, refused)) or not any(model.loadable(gpus) for gpus in model.variants)
    for result in decide(RULE, model, hits_in, with_refused=True):
        if isinstance(result, Finding) or worth_asking:
            yield result


def _is_likely(variant: Variant) -> bool:
    return not any(value == "0" and unknown.gap is Gap.PLACEHOLDER for unknown, value in variant.values.items())


def _missing_steps(model: Model, repository: Repository) -> Iterator[Finding]:
    first_steps = {step.model: step for step in reversed(model.steps or ())}
    for name, step in first_steps.items():
        if repository.lacks(name):
            refusal = Refusal(step.setting, f"its step {name} is not in the repository", ADD_THE_MODEL)
            finding = _refused(model, refusal)
            if meant := model_meant(name, model, repository):
                settings = (each.setting for each in model.steps or () if each.model == name)
                rename = Fix(f"Write {meant}.", tuple(model.set_field(each, quoted(meant)) for each in settings))
                finding = finding.with_fixes(rename, *finding.fixes)
            yield finding


def _message(model: Model, refusal: Refusal) -> str:
    return f"Triton refuses {model.name}: {refusal.cause}."


def _refused(model: Model, refusal: Refusal) -> Finding:
    line = refusal.line or model.line_of(refusal.setting)
    return RULE.finding(
        [model.name], model.file, line, _message(model, refusal), _fixes(model, refusal), subject=refusal.cause
    )


def _fixes(model: Model, refusal: Refusal) -> tuple[Fix]:
    change = model.set_field(*refusal.edit) if isinstance(refusal.edit, tuple) else refusal.edit
    return (Fix(refusal.fix, (change,) if change else ()),)


RULE = Rule(ENTRY, Deployment, _find, covers_callees=True)
