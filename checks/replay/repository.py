"""The scratch model repository. Models and resources go by numbered aliases, so no text of the user's is in it."""

import json
import re
from dataclasses import replace
from importlib import resources
from pathlib import Path

from stallproof.spec.inputs.scenario import Request, Scenario
from stallproof.spec.triton.config import Instance, ModelConfig
from stallproof.spec.triton.config_text import config_text, quoted

ORDER_WIDTH = 2  # the numbers that a stand-in reads from a request


class StandInRepository:
    def __init__(self, scenario: Scenario, folder: Path) -> None:
        self.folder = folder
        self._system = scenario.system
        self.aliases = {name: f"model_{index}_" for index, name in enumerate(self._system.models)}
        names = [resource.name for instance in every_instance(scenario) for resource in instance.resources]
        names += [limit.name for limit in self._system.server.limits]
        self._resources = {name: f"resource_{index}_" for index, name in enumerate(dict.fromkeys(names))}
        shapes = sorted({0, *(request.shape for request in scenario.requests)}, key=abs)
        self._widths = {shape: ORDER_WIDTH + index for index, shape in enumerate(shapes)}

    @property
    def server_args(self) -> tuple[str, ...]:
        server = self._system.server
        limits = tuple(replace(limit, name=self._resources[limit.name]) for limit in server.limits)
        return replace(server, limits=limits).args

    def write(self) -> None:
        code = (resources.files(__package__) / "stand_in.py").read_bytes()
        self.folder.mkdir()
        for name, model in self._system.models.items():
            version = self.folder / self.aliases[name] / "1"
            version.mkdir(parents=True)
            (version / "model.py").write_bytes(code)
            # Takes the folder's name. Cached bytecode would count as a change, and make the next reload a full one.
            (version / "__pycache__").touch()
            self.write_config(name, model.instances)

    def write_config(self, name: str, instances: tuple[Instance, ...]) -> None:
        model = self._system.models[name]
        callees = [
            (self.aliases[callee], self._tensor_shape(self._system.models[callee], 1, 0))
            for callee in self._system.calls.get(name, ())
        ]
        scheduling = replace(model, instances=tuple(map(self._aliased, instances)), variable_shape=False)
        (self.folder / self.aliases[name] / "config.pbtxt").write_text(
            f'backend: "python"\n{config_text(scheduling)}'
            f'input {{ name: "ORDER" data_type: TYPE_FP64 dims: {-1 if model.variable_shape else ORDER_WIDTH} }}\n'
            'output { name: "SEEN" data_type: TYPE_FP64 dims: 4 }\n'
            f'parameters {{ key: "callees" value {{ string_value: {quoted(json.dumps(callees))} }} }}\n'
        )

    def request_body(self, request: Request, hold_until: float) -> bytes:
        shape = self._tensor_shape(self._system.models[request.model], request.batch, request.shape)
        row = [request.run_ms / 1000, hold_until] + [0] * (shape[-1] - ORDER_WIDTH)
        order = {"name": "ORDER", "datatype": "FP64", "shape": shape, "data": row * (shape[0] if shape[1:] else 1)}
        parameters = {"priority": request.priority, "timeout": request.timeout_us}
        return json.dumps({"inputs": [order], "parameters": {k: v for k, v in parameters.items() if v}}).encode()

    def in_users_terms(self, text: str) -> str:
        """Puts the names back into a message of the server's."""
        names = {alias: name for table in (self.aliases, self._resources) for name, alias in table.items()}
        return re.sub(r"(model|resource)_[0-9]+_", lambda found: names.get(found[0], found[0]), text)

    def _aliased(self, instance: Instance) -> Instance:
        return replace(instance, resources=tuple(replace(r, name=self._resources[r.name]) for r in instance.resources))

    def _tensor_shape(self, model: ModelConfig, batch: int, shape: int) -> list[int]:
        width = self._widths[shape] if model.variable_shape else ORDER_WIDTH
        return [batch, width] if model.max_batch_size else [width]


def every_instance(scenario: Scenario) -> list[Instance]:
    """Those at the start, and those of each reload."""
    groups = [model.instances for model in scenario.system.models.values()] + [r.instances for r in scenario.reloads]
    return [instance for group in groups for instance in group]
