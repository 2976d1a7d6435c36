"""Hypothesis state machines over sequence models, and over ensembles of all kinds of model."""

from dataclasses import replace
from typing import NamedTuple

from hypothesis import strategies as st
from hypothesis.stateful import rule

from stallproof.checks.engines.sampling.machines import Campaign, SchedulerMachine, picks
from stallproof.checks.harness.stepped import TICK_US, Send, Tick
from stallproof.spec.inputs.scenario import Action
from stallproof.spec.properties import Trait
from stallproof.spec.triton.config import (
    LONGEST_BLOCK_US,
    SHARED_THREADS,
    Batching,
    Direct,
    Ensemble,
    EnsembleStep,
    Instance,
    ModelConfig,
    Oldest,
    QueuePolicy,
    Resource,
    SequenceBatching,
    ServerConfig,
    System,
)

_CHAIN_CAP = 4
_DELAYS_US = st.sampled_from((2_000, 0, TICK_US + 50_000))
_STRATEGIES = st.builds(Direct, st.sampled_from((0, 0.5, 1)), _DELAYS_US) | st.builds(
    Oldest, st.integers(0, 3), st.sampled_from(((), (1,))), _DELAYS_US
)
_SEQUENCES = st.builds(SequenceBatching, _STRATEGIES, st.sampled_from((400_000, 2 * TICK_US, 5 * TICK_US)))
_TIMEOUTS_US = st.sampled_from((0, 0, 1_000, TICK_US + 99_000))


@st.composite
def _sequence_models(draw: st.DrawFn, most_instances: int) -> ModelConfig:
    instance = Instance(draw(st.sampled_from(((), (Resource("R", 1),)))))
    instances = (instance,) * draw(st.integers(1, min(2, most_instances)))
    size = draw(st.sampled_from((1, 2, 3)))
    return ModelConfig(size, instances, variable_shape=draw(st.booleans()), sequences=draw(_SEQUENCES))


@st.composite
def _sequence_systems(draw: st.DrawFn, most_instances: int) -> System:
    """The model `front` passes each request's sequence on in a call."""
    models = {"m": draw(_sequence_models(most_instances)), "front": ModelConfig()}
    return System(models, {"front": ("m",)}, ServerConfig(draw(st.booleans())))


@st.composite
def _ensembles(draw: st.DrawFn, models: tuple[str, ...]) -> ModelConfig:
    names = draw(st.lists(st.sampled_from(models), min_size=2, max_size=4))
    after = [draw(st.sets(st.integers(0, number - 1), max_size=2)) if number else () for number in range(len(names))]
    steps = tuple(EnsembleStep(name, tuple(sorted(earlier))) for name, earlier in zip(names, after, strict=True))
    return ModelConfig(instances=(), ensemble=Ensemble(steps, draw(st.sampled_from((0, 0, 1, 2)))))


@st.composite
def _ensemble_systems(draw: st.DrawFn, most_instances: int) -> System:
    policy = QueuePolicy(draw(st.integers(0, 2)), draw(_TIMEOUTS_US))
    batched = ModelConfig(2, batching=Batching(delay_us=draw(_DELAYS_US), default_policy=policy))
    models = {
        "plain": ModelConfig(instances=(Instance(),) * min(2, most_instances)),
        "batched": replace(batched, preserve_ordering=draw(st.booleans())),
        "stateful": draw(_sequence_models(1)),
    }
    models["inner"] = draw(_ensembles(tuple(models)))
    models["m"] = draw(_ensembles(tuple(models)))
    models["last"] = ModelConfig()
    chain = Ensemble((EnsembleStep("plain"), EnsembleStep("last", after=(0,))), max_inflight=_CHAIN_CAP)
    return System(models | {"chain": ModelConfig(instances=(), ensemble=chain)})


class _ClientTurn(NamedTuple):
    """A client sends one request, and the server then runs for a while."""

    sequence: int
    end: bool
    shape: int
    timeout_us: int
    pause_us: int
    executions_end: bool


_TURNS = st.builds(
    _ClientTurn,
    st.integers(1, 4),
    st.sampled_from((False, False, True)),
    st.sampled_from((0, 0, 1)),
    _TIMEOUTS_US,
    st.sampled_from((0, 0, 2_000, 50_000, 400_000, TICK_US)),
    st.booleans(),
)


class _SequenceTraffic(SchedulerMachine):
    """Every request is to the model `m`, or passes through it."""

    def __init__(self, campaign: Campaign) -> None:
        super().__init__(campaign)
        self.open: set[int] = set()  # as the clients see it: they do not know of the reaper

    @rule(turns=st.lists(_TURNS, min_size=4, max_size=10))
    def clients_take_turns(self, turns: list[_ClientTurn]) -> None:
        for sequence, end, shape, timeout_us, pause_us, executions_end in turns:
            start = sequence not in self.open
            self.open = self.open - {sequence} if end else self.open | {sequence}
            self.move(
                Send("m", priority=shape, timeout_us=timeout_us, shape=shape, sequence=sequence, start=start, end=end)
            )
            self._run(executions_end)
            if pause_us:
                self.move(Tick(pause_us))
                self._run(executions_end)

    @rule(ids=st.lists(st.integers(1, 6), min_size=2, max_size=6), timeout_us=_TIMEOUTS_US)
    def sequences_start_at_once(self, ids: list[int], timeout_us: int) -> None:
        for sequence in ids:
            self.open.add(sequence)
            self.move(Send("m", timeout_us=timeout_us, sequence=sequence, start=True))
        self.traffic_stops()

    def _run(self, executions_end: bool) -> None:
        self.run_threads(lambda name, action: executions_end or action is not Action.FINISH)


class SequenceMachine(_SequenceTraffic):
    systems = staticmethod(_sequence_systems)
    about = "sequence models"
    runs = 50
    traits = SchedulerMachine.traits | Trait.SEQUENCES

    @rule(pick=picks, start=st.booleans(), end=st.booleans())
    def sequence_comes_through_a_call(self, pick: int, start: bool, end: bool) -> None:
        self.move(Send("front", sequence=pick % 4, start=start, end=end))


class EnsembleMachine(_SequenceTraffic):
    systems = staticmethod(_ensemble_systems)
    about = "ensembles"
    runs = 25
    traits = SchedulerMachine.traits | Trait.SEQUENCES | Trait.ENSEMBLES

    @rule()
    def burst_past_the_shared_threads(self) -> None:
        """Enough to fill the last step, to block every shared thread behind it, and to fill those threads' queue."""
        if not self.driver.sent:
            for _ in range(2 * _CHAIN_CAP + SHARED_THREADS):
                self.move(Send("chain"))
                self.run_threads(lambda name, action: name.startswith(("plain/", "chain/")))
            self.run_threads(lambda name, action: True)

    @rule()
    def blocked_threads_give_up(self) -> None:
        self.move(Tick(LONGEST_BLOCK_US))
        self.run_threads(lambda name, action: action is not Action.FINISH)
