"""A user's model repository, as the rules see it."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import StrEnum
from functools import cached_property

from stallproof.spec.inputs.calls import Call
from stallproof.spec.inputs.conduct import Conduct, ModelControl
from stallproof.spec.inputs.load import Objective
from stallproof.spec.results.edits import MendSlips, SetField
from stallproof.spec.triton.config import ModelConfig, ServerConfig
from stallproof.spec.triton.releases import DEFAULT_RELEASE, Release


class Gap(StrEnum):
    """The kinds of unknown. Each starts the id of an undecided item, so they never change."""

    PLACEHOLDER = "placeholder"
    AUTO_COMPLETE = "auto-complete"
    UNRESOLVED_CALL = "unresolved-call"
    UNCLEAR_CALL = "unclear-call"
    UNREADABLE = "unreadable"
    TEMPLATE = "template"
    SEARCH = "search"


@dataclass(frozen=True)
class Unknown:
    gap: Gap
    name: str  # of the placeholder, or else of the model
    file: str
    line: int | None = None
    detail: str = ""


@dataclass(frozen=True)
class Refusal:
    """Why Triton would not load a model."""

    setting: str  # the path of the field, such as "instance_group.0.gpus", or "resource NAME"
    cause: str
    fix: str
    line: int | None = None  # where the text cannot be parsed, so that no field has a line
    # The first thing that `fix` says, as an edit: a field and its new value, or None to remove it.
    edit: tuple[str, object | None] | MendSlips | None = None


@dataclass(frozen=True)
class Variant:
    """A model with one value for each of its unknowns."""

    gpus: int
    values: Mapping[Unknown, str]
    config: ModelConfig
    refusals: tuple[Refusal, ...] = ()


@dataclass(frozen=True)
class Tensor:
    name: str  # in the ensemble
    data_type: str  # "TYPE_FP32"
    dims: tuple[int, ...]
    batched: bool  # a batch dimension comes before `dims`


@dataclass(frozen=True)
class Step:
    model: str
    version: int | None
    inputs: frozenset[str]  # the ensemble's tensors
    outputs: frozenset[str]
    setting: str  # "ensemble_scheduling.step.2.model_name"
    smallest_output: Tensor | None = None  # of those whose type and shape the configs give

    @property
    def number(self) -> int:
        """Its place in the config, which also counts the steps whose model is not known."""
        return int(self.setting.split(".")[2])


@dataclass(frozen=True)
class Model:
    name: str
    file: str
    lines: Mapping[str, int] = field(default_factory=dict)
    # For each GPU count, variants that cover how the unknowns can behave, from the lowest values to the highest.
    variants: Mapping[int, tuple[Variant, ...]] = field(default_factory=dict)
    variants_from: str = ""  # of a template: the first model whose variants are the same, which may be itself
    opaque: tuple[Unknown, ...] = ()  # unknowns that no variants cover: the config could say anything
    refusals: tuple[Refusal, ...] = ()  # those that hold in every variant
    load_unknowns: tuple[Unknown, ...] = ()  # whether it fits the models that it names depends on these
    versions: tuple[int, ...] = (1,)  # those served, newest first
    steps: tuple[Step, ...] | None = None  # None unless it is an ensemble
    calls: Mapping[int, tuple[Call, ...]] = field(default_factory=dict)  # by version; each has a callee
    unresolved: tuple[Unknown, ...] = ()  # calls and steps with no known callee, and code that could not be read
    unresolved_may_hold: bool = False
    variable_inputs: tuple[str, ...] = ()  # the paths of their dims
    input_names: frozenset[str] = frozenset()
    ignores_extra_inputs: bool = False  # a Python model that does not go through its inputs, and so can be given more
    takes_unlike_shapes: bool = False  # a Python model that does not join the tensors of a batch
    parameters: Mapping[str, str] = field(default_factory=dict)  # the path of each one's value, to that value in quotes
    engine: str | None = None  # one that keeps a queue of its own
    backend: str = ""  # empty for an ensemble, and where only missing weights would tell
    platform: str = ""
    conduct: Conduct = field(default_factory=Conduct)
    warms_up_with_string_ids: bool = False  # it has a warm-up, and a control input that takes sequence ids as strings
    level_paths: Mapping[str, str] = field(default_factory=dict)  # "….level 2", as rules name a policy, to its path

    @property
    def callees(self) -> tuple[str, ...]:
        called = (call.callee for calls in self.calls.values() for call in calls if call.callee is not None)
        return tuple(sorted({*called, *(step.model for step in self.steps or ())}))

    def loadable(self, gpus: int) -> list[Variant]:
        return [variant for variant in self.variants.get(gpus, ()) if not variant.refusals]

    def set_field(self, setting: str, value: object | None) -> SetField:
        """The edit that gives a field this value, or with None removes it."""
        level, mark, rest = setting.partition(".value")
        return SetField(
            self.file, self.level_paths.get(level, level) + mark + rest, None if value is None else str(value)
        )

    def line_of(self, setting: str) -> int:
        """The line of a field, or of the nearest block around it. A path may leave out the indexes of lists."""
        while setting:
            if line := self.lines.get(setting):
                return line
            for path, line in self.lines.items():
                if setting in (path.removesuffix(".0"), re.sub(r"\.[0-9]+", "", path)):
                    return line
            setting = setting.rpartition(".")[0]
        return 1


@dataclass(frozen=True)
class Repository:
    """The models that one server loads."""

    path: str
    models: Mapping[str, Model]
    checked: frozenset[str]  # the models asked about; the others are their siblings
    server: ServerConfig
    gpus: tuple[int, ...]
    complete: bool  # the server has these models and no others
    unread: frozenset[str] = frozenset()  # folders that are there, and were excluded or hold no model's files
    refused_with_limiter: tuple[str, ...] = ()  # with the limiter off, the models that turning it on would refuse
    control: ModelControl = field(default_factory=ModelControl)
    releases: tuple[Release, ...] = (DEFAULT_RELEASE,)  # those that the server may run, oldest first
    objectives: tuple[Objective, ...] = ()

    @cached_property
    def reached(self) -> frozenset[str]:
        """The checked models, and those that their calls and steps lead to."""
        found, waiting = set(self.checked), list(self.checked)
        while waiting:
            new = [name for name in self.models[waiting.pop()].callees if name in self.models and name not in found]
            found.update(new)
            waiting += new
        return frozenset(found)

    def lacks(self, name: str) -> bool:
        return name not in self.models and name not in self.unread
