"""How a model deals with the server and with its callers, and how the server loads models."""

from dataclasses import dataclass

from stallproof.spec.inputs.calls import ModelCode, Phase, ServerFunction, ServerUse


@dataclass(frozen=True)
class Conduct:
    code: tuple[ModelCode, ...] = ()  # of each served version that is a Python model
    decoupled: bool = False  # it surely is: a request can get any number of responses
    needs_sequence_id: bool = False  # it surely refuses a request that is not part of a sequence
    has_warm_up: bool = False
    may_cap_steps: bool = False  # an ensemble with max_inflight_requests

    def uses(self, function: ServerFunction, *phases: Phase) -> list[ServerUse]:
        return [use for code in self.code for use in code.loads if use.function is function and use.phase in phases]


@dataclass(frozen=True)
class ModelControl:
    explicit: bool = False  # clients and models may load and unload models, and start-up loads only those listed
    listed: tuple[str, ...] = ()  # "*" stands for all
    threads: int = 4  # each load takes one of them until it ends
