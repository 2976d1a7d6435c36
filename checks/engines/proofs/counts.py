"""The consumer count is exact: an inductive invariant of the real `park`, `claim` and `take`."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, cast

import z3

from stallproof.checks.engines.proofs.symbolic import Path, Term, term
from stallproof.checks.engines.proofs.theorem import Theorem
from stallproof.impl.context import Context, Inference, Thread
from stallproof.impl.instance_queue import InstanceQueue, ModelInstance, PayloadQueues
from stallproof.impl.payload import Kind, Payload
from stallproof.spec.properties import Situation
from stallproof.spec.properties.consumer_count import count_is_exact
from stallproof.spec.triton.behaviour import Behaviour
from stallproof.spec.triton.config import Instance, ModelConfig

EXACT_BEFORE = "Every count is exact before the step. At start-up all are 0, with nothing parked or claimed."
ONE_AT_A_TIME = "The limiter hands an instance one payload at a time."


def shared_queue(behaviour: Behaviour) -> Theorem:
    steps = (_Model.park_thread, _Model.claim_unbound, _Model.take_shared)
    return _theorem("the shared queue", behaviour, steps)


def bound_queues(behaviour: Behaviour) -> Theorem:
    steps = (_Model.claim_bound, _Model.take_bound, _Model.take_from_limiter)
    return _theorem("instance-bound queues", behaviour, steps)


def _theorem(about: str, behaviour: Behaviour, steps: tuple[Callable[["_Model"], None], ...]) -> Theorem:
    real = PayloadQueues
    return Theorem(
        f"{about}, for any number of instances and payloads",
        partial(_one_step, behaviour, steps),
        (real.park, real.claim, real.take, real.absorb_next, InstanceQueue.adjust_count, Payload.merge, Payload.add),
        (Situation.MERGE,),
        ("Each thread parks once before it takes, and each payload is claimed once before it is pushed.",),
    )


def _one_step(behaviour: Behaviour, steps: tuple[Callable[["_Model"], None], ...], path: Path) -> None:
    model = _Model(path, behaviour)
    path.suppose(EXACT_BEFORE, model.exact())
    next((step for step in steps[:-1] if path.choose()), steps[-1])(model)
    path.require("every count is exact after the step", model.exact())


@dataclass
class _Truth:
    """What a queue's count should follow. The proof keeps it; the code never sees it."""

    name: str
    queue: InstanceQueue
    parked: Any
    claims: Any


class _Payloads:
    """A queue of any length, of payloads of any size, age and shape. Taking one ends its claims."""

    def __init__(self, model: "_Model", bound_to: ModelInstance | None) -> None:
        self.model = model
        self.bound_to = bound_to
        self.forget()

    def forget(self) -> None:
        path = self.model.path
        self.length = path.number()
        self.front = Payload(self.model.context, bound_to=self.bound_to)
        self.front.requests = [Inference("any", path.number(), path.number(), shape=path.number())]
        self.front.size, self.front.cut_short = path.number(), path.truth()
        if self.bound_to and path.choose():
            self.front.kind = Kind.START_UP

    def __bool__(self) -> bool:
        return bool(self.length > 0)

    def __getitem__(self, index: int) -> Payload:
        return [self.front][index]

    def popleft(self) -> Payload:
        payload, length = self.front, self.length
        self.model.truths[0].claims -= 1
        if self.bound_to:
            self.model.truths[1].claims -= 1
        self.forget()
        self.length = length - 1
        return payload


class _Model(PayloadQueues):
    """The real queues, on symbolic counts.

    A loop over a thread's instances touches each one's own queue alone, so three stand for all: the one that a payload
    may be bound to, another of its thread, and one of another thread.
    """

    def __init__(self, path: Path, behaviour: Behaviour) -> None:
        super().__init__(Context(behaviour, None), ModelConfig())
        self.path = path
        self.context.now, self.delay, self.max_batch_size = path.number(), path.number(), path.number()
        self.instances = [
            ModelInstance(self.context, name, Instance(), cast(Any, Thread())) for name in ("own", "sibling", "other")
        ]
        self.served = self.instances[:2]
        queues = {"the shared queue": self.shared} | {
            f"the {each.name} instance": each.queue for each in self.instances
        }
        self.truths = [_Truth(name, queue, 0, 0) for name, queue in queues.items()]
        self.passes = 0
        self._forget_counts()
        path.describe = self._describe

    def exact(self) -> Term:
        return z3.And([term(count_is_exact(t.queue.consumer_count, t.parked, t.claims)) for t in self.truths])

    def park_thread(self) -> None:
        self.park(self.served)
        for truth in self.truths[:3]:
            truth.parked += 1

    def claim_unbound(self) -> None:
        self.claim(Payload(self.context))
        self.truths[0].claims += 1

    def claim_bound(self) -> None:
        self.claim(Payload(self.context, bound_to=self.served[0]))
        for truth in self.truths[:2]:
            truth.claims += 1

    def take_shared(self) -> None:
        self._take(self.shared, _Payloads(self, None))

    def take_bound(self) -> None:
        self._take(self.served[0].queue, _Payloads(self, self.served[0]))

    def take_from_limiter(self) -> None:
        self._take(self.served[0].queue, _Payloads(self, None))

    def absorb_next(self, queue: InstanceQueue, payload: Payload) -> bool:
        """The head of the merge loop: the counts are exact each time round, however many merges came before."""
        self.path.require("every count is exact after a merge" if self.passes else "taking keeps them", self.exact())
        if self.passes:
            self.path.meet(Situation.MERGE)
            self.path.end()
        self.passes += 1
        self._forget_counts()
        self.path.know(self.exact())
        payload.size = self.path.number()
        if queue is not self.shared and payload.bound_to is None:
            self.path.suppose(ONE_AT_A_TIME, self.payloads.length == 0)
        return super().absorb_next(queue, payload)

    def _take(self, queue: InstanceQueue, payloads: Any) -> None:
        self.payloads = queue.payloads = payloads
        # The thread stops being a consumer: of the queues that the payload claimed at once, and of the others after.
        claimed = 2 if payloads.bound_to else 1
        for truth in self.truths[:claimed]:
            truth.parked -= 1
        self.take(queue, self.served)
        for truth in self.truths[claimed:3]:
            truth.parked -= 1

    def _forget_counts(self) -> None:
        for truth in self.truths:
            truth.queue.consumer_count, truth.parked, truth.claims = (self.path.number() for _ in range(3))

    def _describe(self, model: Term) -> str:
        for truth in self.truths:
            off = model.eval(term(truth.queue.consumer_count - (truth.parked - truth.claims)), True).as_long()
            if off:
                return f"the count of {truth.name} ends {abs(off)} too {'high' if off > 0 else 'low'}"
        return "a count is off before the merge loop"
