"""A payload: what one execution of an instance is given."""

from enum import Enum, auto
from typing import TYPE_CHECKING, Annotated

from stallproof.impl import locks
from stallproof.impl.context import Context, Inference
from stallproof.spec.state_marks import Movable, UntilItRuns

if TYPE_CHECKING:
    from stallproof.impl.instance_queue import ModelInstance
    from stallproof.impl.schedulers.interface import SchedulerThread


class Kind(Enum):
    INFER = auto()
    START_UP = auto()
    EXIT = auto()


_LONG_AGO = -(2**50)  # Triton's clock is far past 0 when the server starts, and ours is not
_ONLY_FOR_MERGING = UntilItRuns("it decides only what else joins the payload")


class Payload(Movable):
    size: Annotated[int, _ONLY_FOR_MERGING]
    cut_short: Annotated[bool, _ONLY_FOR_MERGING]
    knows_shape: Annotated[bool, _ONLY_FOR_MERGING]

    def __init__(self, context: Context, kind: Kind = Kind.INFER, bound_to: "ModelInstance | None" = None) -> None:
        self.lock = context.lock(locks.PAYLOAD)
        self.kind = kind
        self.bound_to = bound_to
        self.requests: list[Inference] = []
        self.null_requests = 0  # they keep a Direct batch's requests in their slots' places, and count in its size
        self.size = 0
        self.submitted = False
        self.taken = False  # from then on the batcher leaves it alone
        self.cut_short = False  # by a change of shape
        self.knows_shape = True  # if not, its shape test passes everything
        self.batcher: SchedulerThread | None = None  # to be woken when it is taken, and when it has run
        self.allocation: ModelInstance | None = None  # whose resources the limiter granted for it

    def add(self, requests: list[Inference]) -> None:
        self.requests += requests
        for request in requests:
            self.size += request.batch

    @property
    def oldest_arrival(self) -> int:
        return min((request.arrived for request in self.requests), default=_LONG_AGO)

    @property
    def holds_call(self) -> bool:
        return any(request.origin.caller for request in self.requests)

    def merge(self, other: "Payload") -> bool:
        """Takes over the other's requests, unless the two cannot share an execution."""
        if self.kind is not Kind.INFER or other.kind is not Kind.INFER:
            return False
        if self.knows_shape and self.requests[0].shape != other.requests[0].shape:
            return False
        self.add(other.requests)
        return True
