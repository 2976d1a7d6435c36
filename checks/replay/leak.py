"""Hunts the consumer-count leak with short bursts, and measures how many instances the server can still use.

The *usable* instances are those that the batcher will keep busy at once. To count them, one full batch is sent for each
instance, and all are held until one moment: those that have started by then ran side by side. A *burst* is the
schedule's requests, sent while the instances' threads are paused, so that payloads queue up and merge. The hunt counts,
sends bursts for a second, and counts again, until the count falls or the time is up.
"""

import random
import time
from collections import Counter
from dataclasses import replace

from stallproof.checks.replay.client import Client, Pause
from stallproof.checks.replay.server import Server
from stallproof.checks.replay.showable import MAX_BATCH
from stallproof.checks.replay.threads import BATCHER_SLEEP_MS, ran_since, tell_apart, thread_times
from stallproof.spec.inputs.scenario import Action, Request, Scenario
from stallproof.spec.results.replay import LeakTrial

PROBE_GAP_MS = 15
QUICK_HOLD_MS = 60
SPARE_MS = 300
# Longer than a batcher can oversleep beside an idle instance, so that a lost wake-up never counts as a leak.
SURE_HOLD_MS = BATCHER_SLEEP_MS + SPARE_MS
DRAIN_MS = 3000
ROUND_SECONDS = 1
LONGEST_GAP_MS = 2000
PAUSING_MS = 5.0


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
        self._script = _script(scenario, model)
        self._draws = random.Random(0)
        self._full_batch = min(max(1, self._config.max_batch_size), MAX_BATCH)
        self._delay_ms = self._config.batching.delay_us / 1000 if self._config.batching else 0
        self.too_busy = False  # to trust the last measurement

    def run(self, seconds: float) -> LeakTrial:
        """Stops at the first loss that slower measurements confirm."""
        started = time.monotonic()
        unused = thread_times(self._server)
        before = after = self._usable(len(self._config.instances))
        used = ran_since(self._server, unused)
        batchers, instances = (sorted(used & threads) for threads in tell_apart(self._server))
        bursts = 0
        while after == before and (not bursts or time.monotonic() < started + seconds):
            round_ends = min(time.monotonic() + ROUND_SECONDS, started + seconds)
            while True:
                self._send_burst(batchers, instances)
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
            earlier = thread_times(self._server)
            best = max(best, self._running_at_once(expected, hold_ms))
            if best == expected:
                return best
        times = thread_times(self._server)
        waits = (times[thread].waited_ms - earlier[thread].waited_ms for thread in times.keys() & earlier.keys())
        self.too_busy = max(waits, default=0) > SPARE_MS
        return expected if self.too_busy else best

    def _running_at_once(self, count: int, hold_ms: float) -> int:
        """Full batches leave at once and never merge. All end at one moment, so any that start sooner overlap."""
        probes = [Request(str(index), index * PROBE_GAP_MS, self._model, self._full_batch) for index in range(count)]
        ends_ms = count * PROBE_GAP_MS + hold_ms
        recording = Client(self._server).play(probes, ends_ms + DRAIN_MS, hold_until_ms=ends_ms)
        return sum(seen.start_ms is not None and seen.start_ms < ends_ms - 1 for seen in recording.observed.values())

    def _send_burst(self, batchers: list[int], instances: list[int]) -> None:
        """The instances stand still while the schedule's requests arrive, and one goes on at each of its takes.

        Which thread Triton chose to wake is unknown, so the order is drawn. So are the gaps, around the batching delay,
        and whether the batcher is late for a request. Where threads cannot be paused, chance must do it all.
        """
        paused = self._draws.sample(instances, len(instances))
        events: list[Request | Pause] = [Pause(0, tuple(paused))]
        at_ms = PAUSING_MS
        after_delay = min(self._delay_ms, LONGEST_GAP_MS) + 2
        gaps = self._draws.choice([(after_delay,), (after_delay, 1, 0), (0,)])
        lateness = self._draws.choice((0, 0.5, 1))
        for index, request in enumerate(self._script):
            if request:
                sent = replace(request, id=str(index), at_ms=at_ms, run_ms=0)
                if self._draws.random() < lateness:
                    events += [Pause(at_ms, (*paused, *batchers)), replace(sent, at_ms=at_ms + 1)]
                    at_ms += 1 + after_delay
                    events.append(Pause(at_ms, tuple(paused)))
                else:
                    events.append(sent)
            else:
                paused = paused[1:]
                events.append(Pause(at_ms, tuple(paused)))
            at_ms += self._draws.choice(gaps)
        # A full batch sends on whatever still waits for the delay.
        events += [Pause(at_ms, ()), Request("last", at_ms + 2, self._model, self._full_batch)]
        Client(self._server).play(events, at_ms + DRAIN_MS, hold_until_ms=at_ms + 2)


def _script(scenario: Scenario, model: str) -> list[Request | None]:
    """The model's part of the schedule: each request as it is sent, and None where an instance takes a payload."""
    requests = iter(sorted(scenario.requests, key=lambda request: request.at_ms))
    script: list[Request | None] = []
    for step in scenario.schedule:
        if step.action is Action.TAKE and step.thread.rpartition("/")[0] == model:
            script.append(None)
        elif step.action is Action.SEND and (request := next(requests, None)) and request.model == model:
            script.append(request)
    return script
