"""The other orders in which a kernel may run threads that wake at the same moment."""

import random
from collections.abc import Mapping

from stallproof.checks.harness.simulator import Simulator
from stallproof.checks.replay.comparison import differing
from stallproof.impl.context import US, Thread
from stallproof.spec.events import Event
from stallproof.spec.inputs.scenario import Action, Observation, Scenario
from stallproof.spec.results.run import Run

ORDERS_TRIED = 128


class ShuffledSimulator(Simulator):
    """A woken batcher goes before the woken instances, after them, or even after a call that takes no time.

    Of several woken batchers, the last may go first.
    """

    def __init__(self, scenario: Scenario, seed: int) -> None:
        super().__init__(scenario)
        self.draws = random.Random(seed)
        self.on_the_core: Thread | None = None

    def step(self, thread: Thread, action: Action) -> Event:
        self.on_the_core = thread
        return super().step(thread, action)

    def next_in_line(self) -> dict[Thread, None]:
        if self.on_the_core in self.woken_instances:  # it still runs until it blocks
            return self.woken_instances
        if len(self.woken_batchers) > 1 and self.draws.random() < 1 / 4:
            self.woken_batchers = dict.fromkeys(reversed(self.woken_batchers))
        if self.woken_batchers and self.draws.random() < 1 / 3:
            return self.woken_batchers
        soon = (thread for thread, time in self.alarm_of.items() if time < self.context.now + US)
        if any(thread in self.computed_at for thread in soon) and self.draws.random() < 1 / 2:
            return self.woken_instances
        return super().next_in_line()


def thread_order_explains(run: Run, observed: Mapping[str, Observation], tolerance_ms: float) -> bool:
    others = (ShuffledSimulator(run.scenario, seed).play() for seed in range(ORDERS_TRIED))
    return any(not differing(other, observed, tolerance_ms) for other in others)
