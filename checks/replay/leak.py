"""Hunts the consumer-count leak with short bursts, and measures how many instances the server can still use."""

import random
import time
from collections import Counter
from dataclasses import replace
from itertools import cycle, islice

from stallproof.checks.replay.client import Client
from stallproof.checks.replay.server import BATCHER_SLEEP_SECONDS, Server
from stallproof.checks.replay.showable import MAX_BATCH
from stallproof.spec.replay import LeakTrial
from stallproof.spec.scenario import CLIENT, Action, Request, Scenario

PROBE_GAP_MS = 15
QUICK_HOLD_MS = 60
SPARE_MS = 300
# Longer than a batcher can oversleep beside an idle instance, so that a lost wake-up never counts as a leak.
SURE_HOLD_MS = BATCHER_SLEEP_SECONDS * 1000 + SPARE_MS
DRAIN_MS = 3000
ROUND_SECONDS = 1
LONGEST_BEAT_MS = 100
LONGEST_BURST = 24


def merging_model(scenario: Scenario) -> str | None:
    """The model whose schedule has two payloads waiting as an instance takes one. This holds of a cured twin too."""
    waiting: Counter[str] = Counter()
    for step in scenario.schedule:
        model = step.thread.rpartition("/")[0]
        if step.action is Action.PUSH:
            waiting[model] += 1
        elif step.action is Action.TAKE and waiting[model]:
            if waiting[model] > 1:
                return model
            waiting[model] -= 1
    return None


class LeakHunt:
    def __init__(self, server: Server, scenario: Scenario, model: str) -> None:
        self._server = server
        self._model = model
        self._config = scenario.system.models[model]
        sent = sum(step.thread == CLIENT and step.action is Action.SEND for step in scenario.schedule)
        scheduled = sorted(scenario.requests, key=lambda request: request.at_ms)[:sent]
        self._pattern = [request for request in scheduled if request.model == model] or [Request("", 0, model)]
        self._draws = random.Random(0)
        self._full_batch = min(max(1, self._config.max_batch_size), MAX_BATCH)
        delay_ms = self._config.batching.delay_us / 1000 if self._config.batching else 0
        self._beat_ms = min(max(delay_ms, 1), LONGEST_BEAT_MS)
        self.too_busy = False  # to trust the last measurement

    def run(self, seconds: float) -> LeakTrial:
        """Stops at the first loss that slower measurements confirm."""
        started = time.monotonic()
        before = after = self._usable(len(self._config.instances))
        self._server.hold_back_instances()
        bursts = 0
        while after == before and (not bursts or time.monotonic() < started + seconds):
            round_ends = min(time.monotonic() + ROUND_SECONDS, started + seconds)
            while True:
                burst = self._burst()
                Client(self._server).play(burst, sum(r.run_ms for r in burst) + burst[-1].at_ms + DRAIN_MS, busy=True)
                bursts += 1
                if time.monotonic() > round_ends:
                    break
            after = self._usable(before)
        return LeakTrial(self._model, before, after, bursts, round(time.monotonic() - started, 1))

    def _usable(self, expected: int) -> int:
        """A measurement can only fall short. A shortfall counts if it repeats, and no thread waited long for a core."""
        best = 0
        self.too_busy = False
        for hold_ms in (QUICK_HOLD_MS, SURE_HOLD_MS, SURE_HOLD_MS):
            earlier = self._server.thread_times()
            best = max(best, self._running_at_once(expected, hold_ms))
            if best == expected:
                return best
        times = self._server.thread_times()
        waits = (times[thread].waited_ms - earlier[thread].waited_ms for thread in times.keys() & earlier.keys())
        self.too_busy = max(waits, default=0) > SPARE_MS
        return expected if self.too_busy else best

    def _running_at_once(self, count: int, hold_ms: float) -> int:
        """Full batches leave at once and never merge. All end at one moment, so any that start sooner overlap."""
        probes = [Request(str(index), index * PROBE_GAP_MS, self._model, self._full_batch) for index in range(count)]
        ends_ms = count * PROBE_GAP_MS + hold_ms
        recording = Client(self._server).play(probes, ends_ms + DRAIN_MS, hold_until_ms=ends_ms)
        return sum(seen.start_ms is not None and seen.start_ms < ends_ms - 1 for seen in recording.observed.values())

    def _burst(self) -> list[Request]:
        """The counterexample's requests, in its order, with gaps and run times drawn around the batching delay.

        While one execution keeps the core, the next instance is slow to wake, and payloads queue up for it.
        """
        pace_ms = self._draws.choice((0, 0.1, 0.3, 1)) * self._beat_ms
        burst, at_ms = [], 0.0
        for index, request in enumerate(islice(cycle(self._pattern), self._draws.randint(4, LONGEST_BURST))):
            burst.append(replace(request, id=str(index), at_ms=at_ms, run_ms=self._draws.uniform(0, 3 * self._beat_ms)))
            at_ms += self._draws.uniform(0, 2 * pace_ms)
        # A full batch sends on whatever still waits for the delay.
        return [*burst, Request("last", at_ms, self._model, self._full_batch)]
