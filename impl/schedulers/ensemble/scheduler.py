"""Offers an ensemble's steps as they become ready, and answers when all have answered or one has gone wrong."""

from collections.abc import Iterable, Mapping
from functools import partial
from typing import TYPE_CHECKING

from stallproof.impl import locks
from stallproof.impl.context import Context, Inference, StepListener, StepOf, Thread
from stallproof.impl.schedulers.ensemble.carriers import Carriers
from stallproof.impl.schedulers.ensemble.step_caps import StepCaps
from stallproof.impl.schedulers.interface import ModelScheduler
from stallproof.spec import events
from stallproof.spec.events import Effect, together
from stallproof.spec.inputs.scenario import Outcome
from stallproof.spec.situations import Situation
from stallproof.spec.state_marks import Movable
from stallproof.spec.triton.config import Ensemble, ModelConfig
from stallproof.spec.triton.releases import ReleaseTrait

if TYPE_CHECKING:
    from stallproof.impl.model import LoadedModel

_REFUSALS = (Outcome.QUEUE_FULL, Outcome.REFUSED)


class Progress(Movable):
    """How far one request to the ensemble has got."""

    def __init__(self, context: Context, ensemble: Ensemble) -> None:
        self.lock = context.lock(locks.ENSEMBLE)
        self.inputs_missing = [len(step.after) for step in ensemble.steps]
        self.to_offer = 0  # steps that are ready, and that their carrier has not come to
        self.under_way = 0
        self.gone_wrong = False


class EnsembleScheduler(ModelScheduler, StepListener):
    def __init__(self, context: Context, name: str, ensemble: Ensemble) -> None:
        self.context = context
        self.name = name
        self.ensemble = ensemble
        self.followers = ensemble.followers
        self.drops_late_answers = ReleaseTrait.ENSEMBLE_HANG.is_in(context.release)  # those that follow an error
        self.carriers = Carriers(context)
        self.caps: StepCaps | None = None
        self.models: tuple[LoadedModel, ...] = ()  # each step's
        self.progress: dict[Inference, Progress] = {}  # of each unanswered request

    def start(self, models: Mapping[str, "LoadedModel"]) -> None:
        self.models = tuple(models[step.model] for step in self.ensemble.steps)
        schedulers = (model.scheduler for model in models.values())
        self.carriers = next(each.carriers for each in schedulers if isinstance(each, EnsembleScheduler))
        # Where the cap counts within one request, only a decoupled step could reach it.
        if self.ensemble.max_inflight and ReleaseTrait.SHARED_INFLIGHT_CAP.is_in(self.context.release):
            self.caps = StepCaps(self.context, self.name, self.ensemble.max_inflight, len(self.models), self.carriers)
            self.threads = (self.caps,)

    def enqueue(self, request: Inference) -> Effect | None:
        self.progress[request] = Progress(self.context, self.ensemble)
        first_steps = [number for number, step in enumerate(self.ensemble.steps) if not step.after]
        return self.carriers.do(partial(self._make_ready, request, tuple(first_steps)))

    def held_requests(self) -> Iterable[Inference]:
        return self.progress

    def step_answered(self, request: Inference, step: int, outcome: Outcome, sender: Thread | None) -> Effect | None:
        hear = partial(self._hear, request, step, outcome)
        return self.carriers.carry_answer(hear, sender, _answers_in_order(self.models[step].config))

    # Chores.

    def _make_ready(self, request: Inference, steps: tuple[int, ...]) -> None:
        self.progress[request].to_offer += len(steps)
        self.carriers.do_next([partial(self._try_offer, request, step) for step in steps])

    def _try_offer(self, request: Inference, step: int) -> Effect | None:
        progress = self.progress.get(request)
        if progress is None or progress.gone_wrong:
            return None
        with progress.lock:
            progress.to_offer -= 1
            progress.under_way += 1
        if self.caps and not self.caps.has_room(step):
            self.caps.block(self.carriers.block(then=partial(self._offer, request, step)), step)
            return events.BlockedAtCap(self.name, request.id, self.models[step].name)
        return self._offer(request, step)

    def _offer(self, request: Inference, step: int) -> Effect | None:
        if self.caps:
            self.caps.count(step, +1)
        self.context.observer.met(Situation.STEP)
        model = self.models[step]
        self.context.calls_made += 1
        offered = Inference(
            f"{request.id}/{step}",
            self.context.now,
            batch=request.batch if model.config.max_batch_size or model.config.ensemble else 1,
            run_ns=dict(request.step_run_ns).get(model.name, request.run_ns),
            priority=request.priority,
            timeout_us=request.timeout_us,
            shape=request.shape if model.config.tells_shapes_apart else 0,
            sequence=request.sequence,
            start=request.start,
            end=request.end,
            step_run_ns=request.step_run_ns,
            step_of=StepOf(self, request, step),
        )
        return events.Offered(self.name, offered.id, model.name, model.receive(offered))

    def _hear(self, request: Inference, step: int, outcome: Outcome) -> Effect | None:
        if self.caps:
            self.caps.count(step, -1)
        progress = self.progress.get(request)
        if progress is None or (progress.gone_wrong and self.drops_late_answers):
            return None  # the answer is dropped uncounted, so the step stays under way for ever
        with progress.lock:
            progress.under_way -= 1
            if progress.gone_wrong:
                return None if progress.under_way else self._answer(request, Outcome.FAILED)
            if outcome is not Outcome.OK:
                return self._go_wrong(request, progress, refused=outcome in _REFUSALS)
            for follower in self.followers[step]:
                progress.inputs_missing[follower] -= 1
            self._make_ready(
                request, tuple([each for each in self.followers[step] if not progress.inputs_missing[each]])
            )
            return None if progress.under_way or progress.to_offer else self._answer(request, Outcome.OK)

    def _go_wrong(self, request: Inference, progress: Progress, refused: bool) -> Effect | None:
        """No further step is offered, and those under way run on."""
        self.context.observer.met(Situation.STEP_REFUSED if refused else Situation.STEP_FAILED)
        progress.gone_wrong = True
        crash = None
        if ReleaseTrait.ENSEMBLE_CRASH.is_in(self.context.release):
            # Each step that is now skipped drops a reference to the request that it never took. One is to spare, where
            # the ensemble will never finish and so never drops its own.
            spare = 1 if progress.under_way and self.drops_late_answers else 0
            if progress.to_offer > spare:
                self.context.crashed = True
                crash = events.Crashed(self.name, request.id)
        if progress.under_way and not self.drops_late_answers:
            return crash
        if progress.under_way and refused:
            return crash or events.NeverAnswers(self.name, request.id)
        answered = self._answer(request, Outcome.FAILED)
        return crash or answered

    def _answer(self, request: Inference, outcome: Outcome) -> Effect | None:
        del self.progress[request]
        answered = events.EnsembleAnswered(self.name, request.id, failed=outcome is not Outcome.OK)
        return together([answered, self.context.answer(request, outcome)])


def _answers_in_order(config: ModelConfig) -> bool:
    one_at_a_time = not config.batching and len(config.instances) <= 1
    return one_at_a_time or config.sequences is not None or config.preserve_ordering or config.decoupled
