"""Counts one model's executions, and what kept each batch from being larger."""

from collections import Counter
from functools import cache

from stallproof.checks.forecast.experiment import Experiment
from stallproof.impl.context import MS, US, Thread
from stallproof.impl.payload import Payload
from stallproof.spec.results.forecast import BatchCause, ModelLoad


class ModelTally:
    def __init__(self, experiment: Experiment, name: str) -> None:
        self._experiment, self._name = experiment, name
        self._config = experiment.system.models[name]
        self._run_ms = cache(experiment.run_times[name].ms)
        self._largest = experiment.largest_batch(name)
        self._preferred = self._config.preferred_sizes
        self._delay = self._config.delay_us * US
        self._senders = experiment.senders[name]
        self._batches: Counter[int] = Counter()
        self._causes: Counter[BatchCause] = Counter()
        self._started_at: dict[Thread, int] = {}
        self._requests = self._waited = self._busy = 0

    def started(self, thread: Thread, payload: Payload, now: int) -> float:
        """Notes an execution, and gives the milliseconds that it takes."""
        self._started_at[thread] = now
        self._batches[payload.size] += 1
        self._causes[self._cause(payload, now)] += 1
        self._requests += len(payload.requests)
        self._waited += sum([now - request.arrived for request in payload.requests])
        return self._run_ms(payload.size)

    def finished(self, thread: Thread, now: int) -> None:
        self._busy += now - self._started_at.pop(thread, now)

    def _cause(self, payload: Payload, now: int) -> BatchCause:
        if self._largest == 1:
            return BatchCause.NO_BATCHER
        if payload.size >= self._largest:
            return BatchCause.FULL
        if payload.cut_short:
            return BatchCause.UNLIKE_SHAPES
        delay_ended = 0 < self._delay <= now - payload.oldest_arrival
        if payload.size >= self._preferred[-1] or (payload.size in self._preferred and not delay_ended):
            return BatchCause.PREFERRED_SIZE
        if self._senders is not None and self._senders < self._preferred[0]:
            return BatchCause.FEW_SENDERS
        return BatchCause.DELAY if delay_ended else BatchCause.FREE_INSTANCE

    def summary(self, elapsed: int, now: int) -> ModelLoad:
        experiment, name = self._experiment, self._name
        instance_time = max(1, elapsed) * len(self._config.instances)
        in_executions = self._busy + sum(now - start for start in self._started_at.values())
        executions = max(1, self._batches.total())
        busy = min(1.0, in_executions / instance_time)
        # A caller's time goes mostly to its calls, which no batch makes shorter.
        needed = (
            in_executions if experiment.sends_to(name) else self._requests * experiment.least_ms_a_request(name) * MS
        )
        beyond = sum(count for size, count in self._batches.items() if not experiment.run_times[name].covers(size))
        return ModelLoad(
            instances=len(self._config.instances),
            busy=busy,
            saturation=min(busy, needed / instance_time),
            mean_wait_ms=self._waited / max(1, self._requests) / MS,
            mean_run_ms=in_executions / executions / MS,
            batches=dict(sorted(self._batches.items())),
            causes=dict(self._causes.most_common()),
            senders=self._senders,
            beyond_measured=beyond / executions,
        )
