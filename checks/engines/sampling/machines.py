"""Hypothesis state machines over the implementation.

Picking one thread step at a time almost never lines up a merge or a full heap. So each rule is a stretch of a real
server's life, such as a burst of requests while the instances are slow to wake, and the properties are judged after
every step within it.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from math import inf
from threading import Event
from typing import Any

from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule

from stallproof.checks.engines.sampling import strategies as drawn
from stallproof.checks.engines.task import VerifyOptions
from stallproof.checks.harness.stepped import Driver, Move, Resize, Send, Setup, Tick
from stallproof.impl.model import LoadedModel
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.scenario import Action
from stallproof.spec.properties import NO_CRASH, Property, Situation, Trait, broken_at_rest, broken_invariants
from stallproof.spec.triton.config import System

SHRINKING_RUNS = 150  # bounded by work, not time, so that a seed repeats exactly
LONGEST_STRETCH = 300  # steps; a sound scheduler comes to rest long before

# An index into a list whose length is known only when the rule runs.
picks = st.integers(0, 11)


class PropertyBroken(Exception):
    def __init__(self, broken: Property, setup: Setup, moves: Sequence[Move]) -> None:
        super().__init__(broken.id)
        self.broken = broken
        self.setup = setup
        self.moves = list(moves)


@dataclass
class Campaign:
    """What the runs of one machine share."""

    options: VerifyOptions
    properties: list[Property]
    most_instances: int
    interrupted: Event
    seen: set[Situation] = field(default_factory=set)
    traffic: list[tuple[Setup, list[Move]]] = field(default_factory=list)  # of each run
    runs: int = 0
    steps: int = 0
    last_run: float = inf
    failure: "PropertyBroken | None" = None  # the one with the fewest moves
    error: Exception | None = None  # that a step raised

    @property
    def over(self) -> bool:
        return bool(self.options.out_of_time or self.interrupted.is_set() or self.runs >= self.last_run or self.error)

    def failed(self, failure: "PropertyBroken") -> None:
        self.last_run = min(self.last_run, self.runs + SHRINKING_RUNS)
        if self.failure is None or len(failure.moves) <= len(self.failure.moves):
            self.failure = failure
        # From here on Hypothesis is shrinking, and must not slip to another property.
        self.properties = [failure.broken]


def broken_now(driver: Driver, properties: Sequence[Property]) -> Property | None:
    snapshot = driver.snapshot()
    for broken, _ in (*driver.take_faults(), *broken_invariants(snapshot, properties)):
        if broken in properties:
            return broken
    return next((broken for broken, _ in broken_at_rest(snapshot, properties) if driver.at_rest), None)


class CampaignOver(KeyboardInterrupt):
    """Ends a campaign. Hypothesis lets only an interrupt through; it would try to shrink anything else."""


class SchedulerMachine(RuleBasedStateMachine):
    systems: Callable[[int], st.SearchStrategy[System]]
    about: str  # what it draws
    runs = 250
    reloads = False  # whether its models may be reloaded, once in a run
    traits = Trait.BATCHER | Trait.TRUE_WAKE_UPS  # it judges every property whose needs these meet

    def __init__(self, campaign: Campaign) -> None:
        super().__init__()
        self.campaign = campaign
        self.moves: list[Move] = []

    @initialize(data=st.data())
    def load(self, data: st.DataObject) -> None:
        if self.campaign.over:
            raise CampaignOver
        self.setup = self.campaign.options.setup(data.draw(self.systems(self.campaign.most_instances)))
        with self.judged():
            self.driver = Driver(self.setup, judged=self.campaign.properties)
        self.driver.history.seen = self.campaign.seen
        self.models = list(self.driver.scheduler.models.values())
        self.campaign.runs += 1
        self.campaign.traffic.append((self.setup, self.moves))

    @rule(pick=picks, steps=st.integers(1, 3))
    def one_thread_gets_ahead(self, pick: int, steps: int) -> None:
        if threads := self.driver.useful_threads():
            for _ in range(steps):
                self.move(threads[pick % len(threads)])

    @rule(held_back=st.sampled_from((Action.PARK, Action.TAKE, Action.FINISH, Action.SLEEP, Action.ALLOCATE)))
    def all_run_but_one_step_is_slow(self, held_back: Action) -> None:
        self.run_threads(lambda name, action: action is not held_back)

    @rule(pick=picks, change=st.sampled_from((-1, 1, -2)))
    def model_is_reloaded(self, pick: int, change: int) -> None:
        model = self.models[pick % len(self.models)]
        if self.reloads and not self.driver.history.reloads:
            instances = model.config.instances
            self.move(Resize(model.name, (instances * 2)[: max(1, len(instances) + change)]))

    @rule()
    def traffic_stops(self) -> None:
        for _ in range(4):
            self.run_threads(lambda name, action: True)
            if self.driver.context.unanswered:
                self.move(Tick())

    def move(self, move: Move) -> None:
        if self.driver.can(move) and not self.driver.context.crashed:
            self.moves.append(move)
            self.campaign.steps += 1
            with self.judged():
                self.driver.apply(move)

    @contextmanager
    def judged(self) -> Iterator[None]:
        """Judges what the block does. After an exception nothing else can be judged, so that ends the campaign."""
        campaign = self.campaign
        try:
            yield
            broken = broken_now(self.driver, campaign.properties)
        except Exception as error:
            campaign.error = error
            if not (campaign.options.allocator and isinstance(error, InputError)):
                campaign.failure = PropertyBroken(NO_CRASH, self.setup, self.moves)
            raise CampaignOver from None
        if broken:
            campaign.failed(failure := PropertyBroken(broken, self.setup, self.moves))
            raise failure

    def run_threads(self, allowed: Callable[[str, Action | None], bool]) -> None:
        for _ in range(LONGEST_STRETCH):
            threads = (
                name for name in self.driver.useful_threads() if allowed(name, self.driver.threads[name].offer())
            )
            if (name := next(threads, None)) is None:
                return
            self.move(name)

    def run_batcher(self, model: LoadedModel, until: Action | None = None) -> None:
        batchers = [thread.name for thread in model.scheduler.threads]
        self.run_threads(lambda name, action: name in batchers and action is not until)


class BatcherMachine(SchedulerMachine):
    systems = staticmethod(drawn.batched_models)
    about = "drawn batchers"
    reloads = True

    @rule(
        sizes=st.lists(st.sampled_from((1, 1, 1, 2, 8)), min_size=2, max_size=5),
        pause=st.sampled_from((1, 1, 0, 2)),
        batcher_late=st.booleans(),
        odd_one=st.sampled_from(({}, {}, {"priority": 1}, {"shape": 1}, {"timeout_us": 1_000})),
    )
    def burst_while_instances_are_slow(
        self, sizes: list[int], pause: int, batcher_late: bool, odd_one: dict[str, Any]
    ) -> None:
        (model,) = self.models
        self.run_threads(lambda name, action: True)
        for index, size in enumerate(sizes):
            self.move(Send(model.name, min(size, model.config.max_batch_size), **(odd_one if index % 2 else {})))
            for _ in range(pause):
                if not batcher_late:
                    self.run_batcher(model)
                self.move(Tick())
            self.run_batcher(model)
        self.run_threads(lambda name, action: action is not Action.FINISH)

    @rule(count=st.integers(1, 5), ticks=st.sampled_from((2, 2, 1, 0)))
    def burst_while_the_batcher_is_slow(self, count: int, ticks: int) -> None:
        for _ in range(count):
            self.move(Send(self.models[0].name))
        for _ in range(ticks):
            self.move(Tick())
        self.run_batcher(self.models[0])

    @rule(pick=picks, batcher_too=st.booleans())
    def instance_is_preempted_before_it_parks(self, pick: int, batcher_too: bool) -> None:
        """Every instance is busy first, and one more request waits."""
        (model,) = self.models
        for _ in range(len(model.workers) + 1):
            self.move(Send(model.name, model.config.max_batch_size))
            self.run_threads(lambda name, action: action is not Action.FINISH)
        if running := [worker for worker in model.workers if worker.executing]:
            worker = running[pick % len(running)]
            self.run_threads(lambda name, action: name == worker.name and action is not Action.PARK)
            self.run_batcher(model, until=Action.SLEEP if batcher_too else None)
            self.move(worker.name)
            self.run_batcher(model)


class BoundPayloadMachine(SchedulerMachine):
    systems = staticmethod(drawn.device_blocking_models)
    about = "drawn device-blocking models"
    runs = 60

    @rule(chosen=st.lists(st.none() | picks, min_size=1, max_size=3), size=st.sampled_from((1, 2, 3)))
    def burst_to_chosen_instances(self, chosen: list[int | None], size: int) -> None:
        (model,) = self.models
        for target in chosen:
            for _ in range(2):
                self.move(Send(model.name, size, instance=target and target % len(model.queues.instances)))
        self.move(Tick())
        self.run_threads(lambda name, action: action is not Action.FINISH)


class LimiterMachine(SchedulerMachine):
    systems = staticmethod(drawn.limited_systems)
    about = "drawn limiters with calls"
    reloads = True
    traits = SchedulerMachine.traits | Trait.LIMITER

    @rule(order=st.lists(picks, min_size=1, max_size=6))
    def burst_while_executions_last(self, order: list[int]) -> None:
        self.send_all(order)

    @rule(first=st.sampled_from((0, 0, 0, 1, 2, 3)))
    def every_instance_gets_a_request(self, first: int) -> None:
        """The oldest execution then ends, with the heap as full as it gets."""
        order = [(first + offset) % len(self.models) for offset in range(len(self.models))]
        self.send_all([index for index in order for _ in self.models[index].workers])
        self.end(self.models[order[0]].workers[0].name)

    @rule(pick=picks)
    def execution_ends(self, pick: int) -> None:
        ending = [
            name for name, thread in self.driver.threads.items() if thread.offer() in (Action.CALL, Action.FINISH)
        ]
        if ending:
            self.end(ending[pick % len(ending)])

    def send_all(self, order: list[int]) -> None:
        for pick in order:
            model = self.models[pick % len(self.models)]
            self.move(Send(model.name, max(1, model.config.max_batch_size)))
            self.run_threads(lambda name, action: action not in (Action.CALL, Action.FINISH))

    def end(self, thread: str) -> None:
        self.move(thread)
        self.run_threads(lambda name, action: action not in (Action.CALL, Action.FINISH))
