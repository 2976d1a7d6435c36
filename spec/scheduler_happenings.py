"""What a witness saw a sequence batcher or an ensemble do. Each field that is `due` comes from its own books."""

from dataclasses import dataclass

from stallproof.spec.happenings import Happening, Requests, SeenRequest
from stallproof.spec.inputs.scenario import Outcome
from stallproof.spec.slot_books import DirectBatch, Seat
from stallproof.spec.triton.config import Ensemble, ModelConfig
from stallproof.spec.triton.releases import Release

# Of a model with `sequence_batching`


@dataclass(slots=True)
class SequenceStart(Happening):
    """A request starts to run."""

    request: SeenRequest
    seat: Seat
    last_in_seat: int  # the id of the last request to run there, or 0 if that was an END
    overtaken: Requests  # its sequence's earlier requests that still wait
    beside: Requests  # the execution's other requests in the same seat
    due_seat: Seat | None  # None where its turn has not come


@dataclass(slots=True)
class Seating(Happening):
    request: SeenRequest
    refused: bool
    instance: str | None  # None for the backlog
    refusal_due: bool
    due_seats: list[Seat]


@dataclass(slots=True)
class DirectChoice(Happening):
    thread: str
    batch: DirectBatch
    due: DirectBatch


@dataclass(slots=True)
class HandingOver(Happening):
    """All that one step gave to Oldest's batchers."""

    model: str
    now: int
    queued: Requests  # with those batchers, afterwards
    out: Requests  # all that they may have
    due: Requests


@dataclass(slots=True)
class Reaping(Happening):
    thread: str
    rejected: Requests
    due: Requests


@dataclass(slots=True)
class Sleeping(Happening):
    """The reaper or a Direct thread sleeps, after a step that touched its model."""

    thread: str
    now: int
    sleep_ends: float
    due: float


# Of an ensemble


@dataclass(slots=True)
class AtEnsemble(Happening):
    name: str
    ensemble: Ensemble
    release: Release
    request: SeenRequest
    steps: tuple[Outcome | None, ...]  # None before a step is offered, and `PENDING` while it is under way
    blocking: bool  # `max_inflight_requests` has some thread of the server blocked, or this step ends such a block


@dataclass(slots=True)
class Offering(AtEnsemble):
    step: int
    offered: SeenRequest
    model: str
    config: ModelConfig
    now: int
    under_way: int  # at this step, over all of the ensemble's requests
    gave_up: bool  # the offering thread has waited for as long as it ever does


@dataclass(slots=True)
class EnsembleRest(AtEnsemble):
    """The ensemble answers, or a step ends in which it heard something."""

    answer: Outcome | None


@dataclass(slots=True)
class Blocking(Happening):
    """After a step, some thread stays blocked at an ensemble's `max_inflight_requests`."""

    name: str
    ensemble: Ensemble
    under_way: list[int]  # at each step
    unoffered: int  # steps, over all requests to all ensembles: no more threads than that can be blocked
