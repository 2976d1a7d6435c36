"""Writes down a run as it happens, and judges it by the properties.

The first steps make the *trace*, and a witness judges each of those, and the state after it. Past the trace only the
executions and the states in which the scheduler comes to rest are judged, which keeps a long run quick.

A step is *routine* if a short trace can leave it out.
"""

from collections.abc import Callable
from functools import partial
from math import floor

from stallproof.checks.harness.clocked import VirtualTime
from stallproof.checks.harness.snapshots import LiveSnapshot, idle_threads
from stallproof.checks.harness.suspect_rests import SuspectRests
from stallproof.checks.harness.witness import Witness, starting
from stallproof.impl.allocators import allocator_for
from stallproof.impl.context import US, Inference, Observer, Thread
from stallproof.impl.model import LoadedModel
from stallproof.impl.scheduler import Scheduler
from stallproof.impl.worker import Worker
from stallproof.spec import events
from stallproof.spec.events import Event, Found
from stallproof.spec.happenings import Starting
from stallproof.spec.inputs.scenario import Action, Observation, Outcome, Scenario, StepObservation
from stallproof.spec.properties import PROPERTIES, REQUEST_CONSERVATION, Property, Situation, broken_invariants
from stallproof.spec.results.run import Execution, Loss, RequestLog, Run, TraceStep, Violation, Wait
from stallproof.spec.triton.allocator import traits_of

LONGEST_TRACE = 2_000
SHORTEST_TRACE = 100
TRACE_WORK = 200_000  # a traced step costs a look at every instance

_LOSSES = (Outcome.REFUSED, Outcome.FAILED)


def in_ms(time: int) -> float:
    """To the microsecond."""
    return (time + US // 2) // US / 1000


class _Both(Observer):
    def __init__(self, first: Observer, second: Observer) -> None:
        for name in vars(Observer):
            if not name.startswith("_"):
                setattr(self, name, partial(self._tell, getattr(first, name), getattr(second, name)))

    @staticmethod
    def _tell(first: Callable[..., None], second: Callable[..., None], *what: object) -> None:
        first(*what)
        second(*what)


class Recorder(VirtualTime):
    def __init__(self, scenario: Scenario) -> None:
        super().__init__(Scheduler(scenario.system, scenario.behaviour))
        self.scenario = scenario
        self.watch_ends = floor(round(scenario.until_ms * 1000, 3)) * US + US // 2 - 1  # the last that rounds to it
        self.steps = 0
        instances = sum(len(config.instances) for config in scenario.system.models.values())
        affordable = min(LONGEST_TRACE, TRACE_WORK // max(1, instances))
        self.traced_steps = max(SHORTEST_TRACE, affordable, len(scenario.schedule))
        self.trace: list[TraceStep] = []
        self.violations: dict[str, Violation] = {}
        # An allocator's trade-off is no fault of a plain scenario. A schedule may be there to show it.
        by_design = () if scenario.schedule else traits_of(allocator_for(scenario.behaviour)).trade_offs
        self.unbroken = [each for each in PROPERTIES.values() if each.broken and each.id not in by_design]
        self.suspects = SuspectRests(self.scheduler, scenario)
        self.batches_judged: set[tuple[str, int, int]] = set()  # by model, size and number of shapes
        self.notable = False
        self.arrivals: dict[Inference, tuple[str, float]] = {}  # the model, and the time
        self.steps_of: dict[Inference, dict[int, Inference]] = {}
        self.crashed_at: int | None = None  # the step after which nothing counts
        self.unanswered_outcome = Outcome.PENDING
        self.first_loss: Loss | None = None
        self.answers: dict[Inference, tuple[Outcome, float]] = {}
        self.executions: list[Execution] = []
        self.execution_of: dict[Inference, int] = {}
        self.running: dict[Thread, int] = {}
        own_allocator = any(step.grants is not None for step in scenario.schedule)
        self.witness: Witness | None = Witness(self.scheduler, scenario.behaviour, PROPERTIES.values(), own_allocator)
        self.context.observer = _Both(self, self.witness)
        self._judge(self.unbroken)

    @property
    def watching(self) -> bool:
        return not self.context.crashed and self.context.now <= self.watch_ends

    def met(self, situation: Situation) -> None:
        if self.witness:
            self.notable |= situation in (Situation.TIMEOUT, Situation.CLOSED_GATE)
        elif situation is Situation.MERGE:
            self.suspects.merged()

    def granted(self, instance: str) -> None:
        self.notable = True

    def arrived(self, model: str, request: Inference) -> None:
        super().arrived(model, request)
        if self.watching:
            self.arrivals[request] = model, in_ms(self.context.now)
            if request.step_of:
                self.steps_of.setdefault(request.step_of.request, {})[request.step_of.step] = request

    def started(self, thread: Thread, requests: list[Inference]) -> None:
        super().started(thread, requests)
        if not self.watching:
            return
        size = thread.payload.null_requests if isinstance(thread, Worker) and thread.payload else 0
        names, shapes = [], set()
        self.running[thread] = index = len(self.executions)
        for request in requests:
            size += request.batch
            names.append(request.id)
            shapes.add(request.shape)
            self.execution_of[request] = index
        self.executions.append(
            Execution(thread.name, thread.model_name, tuple(names), size, in_ms(self.context.now), None)
        )
        if self.witness is None and (kind := (thread.model_name, size, len(shapes))) not in self.batches_judged:
            self.batches_judged.add(kind)
            for each in PROPERTIES.values():
                judge = None if each.id in self.violations else each.on.get(Starting)
                if judge and (message := judge(starting(thread, requests))):
                    self.violate(each, message)

    def finished(self, thread: Thread) -> None:
        if (index := self.running.pop(thread, None)) is not None and self.watching:
            self.executions[index].end_ms = in_ms(self.context.now)

    def answered(self, request: Inference, outcome: Outcome) -> None:
        self.notable = True
        if self.watching:
            self.answers[request] = outcome, in_ms(self.context.now)
            if outcome in _LOSSES and request.from_client and not self.first_loss:
                self.first_loss = Loss(request.id, outcome, self.steps)

    def step(self, thread: Thread, action: Action) -> Event:
        model = self.scheduler.models[thread.model_name]
        self.touched[model] = None
        try:
            event = self.witness.step(thread, action) if self.witness else thread.step()
        except Exception:
            self.write_failed_step(thread.name, action, model)
            raise
        self.write_step(thread.name, action, model, event)
        return event

    def write_failed_step(self, thread: str, action: Action, model: LoadedModel) -> None:
        self.steps += 1
        if self.steps == len(self.trace) + 1:
            at_ms, count = in_ms(self.context.now), model.queues.shared.consumer_count
            self.trace.append(TraceStep(at_ms, thread, action, model.name, events.Raised(), count, count, (), False))

    def write_step(self, thread: str, action: Action, model: LoadedModel, event: Event) -> None:
        if self.crashed_at is not None:
            return
        self.steps += 1
        in_time = self.context.now <= self.watch_ends
        if self.context.crashed:
            self.crashed_at = self.steps
            self.unanswered_outcome = Outcome.CRASHED if in_time else Outcome.PENDING
            if self.steps > self.traced_steps or not in_time:
                self._judge(self.unbroken)
        if self.steps <= self.traced_steps and in_time:
            limiter = self.scheduler.limiter
            staged = tuple(each.name for each in limiter.best_first()) if limiter else ()
            idle, count = idle_threads(model), model.queues.shared.consumer_count
            routine = not self._judge(self.unbroken) and self._routine(event, model)
            batchers = model.scheduler.threads
            batcher = batchers[0].name if len(batchers) == 1 else None
            at_ms = in_ms(self.context.now)
            self.trace.append(
                TraceStep(at_ms, thread, action, model.name, event, idle, count, staged, routine, batcher)
            )
        elif self.witness:
            self.witness, self.context.observer = None, self
        self.notable = False

    def rest(self) -> None:
        if self.witness is None:
            if self.suspects.all_are_due():
                self.judge_every_model()
            elif self.suspects.is_suspect(self.touched) and self.watching:
                self._judge(self._unbroken_at_rests())
        super().rest()

    def judge_every_model(self) -> None:
        """Past the trace, for the faults that last."""
        if self.witness is None and self.watching:
            for each, message in broken_invariants(LiveSnapshot(self.scheduler), self._unbroken_at_rests()):
                self.violate(each, message)

    def _unbroken_at_rests(self) -> list[Property]:
        # A lost request stays lost, so that costly search waits for the end.
        return [each for each in self.unbroken if each is not REQUEST_CONSERVATION]

    def _judge(self, properties: list[Property]) -> bool:
        """Whether a property is broken for the first time."""
        known = len(self.violations)
        faults = self.witness.take_faults() if self.witness else ()
        snapshot = LiveSnapshot(self.scheduler, self.touched, self.witness)
        for each, message in (*broken_invariants(snapshot, properties), *faults):
            if each.id not in self.violations:
                self.violate(each, message)
        return len(self.violations) > known

    def violate(self, broken: Property, message: str) -> None:
        self.unbroken = [each for each in self.unbroken if each is not broken]
        self.violations[broken.id] = Violation(broken.id, message, in_ms(self.context.now), self.steps - 1)

    def run(self, waits: tuple[Wait, ...]) -> Run:
        log = []
        unanswered = self.unanswered_outcome, None
        observed = dict.fromkeys([request.id for request in self.scenario.requests], Observation(unanswered[0]))
        for request, (model, arrived) in self.arrivals.items():
            outcome, answered = self.answers.get(request, unanswered)
            index = self.execution_of.get(request)
            execution = None if index is None else self.executions[index]
            has_steps = request in self.steps_of
            start = arrived if has_steps else execution.start_ms if execution else None  # an ensemble has no queue
            whole = request.step_of.request.id if request.step_of else None
            log.append(
                RequestLog(request.id, model, request.batch, arrived, outcome, start, answered, request.sequence, whole)
            )
            if not request.from_client:
                continue
            if has_steps and outcome in (Outcome.OK, Outcome.FAILED):
                steps = self._steps_observed(request) if outcome is Outcome.OK else ()
                observed[request.id] = Observation(outcome, end_ms=answered, steps=steps)
            elif execution and outcome is Outcome.OK:
                observed[request.id] = Observation(outcome, start, answered, execution.batch_size)
            else:
                observed[request.id] = Observation(outcome)
        violated, trace, executions = tuple(self.violations.values()), tuple(self.trace), tuple(self.executions)
        return Run(
            self.scenario,
            observed,
            violated,
            trace,
            self.steps,
            executions,
            tuple(log),
            waits,
            first_loss=self.first_loss,
        )

    def _steps_observed(self, request: Inference) -> tuple[StepObservation, ...]:
        observed = []
        for _, step in sorted(self.steps_of[request].items()):
            if step in self.steps_of:
                observed.append(StepObservation(steps=self._steps_observed(step)))
            elif step in self.execution_of:
                execution = self.executions[self.execution_of[step]]
                observed.append(StepObservation(execution.start_ms, execution.batch_size))
        return tuple(observed)

    def _routine(self, event: Event, model: LoadedModel) -> bool:
        if self.notable:
            return False
        match event:
            case events.CheckedGate(found):
                # It matters where the batcher gives up just before an instance parks.
                return found is Found.OPEN_GATE or not any(worker.next is Action.PARK for worker in model.workers)
            case events.Parked():
                return not model.config.batching
            case events.Released() | events.Attempted():
                return not (model.limiter and model.limiter.staged)
            case events.FoundSlotsEmpty(None) | events.Reaped((), (), None):
                return True
            case _:
                return isinstance(event, events.WokeBatcher | events.SleepEnded)
