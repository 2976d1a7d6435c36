"""Traffic that gets one step of an ensemble refused, for the two rules over what a refusal does.

A step is refused if its model's queue is at its cap, or if its sequence has been idle for too long.
"""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import replace
from functools import partial

from stallproof.checks.rules.queue_policies import PolicyInForce, first_cap, policies_in_force
from stallproof.checks.rules.stalls.rewiring import one_after_the_other
from stallproof.checks.rules.stalls.steps import FlatStep, idle_ms, longest_wait_ms
from stallproof.checks.rules.stalls.suspects import Cure, StallTrial, conversation
from stallproof.checks.rules.subsystems import with_model
from stallproof.checks.rules.words import duration
from stallproof.spec.inputs.scenario import Outcome, Request
from stallproof.spec.properties import DEADLOCK_FREEDOM
from stallproof.spec.results.run import Run
from stallproof.spec.triton.config import Ensemble, ModelConfig, System

GAP_MS = 200  # between events whose order a real server must keep
LARGEST_FILLED = 256  # a larger cap is lowered in the run
LONGEST_PAUSE_MS = 20_000  # past this, a request that lacks START stands for one that comes too late


def can_refuse(config: ModelConfig) -> bool:
    return bool(config.sequences or first_cap(config))


def when_refused(step: FlatStep) -> tuple[str, str]:
    """The setting that lets this step refuse a request, and when it does."""
    if cap := first_cap(step.config):
        return f"{cap.setting}.max_queue_size", f"at its max_queue_size of {cap.policy.max_size}"
    return "sequence_batching", f"once a sequence has paused for {duration(round(idle_ms(step.config) * 1000))}"


def refuses_a_step(run: Run) -> bool:
    return any(each.step_of and each.outcome in (Outcome.QUEUE_FULL, Outcome.REFUSED) for each in run.log)


def crashes(run: Run) -> bool:
    return any(seen.outcome is Outcome.CRASHED for seen in run.observed.values())


def hangs(run: Run) -> bool:
    return not crashes(run) and refuses_a_step(run) and run.violation(DEADLOCK_FREEDOM.id) is not None


def hangs_or_crashes(run: Run) -> bool:
    return crashes(run) or hangs(run)


def refusal_trials(
    system: System, ensemble: str, step: FlatStep, runs_ms: Mapping[str, float], outlasting: Iterable[str] = ()
) -> Iterator[StallTrial]:
    """The steps' models run for `runs_ms`, and those in `outlasting` until well after the refusal."""
    offered_ms = longest_wait_ms(step.before, runs_ms)
    runs = {**runs_ms, **dict.fromkeys(outlasting, offered_ms + 2 * GAP_MS)}
    if cap := first_cap(step.config):
        yield from _with_a_full_queue(system, ensemble, step, cap, runs, offered_ms)
    else:
        yield from _with_an_idle_sequence(system, ensemble, step, runs)


def _with_a_full_queue(
    system: System, ensemble: str, step: FlatStep, cap: PolicyInForce, runs: Mapping[str, float], offered_ms: float
) -> Iterator[StallTrial]:
    """Full batches occupy every instance, and the queue is filled just before the step is offered."""
    config, size = step.config, min(cap.policy.max_size, LARGEST_FILLED)
    in_a_sequence = system.takes_sequences(ensemble)
    request = Request(
        "r", config.delay_us / 1000 + 2 * GAP_MS, ensemble, priority=cap.priority, step_run_ms=tuple(runs.items())
    )
    request = replace(request, sequence=int(in_a_sequence), start=in_a_sequence, end=in_a_sequence)
    filled_ms = request.at_ms + offered_ms - GAP_MS
    direct = partial(Request, model=step.model, priority=cap.priority)
    busy_ms, full = filled_ms + 2 * GAP_MS, max(1, config.max_batch_size)
    # A batcher that prefetches takes two more batches for each instance. A model of two steps needs room for one.
    for batches_each, room in ((1, 0), (1, 1), (3, 0)):
        count = batches_each * len(config.instances)
        busy = [
            direct(f"busy{n + 1}", round(n * GAP_MS / 2 / count, 3), batch=full, run_ms=busy_ms) for n in range(count)
        ]
        queued = [direct(f"queued{n + 1}", filled_ms) for n in range(size - room)]
        trial = StallTrial((*busy, *queued, request))
        if size < cap.policy.max_size:
            remark = f"The counterexample lowers the cap to {size}, to keep it short."
            trial = replace(trial, scaled_down=partial(_with_caps, step.model, size), remark=remark)
        yield trial


def _with_an_idle_sequence(
    system: System, ensemble: str, step: FlatStep, runs: Mapping[str, float]
) -> Iterator[StallTrial]:
    idle = idle_ms(step.config)
    longer = [idle_ms(each) for name in system.step_models(ensemble) if (each := system.models[name]).sequences]
    margin = min([500, *((other - idle) / 2 for other in longer if other > idle)])
    start, end = conversation(1, ensemble, [0, longest_wait_ms(step.before) + idle + margin])
    late = replace(end, step_run_ms=tuple(runs.items()))
    paused, unknown = StallTrial((start, late)), StallTrial((replace(late, at_ms=0, after=None),))
    yield from (paused, unknown) if idle <= LONGEST_PAUSE_MS else (unknown, paused)
    # Where an earlier step would refuse a late request first, a long execution before this step has the same effect.
    for slow in sorted(step.before, key=lambda each: (-len(each.before), each.path)):
        longer_runs = {model: ms + idle + margin if ms > GAP_MS else ms for model, ms in runs.items()}
        held_up = tuple((longer_runs | {slow.model: idle + margin}).items())
        yield StallTrial((start, replace(end, at_ms=GAP_MS, step_run_ms=held_up)))


def _with_caps(name: str, most: int, system: System) -> System:
    """Lowers each cap of a model. 0 removes them."""
    batching = system.models[name].batching
    assert batching
    default = replace(batching.default_policy, max_size=min(batching.default_policy.max_size, most))
    levels = tuple((level, replace(each, max_size=min(each.max_size, most))) for level, each in batching.level_policies)
    return with_model(system, name, batching=replace(batching, default_policy=default, level_policies=levels))


def refusal_cures(name: str, ensemble: Ensemble, step: FlatStep) -> Iterator[Cure]:
    yield one_after_the_other(name, ensemble, step.path[0])
    if batching := step.config.batching:
        capped = (each.setting for each in policies_in_force(batching) if each.policy.max_size)
        yield Cure(
            f"Remove max_queue_size from {step.model}; its queue can then grow without bound.",
            partial(_with_caps, step.model, 0),
            tuple((step.model, f"{setting}.max_queue_size", None) for setting in capped),
        )
