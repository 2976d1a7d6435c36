"""The threads that do an ensemble's work for it.

A *chore* is one piece of that work: to hear a step's answer, or to offer a step. A *carrier* is a thread with its list
of chores. It does them all within the step that brought them, newest first, as nested calls would. Only
`max_inflight_requests` can *block* it midway.

The carrier of an answer is the thread that sent it, if that model's answers must stay in order. Otherwise it is one of
a *pool* of 8 that all ensembles share. Once all 8 are blocked, up to 8 tasks queue for them, and past that the sender
does the work after all.
"""

from collections import deque
from collections.abc import Callable, Sequence

from stallproof.impl.context import Context, Thread
from stallproof.spec.events import Effect, PoolBlocked, together
from stallproof.spec.state_marks import Movable
from stallproof.spec.triton.config import SHARED_THREADS

Chore = Callable[[], Effect | None]


class Carrier(Movable):
    def __init__(self, chore: Chore, thread: Thread | None = None, pooled: bool = False) -> None:
        self.chores = deque([chore])
        self.thread = thread  # None for a pooled one, and for a sender whose blocking holds nothing else up
        self.pooled = pooled


class Carriers:
    """One for the whole server."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.working: Carrier | None = None  # only within a step
        self.blocked_in_pool = 0
        self.pool_queue: deque[Chore | None] = deque()  # None is a task that only frees a step's request

    def do(self, chore: Chore) -> Effect | None:
        """On the thread that is running."""
        if self.working:
            self.do_next([chore])
            return None
        return self._work(Carrier(chore))

    def do_next(self, chores: Sequence[Chore]) -> None:
        assert self.working
        self.working.chores.extendleft(reversed(chores))

    def carry_answer(self, hear: Chore, sender: Thread | None, in_order: bool) -> Effect | None:
        if self.working:
            return self.do(hear)
        if self.blocked_in_pool < SHARED_THREADS:
            return self._work(Carrier(hear, sender) if in_order else Carrier(hear, pooled=True))
        queues = not in_order and len(self.pool_queue) < SHARED_THREADS
        if queues:
            self.pool_queue.append(hear)
        if len(self.pool_queue) < SHARED_THREADS:
            self.pool_queue.append(None)
        return PoolBlocked() if queues else self._work(Carrier(hear, sender))

    def block(self, then: Chore) -> Carrier:
        self.do_next([then])
        carrier, self.working = self.working, None
        assert carrier
        self._hold(carrier, True)
        return carrier

    def resume(self, carrier: Carrier) -> Effect | None:
        self._hold(carrier, False)
        effects = [self._work(carrier)]
        while self.pool_queue and self.blocked_in_pool < SHARED_THREADS:
            if chore := self.pool_queue.popleft():
                effects.append(self._work(Carrier(chore, pooled=True)))
        if carrier.thread:
            self.context.observer.signalled(carrier.thread)
        return together(effects)

    def _hold(self, carrier: Carrier, held: bool) -> None:
        if carrier.pooled:
            self.blocked_in_pool += 1 if held else -1
        elif carrier.thread:
            carrier.thread.held_up = held

    def _work(self, carrier: Carrier) -> Effect | None:
        self.working, effects = carrier, []
        while self.working and carrier.chores:
            effects.append(carrier.chores.popleft()())
        self.working = None
        return together(effects)
