"""Plays a scenario: first by its schedule, if it has one, then by the clock."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from heapq import heappop, heappush, heapreplace
from math import ceil, inf

from stallproof.checks.harness.crashes import comes_from_scheduler, crash_of, endless_steps_raised
from stallproof.checks.harness.lasso import Lasso
from stallproof.checks.harness.progress_check import NeverRests, ProgressCheck
from stallproof.checks.harness.recorder import Recorder
from stallproof.checks.harness.snapshots import LiveSnapshot
from stallproof.checks.harness.wait_graph import wait_for_graph
from stallproof.impl.context import MS, Inference, Thread
from stallproof.spec.errors import InputError
from stallproof.spec.events import Event, NeverAnswers, effects_of
from stallproof.spec.happenings import Crashing
from stallproof.spec.inputs.scenario import CLIENT, Action, Outcome, Reload, Request, Scenario, ScheduledStep
from stallproof.spec.properties import NO_CRASH, PROPERTIES, REQUEST_CONSERVATION, broken_at_rest, broken_invariants
from stallproof.spec.results.run import Run, Violation
from stallproof.spec.triton.allocator import Allocator, Resources, StagedInstance, allocator

CLIENT_TURNAROUND = MS  # from an answer to the request that waited for it


class ScheduleError(InputError):
    """A step of the schedule that its thread does not offer."""

    index = 0


def simulate(scenario: Scenario) -> Run:
    """A step that raises or never ends is a violation, and the run ends with it."""
    simulator = None
    try:
        with endless_steps_raised(sum(len(config.instances) for config in scenario.system.models.values())):
            simulator = Simulator(scenario)
            return simulator.play()
    except Exception as error:
        if isinstance(error, InputError) or not comes_from_scheduler(error):
            raise
        message = NO_CRASH.on[Crashing](crash_of(error)) or ""
    if simulator is None:
        return Run(scenario, {}, (Violation(NO_CRASH.id, message, 0, -1),), (), 0, (), ())
    simulator.violate(NO_CRASH, message)
    return simulator.run(())


def simulate_as_far_as_it_fits(scenario: Scenario) -> Run:
    """For a schedule made under another behaviour: the clock takes over where the threads now do something else."""
    try:
        return simulate(scenario)
    except ScheduleError as error:
        about = f"{scenario.about} (With this behaviour the schedule fits only its first {error.index} steps.)"
        return simulate(
            replace(scenario, about=about.strip(), schedule=scenario.schedule[: error.index], loop_from=None)
        )


class Simulator(Recorder):
    def __init__(self, scenario: Scenario) -> None:
        super().__init__(scenario)
        self.requests = deque(sorted(scenario.requests, key=lambda request: request.at_ms))
        self.reloads = deque(sorted(scenario.reloads, key=lambda reload: reload.at_ms))
        self.due: list[tuple[int, int, Request | Reload]] = []  # a heap, by time and then by order
        self.followers: dict[str, list[Request]] = {}  # by the id of the request whose answer they wait for
        self.until = round(scenario.until_ms * MS)
        self.progress = ProgressCheck(scenario)

    def step(self, thread: Thread, action: Action) -> Event:
        if self.steps > self.progress.next_look:
            done = len(self.arrivals), self.context.calls_made, len(self.context.unanswered)
            busy_until = max((*self.computed_at.values(), *(due[0] for due in self.due[:1])), default=0)
            self.progress.look(thread.name, self.steps, self.context.now, done, busy_until)
        if self.witness or self.context.crashed:
            return super().step(thread, action)
        # Past the trace a step is only counted. Most steps of a long run come this way.
        self.touched[model := self.scheduler.models[thread.model_name]] = None
        event = thread.step()
        if self.context.crashed:
            self.write_step(thread.name, action, model, event)
        else:
            self.steps += 1
        return event

    def play(self) -> Run:
        spinning = None
        try:
            self._follow(self.scenario.schedule)
            for thread in self.scheduler.threads():
                self.signalled(thread)
            self.settle()
            self._play_inputs()
            self.play_alarms(self.watch_ends)
            self.judge_every_model()
            # Past `until_ms` nothing is written down. It runs on to tell a hang from a slow answer.
            self.run_until(None)
        except NeverRests as never:
            spinning = str(never)
        if self.context.crashed:
            return self.run(())
        snapshot = LiveSnapshot(self.scheduler, history=self.witness)
        for broken, message in broken_invariants(snapshot, {REQUEST_CONSERVATION} & set(self.unbroken)):
            self.violate(broken, message)
        hangs = list(broken_at_rest(snapshot, PROPERTIES.values()))
        if spinning and not hangs:
            self.violate(NO_CRASH, f"{spinning} takes steps for ever, with no request to work on")
        for broken, message in hangs:
            if broken.id not in self.violations:
                self.violate(broken, message)
                if (index := self._step_that_dropped_an_answer()) is not None:
                    at_ms = self.trace[index].at_ms
                    self.violations[broken.id] = replace(self.violations[broken.id], at_ms=at_ms, step=index)
        own_allocator = any(step.grants is not None for step in self.scenario.schedule)
        return self.run(wait_for_graph(self.scheduler, own_allocator) if hangs else ())

    def _play_inputs(self) -> None:
        answered = {request.id for request in self.answers}
        inputs: list[Request | Reload] = [*self.reloads, *self.requests]
        for event in inputs:
            if isinstance(event, Request) and event.after is not None and event.after not in answered:
                self.followers.setdefault(event.after, []).append(event)
            else:
                self._make_due(event, earliest=0)
        # Only the next of these need be in the heap, which is slow when it is large.
        later = sorted(self.due, reverse=True)
        self.due = [later.pop()] if later else []
        while True:
            # While a client waits, any alarm may bring its answer, and so its next request.
            next_alarm = self.alarms[0][0] if self.followers and self.alarms else inf
            if self.due and self.due[0][0] <= next_alarm:
                time, _, event = heapreplace(self.due, later.pop()) if later else heappop(self.due)
                self.run_until(time)
                self._act_as_client(event)
                self.settle()
            elif next_alarm <= self.scenario.until_ms * MS:
                self.run_until(ceil(next_alarm))
            else:
                return

    def _make_due(self, event: Request | Reload, earliest: int) -> None:
        time = max(round(event.at_ms * MS), earliest)
        if time <= self.until:
            heappush(self.due, (time, next(self.order), event))

    def answered(self, request: Inference, outcome: Outcome) -> None:
        super().answered(request, outcome)
        for follower in self.followers.pop(request.id, ()) if self.followers and request.from_client else ():
            self._make_due(follower, earliest=self.context.now + CLIENT_TURNAROUND)

    def _step_that_dropped_an_answer(self) -> int | None:
        for index, step in enumerate(self.trace):
            if any(isinstance(effect, NeverAnswers) for effect in effects_of(step.event)):
                return index
        return None

    def _act_as_client(self, event: Request | Reload) -> None:
        model = self.scheduler.models[event.model]
        self.touched[model] = None
        actor = self.witness or self.scheduler
        action = Action.SEND if isinstance(event, Request) else Action.RELOAD
        if action is Action.RELOAD:
            self.judge_every_model()  # an instance that leaves takes its faults with it
            self.suspects.reloaded()
        try:
            done = actor.send(event) if isinstance(event, Request) else actor.reload(event)
        except Exception:
            self.write_failed_step(CLIENT, action, model)
            raise
        if self.witness or self.context.crashed:
            self.write_step(CLIENT, action, model, done)
        else:
            self.steps += 1

    def _follow(self, schedule: Sequence[ScheduledStep]) -> None:
        lasso = None
        for index, step in enumerate(schedule):
            if index == self.scenario.loop_from:
                lasso = Lasso(self.scheduler)
            if problem := self._take_scheduled(step):
                error = ScheduleError(f"step {index + 1} of the schedule ({step.thread} {step.action}): {problem}")
                error.index = index
                raise error
            if lasso:
                lasso.saw(step.thread)
        for broken, message in lasso.endless_waits() if lasso else ():
            self.violate(broken, message)

    def _take_scheduled(self, step: ScheduledStep) -> str | None:
        """Takes the step, or says why it cannot."""
        if round(step.at_ms * MS) < self.context.now:
            return "it is earlier than the step before it"
        self.context.now = round(step.at_ms * MS)
        limiter = self.scheduler.limiter
        built_in = limiter.allocator if limiter else None
        if limiter and step.grants is not None:
            limiter.allocator = _scripted(step.grants)
        if step.thread == CLIENT:
            if step.action is Action.SEND and self.requests:
                self._act_as_client(self.requests.popleft())
            elif step.action is Action.RELOAD and self.reloads:
                self._act_as_client(self.reloads.popleft())
            else:
                return "the client has no such step left; it sends each request, and makes each reload, once"
        else:
            thread = next((each for each in self.scheduler.threads() if each.name == step.thread), None)
            if thread is None:
                return "there is no such thread; name one as MODEL/batcher, MODEL/N or client"
            if (offer := thread.offer()) is not step.action:
                return f"that thread's next step is {offer}" if offer else "that thread is blocked"
            self.step(thread, step.action)
        if limiter and built_in:
            limiter.allocator = built_in
        return None


def _scripted(grants: Sequence[str]) -> Allocator:
    @allocator(attempt_on_queued_call=True)  # the allocator that made the script may have asked for those
    def allocate(staged: Sequence[StagedInstance], resources: Resources) -> None:
        by_name = {instance.name: instance for instance in staged}
        for name in grants:
            if name in by_name:
                resources.grant(by_name[name])

    return allocate
