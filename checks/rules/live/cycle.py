"""Finds a deadlock of the reference scheduler that fits what a stalled server shows.

The server does not say who waits for whom, so candidates are run: for each caller that may be stuck, its requests
followed by one to each model that has some pending; then the hangs that `check` found; then short, seeded, random
orders of requests. A run that ends in a deadlock *fits* if no model has more requests waiting than its gauge shows, and
no model that is stuck in a call has been seen to end an execution since. Each model that is silent and has no part yet
is then sent one request, to see whether the same deadlock holds it up too. The run that accounts for the most silent
models names the cycle.
"""

import random
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from stallproof.checks.harness.simulator import simulate
from stallproof.checks.rules.live.activity import Activity
from stallproof.checks.rules.live.server import LiveServer
from stallproof.checks.rules.subsystems import slice_of
from stallproof.checks.rules.words import some
from stallproof.spec.errors import InputError
from stallproof.spec.inputs.scenario import Request, Scenario
from stallproof.spec.results.run import Run, WaitCause
from stallproof.spec.triton.behaviour import Patch
from stallproof.spec.triton.config import ServerConfig

_DEADLOCK_RULES = ("call-cycle", "resource-deadlock", "limiter-deadlock")
_MOST_CALLERS = 8
_RANDOM_TRIES = 300
_RUN_MS = 100


@dataclass(frozen=True)
class Cycle:
    rule: str
    run: Run
    waiting: frozenset[str]  # the models with a request that never starts

    @property
    def callers(self) -> list[str]:
        return _stuck_callers(self.run)

    def words(self) -> str:
        return "; ".join(self._of_caller(caller) for caller in self.callers[:4])

    def _of_caller(self, caller: str) -> str:
        system = self.run.scenario.system
        needs = (need.name for each in system.models[caller].instances for need in each.resources if need.count)
        held = some(sorted(set(needs)) or ["its instance"]) if system.server.limiter_on else "its instance"
        calls = [wait for wait in self.run.waits if _model_of(wait.waiter) == caller and wait.cause is WaitCause.CALL]
        callee = _model_of(calls[0].holder) if calls else system.calls[caller][0]
        words = f"{caller} holds {held} and waits for {callee}"
        for wait in self.run.waits:
            if _model_of(wait.waiter) == callee and wait.cause is not WaitCause.CALL:
                why = {
                    WaitCause.BEHIND_TOP: f"behind {_model_of(wait.holder)}",
                    WaitCause.RESOURCE: f"which needs {wait.resource}",
                    WaitCause.NO_ATTEMPT: "which the rate limiter has forgotten to start",
                }
                return f"{words}, {why.get(wait.cause, 'whose batcher sees no idle instance')}"
        return words


def cycle_that_fits(server: LiveServer, silent: Sequence[Activity]) -> Cycle | None:
    gauges: Counter[str] = Counter()
    for activity in silent:
        gauges[activity.key.name] += max(activity.pending[-1], 1)  # its last request may just have timed out
    since = max(activity.samples[-1].at_s - activity.silence_s for activity in silent)
    moving = {each.key.name for each in server.activities if each.last_end_s > since + 1}
    best: Run | None = None
    for requests in _candidates(server, gauges, moving):
        run = _run(server, requests)
        if not run or not _stuck_callers(run):
            continue
        end_ms = max(request.at_ms for request in requests) + run.scenario.until_ms / 2
        probes = [Request(f"late-{name}", end_ms, name) for name in gauges if name not in _waiting(run)]
        run = _run(server, [*requests, *probes]) if probes else run
        if run and _waiting(run) <= gauges and moving.isdisjoint(_stuck_callers(run)):
            best = run if best is None or len(_waiting(run)) > len(_waiting(best)) else best
            if len(_waiting(best)) == len(gauges):
                break
    return Cycle(_named_after_cure(best), best, frozenset(_waiting(best))) if best else None


def _candidates(server: LiveServer, gauges: Counter[str], moving: set[str]) -> Iterator[list[Request]]:
    system = server.system
    callers = [name for name in system.calls if name not in moving and gauges.keys() & system.reached_from(name)]
    for caller in callers[:_MOST_CALLERS]:
        config, reached = system.models[caller], system.reached_from(caller)
        bystanders = [name for name in gauges if name not in reached]
        for instances in dict.fromkeys((1, len(config.instances))):
            # A full batch leaves at once, and takes an instance of its own.
            first = [Request(f"{caller}-{n}", 0, caller, config.max_batch_size or 1, _RUN_MS) for n in range(instances)]
            for rivals in ([], bystanders, [*bystanders, caller]):
                yield first + [Request(f"next-{name}", _RUN_MS / 2, name) for name in rivals]
    hangs = [finding for finding in server.latent if finding.rule in _DEADLOCK_RULES]
    for finding in hangs:
        if isinstance(finding.counterexample, Run):
            requests = list(finding.counterexample.scenario.requests)
            if all(request.model in system.models for request in requests):
                yield requests
    if hangs and callers and system.server.limiter_on:
        contenders = [each.key.name for each in server.activities if each.resources]
        yield from _at_random(server, list(dict.fromkeys([*callers, *contenders]))[:_MOST_CALLERS])


def _at_random(server: LiveServer, names: Sequence[str]) -> Iterator[list[Request]]:
    """A lost grant needs other models to have held the line for a while, which no gauge shows any more."""
    draws = random.Random(0)
    for _ in range(_RANDOM_TRIES):
        chosen = draws.choices(names, k=draws.randint(2, 6))
        yield [
            Request(f"{name}-{n}", n * _RUN_MS / 10, name, server.system.models[name].max_batch_size or 1, _RUN_MS)
            for n, name in enumerate(chosen)
        ]


def _run(server: LiveServer, requests: Sequence[Request]) -> Run | None:
    system = slice_of(server.system, [request.model for request in requests], server.system.totals())
    longest_delay_ms = max(config.delay_us for config in system.models.values()) / 1000
    until_ms = max(request.at_ms + request.run_ms for request in requests) + 2 * (1000 + longest_delay_ms)
    about = "A deadlock that fits the pending requests of a running server."
    with suppress(InputError):
        return simulate(Scenario(system, tuple(requests), until_ms, about, server.behaviour))
    return None


def _stuck_callers(run: Run) -> list[str]:
    running = (each.model for each in run.executions if each.end_ms is None and each.model in run.scenario.system.calls)
    return list(dict.fromkeys(running)) if run.waits else []


def _waiting(run: Run) -> Counter[str]:
    return Counter(each.model for each in run.log if each.start_ms is None and each.answered_ms is None)


def _model_of(thread: str) -> str:
    return thread.rpartition("/")[0]


def _named_after_cure(run: Run) -> str:
    ring, resources, limiter = _DEADLOCK_RULES
    scenario = run.scenario
    if simulate(replace(scenario, system=replace(scenario.system, server=ServerConfig()))).waits:
        return ring
    greedy = replace(scenario, behaviour=scenario.behaviour.plus(Patch.GREEDY_ALLOCATION))
    return resources if simulate(greedy).waits else limiter
