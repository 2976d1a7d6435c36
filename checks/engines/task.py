"""What an engine is asked to do, and the tasks into which it splits that."""

import time
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from math import inf

from stallproof.checks.harness.stepped import Setup
from stallproof.impl.allocators import allocator_for
from stallproof.spec.inputs.scenario import Scenario
from stallproof.spec.properties import LOCK_ORDER, PROPERTIES, Situation
from stallproof.spec.results.verdicts import Engine, Result, Subject, Verdict
from stallproof.spec.triton.allocator import Allocator, traits_of
from stallproof.spec.triton.behaviour import Behaviour, Patch
from stallproof.spec.triton.config import System

OUT_OF_TIME = "the budget ran out"


@dataclass(frozen=True)
class VerifyOptions:
    behaviour: Behaviour
    properties: tuple[str, ...] = tuple(PROPERTIES)
    instances: int | None = None
    seed: int = 0
    deadline: float = inf  # by the wall clock, which other processes share
    allocator: Allocator | None = None
    requests: int | None = None  # the bound of each bench that counts them
    scenario: Scenario | None = None  # its system is searched in place of the benches
    explorer_records_locks: bool = False

    @property
    def out_of_time(self) -> bool:
        return time.time() >= self.deadline

    @property
    def allocator_in_force(self) -> Allocator:
        return self.allocator or allocator_for(self.behaviour)

    @property
    def has_upstream_allocator(self) -> bool:
        """Triton's own, or the greedy one. The grant protocol describes just those two."""
        return self.allocator is None and Patch.FAIR_ALLOCATION not in self.behaviour.patches

    def among(self, properties: Iterable[str]) -> tuple[str, ...]:
        return tuple(each for each in properties if each in self.properties)

    def setup(self, system: System) -> Setup:
        return Setup(system, self.behaviour, self.allocator)


@dataclass(frozen=True)
class Task:
    """An independent piece of work, which gives one result for each of its properties. It can be pickled."""

    engine: Engine
    subject: Subject
    bound: str
    properties: tuple[str, ...]
    options: VerifyOptions
    work: Callable[["Task"], list[Result]]
    searches: tuple[str, ...] = ()  # where `bound` joins several

    def result(self, property_id: str, verdict: Verdict, detail: str = "") -> Result:
        behaviour = self.options.behaviour.patch_names
        return Result(
            property_id,
            Engine.LOCK_GRAPH if property_id == LOCK_ORDER.id else self.engine,
            self.subject,
            behaviour,
            verdict,
            self.bound,
            detail=detail,
            trade_off=property_id in traits_of(self.options.allocator_in_force).trade_offs,
            searches=self.searches or (self.bound,),
        )


def reached(property_id: str, seen: Collection[Situation]) -> tuple[str, ...]:
    return tuple(each.value for each in PROPERTIES[property_id].speaks_of if each in seen)
