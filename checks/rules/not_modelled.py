"""What the rules cannot see in a model. It is listed apart, and leaves the exit code alone."""

from collections.abc import Iterator

from stallproof.spec.inputs.deployment import Model, Repository
from stallproof.spec.results.findings import NotModelled
from stallproof.spec.triton.releases import ReleaseTrait


def not_modelled(repository: Repository) -> Iterator[NotModelled]:
    for name in sorted(repository.checked):
        model = repository.models[name]
        yield from (NotModelled((name,), model.file, reason) for reason in _reasons(model, repository))


def _reasons(model: Model, repository: Repository) -> Iterator[str]:
    configs = [variants[-1].config for variants in model.variants.values() if variants]
    if any(config.sequences for config in configs) and not model.conduct.needs_sequence_id:
        yield "Iterative sequences are not modelled. In the deadlock rules, the default scheduler stands in for them."
    if any(code.uses_cancellation for code in model.conduct.code):
        yield "Cancellation is not modelled: every request is taken to run to its end."
    steps = (repository.models.get(step.model) for step in model.steps or ())
    if any(step and step.conduct.decoupled for step in steps):
        yield "A decoupled step is taken to answer once. The timing of its further responses is not modelled."
    if model.conduct.may_cap_steps and ReleaseTrait.SHARED_INFLIGHT_CAP.is_in(repository.releases[-1]):
        yield (
            f"From {ReleaseTrait.SHARED_INFLIGHT_CAP.since}, max_inflight_requests can block the threads that all "
            "ensembles share, for up to 300 s. No rule looks for that; `stallproof simulate` shows it for your traffic."
        )
    if model.engine:
        yield f"{model.engine} keeps its own queue, so Triton's caps, timeouts and queue metrics see little."
