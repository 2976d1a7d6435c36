"""The batcher's queue of requests: priority levels, size limits and timeouts."""

from collections import deque
from collections.abc import Iterator
from math import inf
from typing import Annotated

from stallproof.impl.context import US, Context, Inference
from stallproof.spec.properties import Situation
from stallproof.spec.state_marks import Deadline
from stallproof.spec.triton.config import Batching, QueuePolicy

# A request, and the time after which it has expired.
Queued = tuple[Inference, float]


class PriorityLevel:
    fresh: Annotated[deque[Queued], Deadline("a request has expired, or it has not")]

    def __init__(self, policy: QueuePolicy) -> None:
        self.policy = policy
        self.fresh = deque()
        self.delayed: deque[Queued] = deque()  # expired under DELAY: behind the others, and safe from now on

    def __len__(self) -> int:
        return len(self.fresh) + len(self.delayed)

    @property
    def rejects(self) -> bool:
        return bool(self.policy.timeout_us) and not self.policy.delay_on_timeout

    def deadline(self, request: Inference) -> float:
        timeout_us = self.policy.timeout_us
        if self.policy.allow_override and request.timeout_us:
            timeout_us = min(timeout_us, request.timeout_us)
        return request.arrived + timeout_us * US if timeout_us else inf


class RequestQueue:
    """Nothing times a request. It is found to have expired only by a scan or a sweep."""

    def __init__(self, context: Context, batching: Batching) -> None:
        self.context = context
        self.batching = batching
        self.levels: dict[int, PriorityLevel] = {}  # in order, and made on first use
        self.rejected: list[Inference] = []  # expired, and not answered yet

    def __bool__(self) -> bool:
        return self._first_in_use() is not None

    def __iter__(self) -> Iterator[Queued]:
        for level in self.levels.values():
            yield from level.fresh
            yield from level.delayed

    @property
    def may_reject(self) -> bool:
        return any(level.fresh and level.rejects for level in self.levels.values())

    @property
    def next_rejection(self) -> float:
        return min(deadline for level in self.levels.values() if level.rejects for _, deadline in level.fresh)

    def add(self, request: Inference) -> bool:
        """False if the request's level is full."""
        number = self.batching.level_of(request.priority)
        if number not in self.levels:
            self.levels[number] = PriorityLevel(self.batching.policy_of(number))
            self.levels = dict(sorted(self.levels.items()))
        level = self.levels[number]
        if 0 < level.policy.max_size <= len(level):
            return False
        level.fresh.append((request, level.deadline(request)))
        return True

    def scan(self) -> Iterator[Queued]:
        """The requests in order. Each one's policy is applied as the scan reaches it, and no sooner."""
        for level in self.levels.values():
            position = 0
            while position < len(level.fresh):
                request, deadline = level.fresh[position]
                if self.context.now > deadline:
                    del level.fresh[position]
                    self._expire(level, request)
                else:
                    position += 1
                    yield request, deadline
            yield from level.delayed

    def sweep(self) -> None:
        """Rejects all that have expired. It leaves the levels that delay alone."""
        for level in self.levels.values():
            if level.rejects:
                queued, level.fresh = level.fresh, deque()
                for request, deadline in queued:
                    if self.context.now > deadline:
                        self._expire(level, request)
                    else:
                        level.fresh.append((request, deadline))

    def pop(self) -> Inference:
        level = self._first_in_use()
        assert level is not None
        return (level.fresh or level.delayed).popleft()[0]

    def _first_in_use(self) -> PriorityLevel | None:
        for level in self.levels.values():
            if level.fresh or level.delayed:
                return level
        return None

    def _expire(self, level: PriorityLevel, request: Inference) -> None:
        self.context.observer.met(Situation.TIMEOUT)
        if level.policy.delay_on_timeout:
            level.delayed.append((request, inf))
        else:
            self.rejected.append(request)
