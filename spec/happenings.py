"""What a witness saw happen in one step. A property that speaks of steps judges these.

They hold configurations, requests, and what stood where before and after. They hold nothing that the scheduler has
worked out, such as a deadline or a batch's size: a property works that out again for itself. Times are in nanoseconds.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple, Protocol

from stallproof.spec.inputs.scenario import Action, Outcome, Request
from stallproof.spec.situations import Situation
from stallproof.spec.snapshot import Needs
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import Batching, Instance, ModelConfig, Pool

MICROSECOND = 1_000
LONGEST_SLEEP = 500_000 * MICROSECOND  # of a batcher that waits for requests, or at its gate


class SeenRequest(Protocol):
    id: str
    arrived: int
    batch: int
    run_ns: int
    priority: int
    timeout_us: int
    shape: int
    sequence: int
    start: bool
    end: bool
    step_run_ns: tuple[tuple[str, int], ...]

    @property
    def from_client(self) -> bool: ...


Requests = tuple[SeenRequest, ...]


class Happening:
    __slots__ = ()


# Of a model with `dynamic_batching`


class BatcherStanding(NamedTuple):
    queued: Requests
    rejected: Requests  # out of the queue, in no payload, and not answered yet
    payload: Requests | None  # what the payload that it may add to holds; None if that is closed or taken
    next: Action  # `TIME_OUT` while it sleeps
    at_gate: bool
    sleep_ends: float


@dataclass(slots=True)
class AtBatcher(Happening):
    name: str
    config: ModelConfig
    batching: Batching
    behaviour: Behaviour
    now: int
    before: BatcherStanding
    after: BatcherStanding


@dataclass(slots=True)
class Enqueuing(AtBatcher):
    request: SeenRequest
    refused: bool
    gate_open: bool


@dataclass(slots=True)
class GateCheck(AtBatcher):
    gate_open: bool


@dataclass(slots=True)
class SleepEnd(AtBatcher):
    gate_open: bool


@dataclass(slots=True)
class Choosing(AtBatcher):
    chosen: Requests
    cut_short: bool  # the payload is now barred from merges
    was_cut_short: bool
    arrivals: Requests  # the model's waiting requests, in the order in which they came

    def situations(self) -> Iterator[Situation]:
        payload, queued = self.before.payload or (), self.before.queued
        if self.after.next is Action.TIME_OUT and not self.cut_short:
            yield Situation.HOLDING_BACK
        if payload and self.chosen:
            yield Situation.GROWTH
        if len({each.shape for each in (*payload, *queued)}) > 1:
            yield Situation.UNLIKE_SHAPES
        if self.chosen and any(
            each in self.after.queued for each in self.arrivals[: self.arrivals.index(self.chosen[0])]
        ):
            yield Situation.OVERTAKING


# Of any model


@dataclass(slots=True)
class Sending(Happening):
    sent: Request
    config: ModelConfig
    now: int
    arrived: SeenRequest | None  # as the server holds it


@dataclass(slots=True)
class Answering(Happening):
    request: SeenRequest
    outcome: Outcome
    config: ModelConfig
    now: int
    running: bool


class WaitingPayload(NamedTuple):
    requests: Requests  # none in a start-up or exit payload
    cut_short: bool
    knows_shape: bool


@dataclass(slots=True)
class Taking(Happening):
    """An instance's thread takes the first of `queue`, and starts an execution."""

    thread: str
    config: ModelConfig
    now: int
    queue: tuple[WaitingPayload, ...]  # the first of the thread's queues that had any, the shared one first
    started: Requests
    not_waiting: Requests  # those of them that had not arrived, or had been started or answered
    next_may_grow: bool  # the payload that is now first in that queue has not been marked as taken


@dataclass(slots=True)
class Starting(Happening):
    thread: str
    config: ModelConfig
    requests: Requests
    null_requests: int  # that a sequence batcher has added


@dataclass(slots=True)
class Handover(Happening):
    """A payload leaves the shared queue, or the line of those that wait for the limiter."""

    config: ModelConfig
    leaving: Requests
    behind: Requests
    arrivals: Requests


@dataclass(slots=True)
class InstanceStep(Happening):
    """A step of an instance's thread that holds one of the batcher's payloads."""

    thread: str
    action: Action
    next: Action | None
    batcher_asleep: bool  # afterwards


@dataclass(slots=True)
class CallOrFinish(Happening):
    thread: str
    callees: tuple[str, ...]  # of its model
    called: tuple[str, ...]  # in this execution, this step included
    call: SeenRequest | None  # made in this step; None where the execution ends
    outstanding: bool  # an earlier call has no answer yet


class RankedInstance(NamedTuple):
    name: str
    rank: int
    needs: Needs


@dataclass(slots=True)
class Staging(Happening):
    """Only for a payload that any instance may run."""

    staged: RankedInstance
    available: tuple[RankedInstance, ...]  # the model's other instances that have no work


@dataclass(slots=True)
class TakingTheTop(Happening):
    """An instance that has just been staged is on top of the heap."""

    staged: RankedInstance
    others: tuple[RankedInstance, ...]


@dataclass(slots=True)
class Granting(Happening):
    """Only under an allocator that promises to go by rank."""

    granted: RankedInstance
    still_staged: tuple[RankedInstance, ...]
    free: Mapping[Pool, int]  # before the grant


@dataclass(slots=True)
class Releasing(Happening):
    name: str
    config: Instance
    rank_before: int
    rank_after: int


@dataclass(slots=True)
class Loading(Happening):
    """A model has been loaded, or a reload has been asked for."""

    model: str
    config: ModelConfig
    wanted: tuple[Instance, ...]
    threads: tuple[tuple[Instance, ...], ...]  # the instances of each thread that is not about to exit
    ranks: tuple[int, ...] | None  # of those instances, after the first load with the limiter on
    not_started: tuple[str, ...]  # after the first load: the instances that are not warm and idle


@dataclass(slots=True)
class Crashing(Happening):
    what: str  # an exception's type and text, or that the step does not end
    where: str  # file and line
