"""Finds traffic that takes the reference scheduler into a stuck state. Only what ran is reported.

Traffic is a list of *beats*: a request arrives, or an execution stops computing and makes its calls. Beats lie far
enough apart for a real server to keep their order. The direct way to a state sends requests until its holders run, then
until the top of the heap is staged, then the rest, and lets every execution go on. That can fail, since the heap's
order depends on how often each instance has run. So later tries first play a random *history*, earlier traffic that
changes those ranks, and shuffle the order. Traffic that hangs is *confirmed* by shortening it and playing it afresh
as a timed scenario, as `simulate` would.
"""

import random
from collections import Counter
from collections.abc import Sequence

from stallproof.checks.harness.shrink import prune
from stallproof.checks.harness.simulator import simulate
from stallproof.checks.harness.spaced import Arrive, Beat, Director, End
from stallproof.checks.rules.deadlocks.stuck import INCURABLE, Blockage, Group, StuckState
from stallproof.checks.rules.subsystems import on_cpu, slice_of
from stallproof.spec.properties import DEADLOCK_FREEDOM
from stallproof.spec.results.run import Run
from stallproof.spec.triton.behaviour import Behaviour, Patch
from stallproof.spec.triton.config import System

# The search is bounded by work, not time, so that every machine gives the same answer. Each beat is one unit of work,
# and so is each instance that a try must start.
WORK_PER_STATE = 5_000
LONGEST_PRUNED = 80


def hang_towards(system: System, behaviour: Behaviour, state: StuckState, work: int) -> list[Beat] | None:
    """Tries the direct way to the state, then that way with the heap put in order, then random histories and orders."""
    draw = random.Random(0)
    spent = tries = 0
    while spent < work or tries < 4:
        director = Director(system, behaviour)
        _Steering(director, draw if tries > 1 else None).head_for(state, in_order=tries == 1)
        if director.hangs() and (state.blockage not in INCURABLE or _hangs(system, _greedy(behaviour), director.beats)):
            return director.beats
        spent, tries = spent + _work(director), tries + 1
    return None


def hang_at_random(system: System, behaviour: Behaviour) -> list[Beat] | None:
    draw = random.Random(0)
    spent = 0
    while spent < 4 * WORK_PER_STATE:
        director = Director(system, behaviour)
        _Steering(director, draw).wander(draw.randint(4, 30))
        if director.hangs():
            return director.beats
        spent += _work(director)
    return None


def _work(director: Director) -> int:
    return len(director.beats) + sum(len(config.instances) for config in director.system.models.values())


def confirmed(system: System, behaviour: Behaviour, beats: Sequence[Beat], shorten: bool = True) -> Run | None:
    """Shortens the traffic, keeps only the models that it reaches, and plays it as a plain timed scenario."""
    totals = system.totals()

    def reached(played: Sequence[Beat]) -> System:
        return slice_of(system, (beat.model for beat in played if isinstance(beat, Arrive)), totals)

    if shorten and len(beats) <= LONGEST_PRUNED:
        # A hang that no allocator cures must not shrink into one that greedy allocation does.
        under = [each for each in dict.fromkeys((_greedy(behaviour), behaviour)) if _hangs(system, each, beats)]
        beats = prune(
            beats, lambda shorter: bool(under) and all(_hangs(reached(shorter), each, shorter) for each in under)
        )
    for candidate in (on_cpu(reached(beats)), reached(beats), system):
        director = Director(candidate, behaviour)
        director.play(beats)
        if director.hangs() and (run := simulate(director.scenario(""))).violation(DEADLOCK_FREEDOM.id):
            return run
    return None


def _greedy(behaviour: Behaviour) -> Behaviour:
    return behaviour.plus(Patch.GREEDY_ALLOCATION)


def _hangs(system: System, behaviour: Behaviour, beats: Sequence[Beat]) -> bool:
    director = Director(system, behaviour)
    director.play(beats)
    return director.hangs()


class _Steering:
    """Plays beats that lead towards a state. With no `draw` it takes the direct way."""

    def __init__(self, director: Director, draw: random.Random | None) -> None:
        self.director = director
        self.draw = draw
        self.names = [name for name, config in director.system.models.items() if not config.ensemble]

    def head_for(self, state: StuckState, in_order: bool) -> None:
        if in_order:
            self._put_in_order(state)
        if self.draw:
            if self._sometimes():
                self._make_history(self.draw)
            if self.draw.random() < 0.7:
                self._put_in_order(state)
        first = state.blocked if state.blockage in INCURABLE else state.holders
        if state.blockage is Blockage.RING and self.draw and self._sometimes():
            first = Counter(dict([self.draw.choice(list(first.items()))]))  # the calls occupy the rest
        self._occupy(first)
        if in_order or self._sometimes():
            self._end_all_but(first)
        self._occupy(first + state.top)
        if in_order:
            self._end_all_but(first)
        if state.blockage is Blockage.LOST_GRANT or (self._sometimes() and state.blockage is not Blockage.RING):
            self._occupy((first + state.top) | state.blocked)
            self._occupy((first + state.top) | (state.blocked + state.staged))
        if self.draw and self._sometimes():
            self.wander(self.draw.randint(1, 8))
        if state.blockage is Blockage.RING and self._sometimes():
            self.director.play([End(label, with_next=True) for label in self.director.held])
        while self.draw and self.director.held and self.draw.random() < 0.9:
            self.director.play([End(self.draw.choice(list(self.director.held)))])

    def wander(self, beats: int) -> None:
        assert self.draw
        ending = self.draw.choice((0.15, 0.3, 0.5))
        for _ in range(beats):
            if self.director.held and self.draw.random() < ending:
                self.director.play([End(self.draw.choice(list(self.director.held)))])
            else:
                self.director.arrive(self.draw.choice(self.names), self.draw.choice((None, None, 1)))

    def _make_history(self, draw: random.Random) -> None:
        """The order of the heap depends on past executions, so earlier traffic can move a model down it."""
        configs = self.director.system.models
        worst = max(max(1, each.priority) for config in configs.values() for each in config.instances)
        for name in self.names:
            rounds = draw.choice((0, 0, 0, 1, 2, min(2 * worst, 50), min(4 * worst, 200)))
            for _ in range(draw.choice((rounds, rounds * len(configs[name].instances)))):
                self._one_execution(name)
        if self._sometimes():
            self.wander(draw.randint(2, 10))
            self.director.hangs()

    def _put_in_order(self, state: StuckState) -> None:
        """Moves the callers behind the top of the heap, and then what they will wait for behind them."""
        layers = (
            (state.top, state.blocked, state.staged)
            if state.blockage is Blockage.LOST_GRANT
            else (state.top, state.staged)
        )
        ahead: list[str] = []
        for layer in layers:
            names = [name for name in dict.fromkeys(name for name, _ in layer) if name not in ahead]
            margin = self.draw is None or self._sometimes()
            for name in names if ahead else ():
                while (behind := self._ranks(ahead)[-1] + margin - self._ranks([name])[0]) > 0:
                    size = len(self.director.system.models[name].instances)
                    for _ in range(size):
                        self._one_execution(name)
                    # Its calls move its callees down too, so it may never catch up.
                    gained = self._ranks(ahead)[-1] + margin - self._ranks([name])[0] < behind
                    if not gained or len(self.director.beats) > WORK_PER_STATE:
                        break
            ahead += names

    def _ranks(self, names: list[str]) -> list[int]:
        return sorted(each.rank for name in names for each in self.director.scheduler.models[name].queues.instances)

    def _one_execution(self, name: str) -> None:
        self.director.arrive(name)
        self.director.hangs()

    def _sometimes(self) -> bool:
        return self.draw is not None and self.draw.random() < 0.5

    def _busy(self, group: Group) -> int:
        model = self.director.scheduler.models[group[0]]
        return Counter(model.config.instances)[group[1]] - sum(
            each.config == group[1] for each in model.limited.available
        )

    def _occupy(self, wanted: Counter[Group]) -> None:
        """Sends requests until that many instances of each group are staged or running."""
        groups = list(wanted)
        if self.draw:
            self.draw.shuffle(groups)
        for group in groups:
            requests_left = 2 * len(self.director.system.models[group[0]].instances)
            while (missing := min(wanted[group] - self._busy(group), requests_left)) > 0:
                for _ in range(missing):
                    self.director.arrive(group[0])
                requests_left -= missing

    def _end_all_but(self, wanted: Counter[Group]) -> None:
        """Reaching one kind of instance may have started others of its model, which can be in the way."""
        for label, (thread, _) in list(self.director.held.items()):
            instances = self.director.scheduler.models[thread.model_name].queues.instances
            if not any((thread.model_name, each.config) in wanted for each in instances if each.thread is thread):
                self.director.play([End(label)])
