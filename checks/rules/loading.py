"""`load-error`, `missing-callee` and `no-active-instance`."""

from collections.abc import Iterator

from stallproof.checks.rules.decide import Hit, Open, Result, decide
from stallproof.spec.inputs.deployment import Gap, Model, Refusal, Repository, Variant
from stallproof.spec.results.findings import Finding, Level

LOAD_ERROR = "load-error"


def load_errors(model: Model) -> Iterator[Result]:
    for refusal in model.refusals:
        yield _refused(model, refusal)
    yield from (Open(LOAD_ERROR, (model.name,), unknown) for unknown in model.load_unknowns)
    if not any(variant.refusals for variants in model.variants.values() for variant in variants):
        return

    def refused(variant: Variant) -> Iterator[Hit]:
        for refusal in variant.refusals:
            yield Hit(LOAD_ERROR, refusal.setting, _message(model, refusal), refusal.fix, refusal.setting)

    # Nobody fills a size or a count with 0 unless the rest of the config allows it.
    doubted = any(_is_likely(variant) and variant.refusals for each in model.variants.values() for variant in each)
    loads = any(model.loadable(gpus) for gpus in model.variants)
    for result in decide(model, refused, with_refused=True):
        if isinstance(result, Finding) or doubted or not loads:
            yield result


def _is_likely(variant: Variant) -> bool:
    return not any(value == "0" and unknown.gap is Gap.PLACEHOLDER for unknown, value in variant.values.items())


def _message(model: Model, refusal: Refusal) -> str:
    return f"Triton refuses {model.name}: {refusal.cause}."


def _refused(model: Model, refusal: Refusal) -> Finding:
    line = refusal.line or model.line_of(refusal.setting)
    message = _message(model, refusal)
    return Finding(
        LOAD_ERROR, Level.ERROR, (model.name,), model.file, line, message, refusal.fix, subject=refusal.cause
    )


def missing_callees(model: Model, repository: Repository) -> Iterator[Finding]:
    """Only for a repository that is complete."""
    elsewhere = "If another repository holds it, list each --model-repository in --server-args."
    for name, step in {step.model: step for step in reversed(model.steps or ())}.items():
        if repository.lacks(name):
            cause = f"its step {name} is not in the repository"
            yield _refused(model, Refusal(step.setting, cause, f"Correct the name, or add the model. {elsewhere}"))
    for name, call in {call.callee or "": call for calls in model.calls.values() for call in reversed(calls)}.items():
        if repository.lacks(name):
            message = f"{model.name} calls {name}, which is not in the repository, so each such call fails."
            fix = f"Correct the name, or add the model. {elsewhere} If the call never happens, deny it in the settings."
            yield Finding(
                "missing-callee", Level.ERROR, (model.name,), call.file, call.line, message, fix, subject=name
            )


def no_active_instance(name: str, variant: Variant) -> Iterator[Hit]:
    if not variant.config.instances:
        yield Hit(
            "no-active-instance",
            "instance_group.passive",
            f"Every instance of {name} is passive: it reports ready, and its first request crashes the server.",
            "Remove `passive: true` from one group, or add a group without it, which loads one more instance.",
        )
