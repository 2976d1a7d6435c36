"""A batcher that waits at its gate with work that is due, and the instances that should wake it."""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum, auto
from typing import ClassVar, NamedTuple

from stallproof.spec.properties import Situation
from stallproof.spec.snapshot import BatcherView, Snapshot
from stallproof.spec.triton.behaviour import Behaviour, Patch


class BatcherPhase(Enum):
    AWAKE = auto()
    SAW_CLOSED_GATE = auto()
    ASLEEP = auto()


class WakeState(NamedTuple):
    idle: int
    unparked: int = 0  # finished, and about to park; the other instances are busy
    batcher: BatcherPhase = BatcherPhase.AWAKE
    wake_kept: bool = False


@dataclass(frozen=True)
class Wakeups:
    name: ClassVar[str] = "wake-up"
    reaches: ClassVar[Situation] = Situation.CLOSED_GATE

    instances: int
    behaviour: Behaviour

    @property
    def about(self) -> str:
        return f"the wake-up protocol: {self.instances} instances, unlimited traffic"

    def start(self) -> WakeState:
        return WakeState(self.instances)

    def steps(self, state: WakeState) -> Iterator[tuple[str, WakeState, Situation | None]]:
        idle, unparked, batcher, wake_kept = state
        if batcher is BatcherPhase.SAW_CLOSED_GATE:
            after = state._replace(batcher=BatcherPhase.AWAKE if wake_kept else BatcherPhase.ASLEEP, wake_kept=False)
            yield "sleep", after, Situation.CLOSED_GATE
        elif batcher is BatcherPhase.AWAKE and idle:
            yield "dispatch", state._replace(idle=idle - 1), None
        elif batcher is BatcherPhase.AWAKE:
            yield "find the gate closed", state._replace(batcher=BatcherPhase.SAW_CLOSED_GATE), None
        yield "wake for another reason", self._woken(state), None
        if idle + unparked < self.instances:
            yield "finish", self._woken(state._replace(unparked=unparked + 1)), None
        if unparked:
            parked = state._replace(idle=idle + 1, unparked=unparked - 1)
            yield "park", self._woken(parked) if self._patched else parked, None

    def snapshot(self, state: WakeState) -> Snapshot:
        view = BatcherView("the batcher", state.batcher is BatcherPhase.ASLEEP, True, state.idle > 0, False, False)
        return Snapshot(batchers=(view,))

    @property
    def _patched(self) -> bool:
        return Patch.WAKE_AFTER_IDLE in self.behaviour.patches

    def _woken(self, state: WakeState) -> WakeState:
        if state.batcher is BatcherPhase.SAW_CLOSED_GATE:
            return state._replace(wake_kept=self._patched)
        return state._replace(batcher=BatcherPhase.AWAKE)
