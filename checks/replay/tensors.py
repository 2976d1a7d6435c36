"""The tensors of the stand-in models, and how an ensemble's steps are wired together.

A stand-in gives one output, of what it saw. An ensemble gives that of each model among its steps, nested ones
included, in order. A step comes after another by taking that one's output. Every model has the same `AFTER_n` inputs,
so that its requests can share a batch wherever they come from; those that a step has no use for are filled from the
ensemble's own. A model whose shapes can differ also has `SHAPE`, whose width stands for the request's shape.
"""

from collections.abc import Iterator

from stallproof.spec.inputs.scenario import Scenario
from stallproof.spec.triton.config import Ensemble

SEEN_WIDTH = 4
SHAPE = "SHAPE"


class Tensors:
    def __init__(self, scenario: Scenario) -> None:
        self._system = scenario.system
        ensembles = [model.ensemble for model in self._system.models.values() if model.ensemble]
        most = max((len(step.after) for ensemble in ensembles for step in ensemble.steps), default=0)
        self._after = [f"AFTER_{number}" for number in range(max(most, 1))]
        shapes = sorted({0, *(request.shape for request in scenario.requests)}, key=abs)
        self._widths = {shape: width for width, shape in enumerate(shapes, 1)}

    def inputs(self, model: str) -> list[str]:
        runners = self._system.step_models(model)
        return [*self._after, *([SHAPE] if any(self._system.models[each].variable_shape for each in runners) else [])]

    def outputs(self, model: str) -> list[str]:
        ensemble = self._system.models[model].ensemble
        count = sum(len(self.outputs(step.model)) for step in ensemble.steps) if ensemble else 1
        return [f"SEEN_{number}" for number in range(count)]

    def shapes(self, model: str, batch: int = 1, shape: int = 0) -> dict[str, list[int]]:
        return {name: [batch, self._widths[shape] if name == SHAPE else SEEN_WIDTH] for name in self.inputs(model)}

    def declarations(self, model: str) -> Iterator[str]:
        """A model that Triton does not batch has the rows as a dimension of its own, so that all tensors fit."""
        rows = "" if self._system.models[model].max_batch_size and not self._system.models[model].ensemble else "-1, "
        for side, names in (("input", self.inputs(model)), ("output", self.outputs(model))):
            for name in names:
                width = -1 if name == SHAPE else SEEN_WIDTH
                yield f'{side} {{ name: "{name}" data_type: TYPE_FP64 dims: [{rows}{width}] }}'

    def wiring(self, ensemble: Ensemble) -> Iterator[str]:
        """For each step, its `input_map` and `output_map`."""
        firsts = [0]
        for step in ensemble.steps:
            firsts.append(firsts[-1] + len(self.outputs(step.model)))
        for step, first in zip(ensemble.steps, firsts, strict=False):
            sources = {name: name for name in self.inputs(step.model)}
            sources |= {name: f"SEEN_{firsts[earlier]}" for name, earlier in zip(self._after, step.after, strict=False)}
            results = {name: f"SEEN_{number}" for number, name in enumerate(self.outputs(step.model), first)}
            yield " ".join(
                f'{side}_map {{ key: "{own}" value: "{shared}" }}'
                for side, names in (("input", sources), ("output", results))
                for own, shared in names.items()
            )
