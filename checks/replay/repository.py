"""The scratch model repository. Models and resources go by numbered aliases, so no text of the user's is in it."""

import json
import math
import re
from dataclasses import replace
from importlib import resources
from pathlib import Path
from typing import NamedTuple

from stallproof.checks.replay.tensors import SEEN_WIDTH, Tensors
from stallproof.spec.inputs.scenario import Request, Scenario
from stallproof.spec.triton.config import Ensemble, Instance
from stallproof.spec.triton.config_text import config_text, quoted
from stallproof.spec.triton.releases import Release, ReleaseTrait


class SeenExecution(NamedTuple):
    """What a stand-in reports. Times are in seconds, on the machine's monotonic clock."""

    start: float
    end: float
    batch_size: float
    overslept: float


class StandInRepository:
    def __init__(self, scenario: Scenario, folder: Path) -> None:
        self.folder = folder
        self._system = scenario.system
        self.aliases = {name: f"model_{index}_" for index, name in enumerate(self._system.models)}
        names = [resource.name for instance in every_instance(scenario) for resource in instance.resources]
        names += [limit.name for limit in self._system.server.limits]
        self._resources = {name: f"resource_{index}_" for index, name in enumerate(dict.fromkeys(names))}
        self._release = scenario.behaviour.release
        self._tensors = Tensors(scenario)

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
            if model.ensemble:
                self._write_ensemble(name, model.ensemble)
                continue
            (version / "model.py").write_bytes(code)
            # Takes the folder's name. Cached bytecode would count as a change, and make the next reload a full one.
            (version / "__pycache__").touch()
            self.write_config(name, model.instances)

    def write_config(self, name: str, instances: tuple[Instance, ...]) -> None:
        callees = [
            (self.aliases[callee], self._tensors.shapes(callee), self._tensors.outputs(callee))
            for callee in self._system.calls.get(name, ())
        ]
        model = self._system.models[name]
        scheduling = replace(model, instances=tuple(map(self._aliased, instances)), variable_shape=False)
        parameter = f'parameters {{ key: "callees" value {{ string_value: {quoted(json.dumps(callees))} }} }}'
        self._write_lines(name, 'backend: "python"', config_text(scheduling), parameter)

    def _write_ensemble(self, name: str, ensemble: Ensemble) -> None:
        steps = (
            f'step {{ model_name: "{self.aliases[step.model]}" model_version: -1 {maps} }}'
            for step, maps in zip(ensemble.steps, self._tensors.wiring(ensemble), strict=True)
        )
        cap = f"max_inflight_requests: {ensemble.max_inflight}" if has_effective_cap(ensemble, self._release) else ""
        self._write_lines(name, 'platform: "ensemble"', "ensemble_scheduling {", *steps, cap, "}")

    def _write_lines(self, name: str, *lines: str) -> None:
        text = "\n".join([*lines, *self._tensors.declarations(name), ""])
        (self.folder / self.aliases[name] / "config.pbtxt").write_text(text)

    def request_body(self, request: Request, hold_until: float) -> bytes:
        run_ms = dict.fromkeys(self._system.step_models(request.model), request.run_ms) | dict(request.step_run_ms)
        orders = [hold_until, {self.aliases[name]: ms / 1000 for name, ms in run_ms.items()}]
        inputs = [
            {"name": name, "datatype": "FP64", "shape": shape, "data": [0] * math.prod(shape)}
            for name, shape in self._tensors.shapes(request.model, request.batch, request.shape).items()
        ]
        parameters = {"priority": request.priority, "timeout": request.timeout_us}
        parameters |= {"sequence_id": request.sequence, "sequence_start": request.start, "sequence_end": request.end}
        given = {name: value for name, value in parameters.items() if value}
        return json.dumps({"id": json.dumps(orders), "inputs": inputs, "parameters": given}).encode()

    def executions_in(self, answer: bytes) -> list[SeenExecution]:
        """The one that ran a request, or for an ensemble that of each step, in order."""
        outputs = {output["name"]: output["data"] for output in json.loads(answer)["outputs"]}
        return [SeenExecution(*outputs[f"SEEN_{number}"][:SEEN_WIDTH]) for number in range(len(outputs))]

    def in_users_terms(self, text: str) -> str:
        """Puts the names back into a message of the server's."""
        names = {alias: name for table in (self.aliases, self._resources) for name, alias in table.items()}
        return re.sub(r"(model|resource)_[0-9]+_", lambda found: names.get(found[0], found[0]), text)

    def _aliased(self, instance: Instance) -> Instance:
        return replace(instance, resources=tuple(replace(r, name=self._resources[r.name]) for r in instance.resources))


def has_effective_cap(ensemble: Ensemble, release: Release) -> bool:
    """In earlier releases `max_inflight_requests` is unknown, or only a decoupled step can reach it."""
    return bool(ensemble.max_inflight) and ReleaseTrait.SHARED_INFLIGHT_CAP.is_in(release)


def every_instance(scenario: Scenario) -> list[Instance]:
    """Those at the start, and those of each reload."""
    groups = [model.instances for model in scenario.system.models.values()] + [r.instances for r in scenario.reloads]
    return [instance for group in groups for instance in group]
