"""The consumer count of one model's shared queue, under unlimited traffic and with prefetching off."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar, NamedTuple

from stallproof.spec.properties import Situation
from stallproof.spec.snapshot import QueueView, Snapshot
from stallproof.spec.triton.behaviour import Behaviour, Patch


class ConsumerState(NamedTuple):
    consumer_count: int
    parked: int  # the other instances are busy
    queued: int = 0
    claimed: bool = False  # the batcher has lowered the count, and not yet pushed
    past_gate: bool = False


@dataclass(frozen=True)
class Consumers:
    name: ClassVar[str] = "consumer"
    reaches: ClassVar[Situation] = Situation.MERGE

    instances: int
    behaviour: Behaviour

    @property
    def about(self) -> str:
        return f"the consumer protocol: {self.instances} instances, unlimited traffic"

    def start(self) -> ConsumerState:
        return ConsumerState(self.instances, self.instances)

    def steps(self, state: ConsumerState) -> Iterator[tuple[str, ConsumerState, Situation | None]]:
        count, parked, queued, claimed, past_gate = state
        credit = Patch.CREDIT_MERGES in self.behaviour.in_force
        if claimed:
            yield "push", state._replace(queued=queued + 1, claimed=False), None
        elif past_gate:
            yield "claim", state._replace(consumer_count=count - 1, claimed=True, past_gate=False), None
            yield "submit nothing", state._replace(past_gate=False), None
        elif count > 0:
            yield "pass the gate", state._replace(past_gate=True), None
        if parked < self.instances:
            yield "park", state._replace(consumer_count=count + 1, parked=parked + 1), None
        for absorbed in range(queued if parked else 0):
            after = ConsumerState(count + credit * absorbed, parked - 1, queued - 1 - absorbed, claimed, past_gate)
            yield (f"take and absorb {absorbed}", after, Situation.MERGE) if absorbed else ("take", after, None)

    def snapshot(self, state: ConsumerState) -> Snapshot:
        claims = state.queued + state.claimed
        return Snapshot(queues=(QueueView("the shared queue", state.consumer_count, state.parked, claims),))
