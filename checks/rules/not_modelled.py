"""What the rules cannot see in a model. It is listed apart, and leaves the exit code alone."""

from collections.abc import Iterator

from stallproof.spec.inputs.deployment import Repository
from stallproof.spec.results.findings import NotModelled


def not_modelled(repository: Repository) -> Iterator[NotModelled]:
    for name in sorted(repository.checked):
        model = repository.models[name]
        if any(variants[0].sequences for variants in model.variants.values()):
            reason = "A sequence batcher's scheduling is not modelled; its config and its slots are checked."
            yield NotModelled((name,), model.file, reason)
        if model.engine:
            reason = f"{model.engine} keeps its own queue, so Triton's caps, timeouts and queue metrics see little."
            yield NotModelled((name,), model.file, reason)
