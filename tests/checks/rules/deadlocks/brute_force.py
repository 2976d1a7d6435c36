"""A second, much smaller account of calls and the limiter, searched in full. It shares no code with the product."""

import heapq
from collections import deque
from dataclasses import dataclass

from stallproof.spec.triton.config import Instance, ModelConfig, Resource, ResourceLimit, ServerConfig, System


@dataclass
class Ranked:
    rank: int
    index: int

    def __lt__(self, other):
        return self.rank < other.rank


class Server:
    """A job is the index of the instance that waits for it, or -1 for a client's."""

    def __init__(self, system, greedy):
        self.greedy = greedy
        self.names = list(system.models)
        self.calls = [[self.names.index(callee) for callee in system.calls.get(name, ())] for name in self.names]
        placed = [(m, each) for m, name in enumerate(self.names) for each in system.models[name].instances]
        self.model = [m for m, _ in placed]
        self.weight = [max(1, each.priority) for _, each in placed]
        self.needs = [each.needs if system.server.limiter_on else {} for _, each in placed]
        self.totals = system.totals()

    def start(self):
        count = len(self.model)
        return (2,) * count, (None,) * count, (None,) * count, (), ((),) * len(self.names), (False,) * count

    def load(self, state):
        self.runs, self.job, self.progress, self.heap, pending, self.waits = map(list, state)
        self.pending = [list(jobs) for jobs in pending]

    def state(self):
        return (
            *map(tuple, (self.runs, self.job, self.progress, self.heap)),
            tuple(map(tuple, self.pending)),
            tuple(self.waits),
        )

    def ranked(self, index):
        return Ranked(self.runs[index] * self.weight[index], index)

    def fits(self, index):
        return all(
            need
            + sum(needs.get(pool, 0) for needs, at in zip(self.needs, self.progress, strict=True) if at is not None)
            <= self.totals[pool]
            for pool, need in self.needs[index].items()
        )

    def attempt(self):
        heap = [self.ranked(index) for index in self.heap]
        passed = []
        while heap and (self.greedy or self.fits(heap[0].index)):
            index = heapq.heappop(heap).index
            if self.fits(index):
                self.progress[index] = 0
            else:
                passed.append(index)
            if not self.greedy:
                break
        self.heap = passed + [each.index for each in heap]

    def stage(self, index, job):
        self.job[index] = job
        heap = [self.ranked(each) for each in self.heap]
        heapq.heappush(heap, self.ranked(index))
        self.heap = [each.index for each in heap]
        self.attempt()

    def submit(self, model, job):
        free = [index for index, of in enumerate(self.model) if of == model and self.job[index] is None]
        if free:
            self.stage(min(free, key=self.ranked), job)
        else:
            self.pending[model].append(job)

    def advance(self, index):
        """Makes the instance's next call, or ends its execution."""
        model = self.model[index]
        if self.progress[index] < len(self.calls[model]):
            self.progress[index] += 1
            self.waits[index] = True
            self.submit(self.calls[model][self.progress[index] - 1], index)
            return
        if self.job[index] >= 0:
            self.waits[self.job[index]] = False
        self.job[index] = self.progress[index] = None
        self.runs[index] += 1
        if self.pending[model]:
            self.stage(index, self.pending[model].pop(0))
        self.attempt()


def can_hang(system, greedy, requests, most_states):
    """Breadth first, so a search that is cut short has still tried all the shorter runs."""
    server = Server(system, greedy)
    frontier = deque([(server.start(), requests)])
    seen = set(frontier)
    while frontier and len(seen) < most_states:
        state, left = frontier.popleft()
        _, job, progress, _, _, waits = state
        movers = [index for index, done in enumerate(progress) if done is not None and not waits[index]]
        if not movers and any(each is not None for each in job):
            return True
        sends = range(len(server.names)) if left else ()
        for act, which in [*((True, model) for model in sends), *((False, index) for index in movers)]:
            server.load(state)
            if act:
                server.submit(which, -1)
            else:
                server.advance(which)
            if (following := (server.state(), left - act)) not in seen:
                seen.add(following)
                frontier.append(following)
    return False


def random_system(draw):
    names = "abcd"[: draw.randint(2, 4)]

    def instance():
        resources = [Resource(name, draw.choice((1, 1, 2)), name == "G") for name in ("R", "G") if draw.random() < 0.35]
        return Instance(tuple(resources), priority=draw.choice((0, 0, 0, 0, 2, 3)))

    def model():
        instances = (instance(),) * draw.choice((1, 1, 2, 2, 3))
        return ModelConfig(instances=instances + ((instance(),) if draw.random() < 0.12 else ()))

    calls = {
        caller: tuple(callee for callee in names if draw.random() < (0.35 if callee > caller else 0.02))
        for caller in names
    }
    limits = tuple(ResourceLimit(name, draw.randint(2, 4)) for name in "RG") if draw.random() < 0.5 else ()
    return System({name: model() for name in names}, calls, ServerConfig(draw.random() < 0.9, limits))
