"""One model's figures over a watch.

Triton adds an execution's time to its statistics when the execution ends. *Busy* is the growth of that sum divided by
the time that passed: the mean number of instances at work. It reads low, since it lacks the executions that still run,
those that failed, and the handling between two executions. *Busy at most* allows for all three, and a fault is only
ever inferred from that.

A sample shows a *backlog* if requests are pending and are not just being held for a fuller batch: the next answers
waited for more than a moment and, unless a whole batch was pending, for several times the batching delay. A scheduler
that works leaves no instance idle beside a backlog, so busy must be at least the instances times the share of the time
with a backlog.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from stallproof.checks.rules.live.samples import ModelSample, Stretch
from stallproof.checks.rules.subsystems import thread_count
from stallproof.spec.inputs.deployment import Model
from stallproof.spec.inputs.live import ModelKey, ModelMetrics, ModelStats
from stallproof.spec.results.live import ActivityPoint
from stallproof.spec.triton.config import ModelConfig

# An instance's time that the statistics leave out: taking a batch, and sending each answer.
HANDLING_S_AN_EXECUTION = 0.0015
HANDLING_S_A_REQUEST = 0.0002
A_MOMENT_S = 0.005  # a request can wait this long on its way to an idle instance
ALL_BUSY = 0.85  # of the instances
DELAYS_WAITED = 4
_RECENT_S = 2
_POINT_SAMPLES = 4  # a plotted point covers this many gaps between samples


def shows_its_work(model: Model, config: ModelConfig) -> bool:
    """A model that answers after its execution has ended, as engines do, works where the statistics do not look."""
    return not (model.engine or config.decoupled or model.steps is not None)


@dataclass(frozen=True, eq=False)
class Activity:
    key: ModelKey
    model: Model
    config: ModelConfig
    samples: Sequence[ModelSample]  # at least one
    stats: ModelStats

    @property
    def name(self) -> str:
        return self.key.name if len(self.model.versions) < 2 else f"{self.key.name} (version {self.key.version})"

    @cached_property
    def whole(self) -> Stretch:
        return Stretch(self.samples[0], self.samples[-1])

    @cached_property
    def threads(self) -> int:
        return thread_count(self.config)

    @cached_property
    def resources(self) -> frozenset[str]:
        return frozenset(need.name for each in set(self.config.instances) for need in each.resources if need.count)

    @property
    def delay_s(self) -> float:
        return self.config.delay_us / 1e6

    @property
    def batch_worth(self) -> int:
        """The requests at which a batch leaves without waiting for the delay."""
        return max(self.config.preferred_sizes, default=1) if self.config.delay_us else 1

    @property
    def shows_its_work(self) -> bool:
        untimed = self.stats.totals.successes and not self.stats.totals.executions
        return shows_its_work(self.model, self.config) and not untimed

    @cached_property
    def usual_execution_s(self) -> float | None:
        """The longest of the batch sizes' means, since the model loaded. None for one that has never answered."""
        totals = self.stats.totals
        means = [executions.mean_s for executions in self.stats.by_batch_size.values()]
        if totals.successes:
            means.append(totals.compute_ns / 1e9 / totals.successes)
        return max(means, default=None)

    @cached_property
    def gauged(self) -> list[tuple[ModelSample, ModelMetrics]]:
        return [(sample, sample.metrics) for sample in self.samples if sample.metrics]

    @cached_property
    def pending(self) -> list[int]:
        return [metrics.pending for _, metrics in self.gauged]

    @property
    def metrics_are_anothers(self) -> bool:
        """Whether the metrics count other answers than the statistics do, as behind a load balancer."""
        if not self.gauged or not self.gauged[-1][1].successes:
            return False
        (first, before), (last, after) = self.gauged[0], self.gauged[-1]
        counted, answered = after.successes - before.successes, last.totals.successes - first.totals.successes
        one_round = len(self.config.instances) * max(1, self.config.max_batch_size)  # can end between the two reads
        return abs(counted - answered) > max(one_round, 0.25 * max(counted, answered))

    @property
    def has_gauge(self) -> bool:
        seen_throughout = len(self.gauged) >= 0.8 * len(self.samples) and self.samples[-1].metrics is not None
        return seen_throughout and not self.metrics_are_anothers

    @property
    def rejected(self) -> int:
        return max(0, self.gauged[-1][1].rejected - self.gauged[0][1].rejected) if self.gauged else 0

    @cached_property
    def _failed_in_execution(self) -> list[int]:
        return [sample.totals.failures - metrics.rejected - metrics.cancelled for sample, metrics in self.gauged]

    @cached_property
    def busy_at_most(self) -> float:
        growth, usual = self.whole.growth, self.usual_execution_s or self.whole.seconds
        failed = max(0, self._failed_in_execution[-1] - self._failed_in_execution[0]) if self.gauged else 0
        handling = HANDLING_S_AN_EXECUTION * (growth.executions + failed) + HANDLING_S_A_REQUEST * growth.successes
        return self.whole.busy + (handling + usual * (self.threads + failed)) / (self.whole.seconds or math.inf)

    @property
    def all_busy(self) -> bool:
        return self.busy_at_most >= ALL_BUSY * self.threads

    @cached_property
    def last_end_s(self) -> float:
        """When an execution was last seen to have ended, or else the first sample. A cache's answers need none."""
        last = self.samples[0].at_s
        for before, after in pairwise(self.samples):
            counter = "executions" if self.shows_its_work else "successes"
            if getattr(after.totals, counter) > getattr(before.totals, counter):
                last = after.at_s
        most_failed = math.inf
        for (sample, _), failed in zip(self.gauged, self._failed_in_execution, strict=True):
            last = max(last, sample.at_s) if failed > most_failed else last
            most_failed = failed if most_failed == math.inf else max(most_failed, failed)
        return last

    @cached_property
    def silence_s(self) -> float:
        """For how long, up to the end of the watch, requests have waited while nothing ended.

        A queue that empties because its requests time out has not been served, so the silence goes on.
        """
        waited: list[float] = []  # the moments of this silence at which a request was pending
        for (_, before), (sample, now) in pairwise([self.gauged[0], *self.gauged] if self.gauged else []):
            if sample.at_s < self.last_end_s or (
                before.pending and not now.pending and now.rejected == before.rejected
            ):
                waited = []
            elif now.pending:
                waited.append(sample.at_s)
        if not waited:
            return 0
        since, end = waited[0], self.samples[-1].at_s
        samples = sum(sample.at_s >= since for sample in self.samples)
        return end - since if waited[-1] >= end - _RECENT_S and len(waited) >= samples / 3 else 0

    @cached_property
    def backlogs(self) -> list[bool]:
        """For each sample with a gauge."""
        found: list[bool] = []
        next_wait = self.whole.wait_s
        later = self.samples[-1]
        for sample, metrics in reversed(self.gauged):
            if (wait := Stretch(sample, later).wait_s) is not None:
                next_wait = wait
            held_for = 0 if metrics.pending >= self.batch_worth else DELAYS_WAITED * self.delay_s
            overdue = metrics.pending >= self.batch_worth if next_wait is None else next_wait > held_for + A_MOMENT_S
            found.append(metrics.pending > 0 and overdue)
            later = sample
        return found[::-1]

    @property
    def backlog_share(self) -> float:
        return sum(self.backlogs) / len(self.backlogs) if self.backlogs else 0

    @property
    def backlog_share_at_least(self) -> float:
        """Wilson's lower bound, at two standard errors. A queue that stays deep has not emptied between samples."""
        share, samples = self.backlog_share, len(self.backlogs)
        if not samples or (share == 1 and min(self.pending) >= max(4, max(self.pending) / 2)):
            return share
        spread = 2 * math.sqrt(share * (1 - share) / samples + 1 / samples**2)
        return (share + 2 / samples - spread) / (1 + 4 / samples)

    @property
    def queue_cap(self) -> int | None:
        """Of the level that a request with no priority joins."""
        batching = self.config.batching
        return (batching.policy_of(batching.level_of(0)).max_size or None) if batching else None

    @property
    def is_at_its_cap(self) -> bool:
        """In a quarter of the samples or more. Triton counts no request that a full queue refuses."""
        cap = self.queue_cap
        return cap is not None and sum(each >= cap for each in self.pending) >= max(1, len(self.pending) / 4)

    @property
    def pending_by_thirds(self) -> tuple[float, float, float]:
        """The median of each third of the watch."""
        third = max(1, len(self.pending) // 3)
        middle = self.pending[third:-third] or self.pending
        first, second, last = (sorted(p)[len(p) // 2] for p in (self.pending[:third], middle, self.pending[-third:]))
        return first, second, last

    def evidence(self) -> dict[str, float | None]:
        whole = self.whole
        figures = {
            "seconds": whole.seconds,
            "instances": len(self.config.instances),
            "busy": whole.busy,
            "answers": whole.growth.successes,
            "executions": whole.growth.executions,
            "mean_batch": whole.mean_batch,
            "wait_ms": whole.wait_ms,
            "pending_min": min(self.pending, default=None),
            "pending_max": max(self.pending, default=None),
            "rejected": self.rejected,
            "silent_s": self.silence_s,
            "usual_execution_s": self.usual_execution_s,
        }
        return {name: value if value is None else round(value, 4) for name, value in figures.items()}

    def points(self) -> tuple[ActivityPoint, ...]:
        points = []
        for index, sample in enumerate(self.samples):
            recent = Stretch(self.samples[max(0, index - _POINT_SAMPLES)], sample)
            busy = recent.busy if index and self.shows_its_work else None
            pending = sample.metrics.pending if sample.metrics else None
            points.append(ActivityPoint(sample.at_s, busy, recent.mean_batch, recent.wait_ms, pending))
        return tuple(points)
