"""How the batcher chooses the requests that join its current payload.

It first *scans* the queue from its head, adding up the batch sizes on top of what the payload holds. A *mark* is the
last point of the scan at which that total was a preferred size. The scan has *overshot* if a request would take it past
the largest preferred size before any mark, and it is *full* if it had to stop: the next request would not fit, or has
another shape. It then *decides*: to take the requests up to the mark, to take all that it scanned, or to sleep in the
hope of more. A payload that it *closes* gets no further requests.
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from math import inf
from typing import Annotated

from stallproof.impl.context import US, Inference
from stallproof.impl.payload import Payload
from stallproof.impl.schedulers.dynamic.request_queue import Queued
from stallproof.spec.state_marks import Deadline
from stallproof.spec.triton.config import ModelConfig


@dataclass(slots=True)
class Scan:
    total: int  # with what the payload already holds
    requests: list[Inference] = field(default_factory=list)
    mark: int = 0  # how many of them make the best batch; 0 for none
    nearest_timeout: Annotated[float, Deadline("it has come, or it has not")] = inf
    overshot: bool = False
    full: bool = False
    shape_changed: bool = False


@dataclass(slots=True)
class Choice:
    take: int = 0  # how many requests, from the head of the queue
    close: bool = False
    target: int | None = None  # the queued size at which an arrival should wake the batcher
    sleep_until: float | None = None


class BatchRules:
    def __init__(self, config: ModelConfig) -> None:
        self.max_size = max(1, config.max_batch_size)
        self.preferred = config.preferred_sizes
        self.largest_preferred = max(self.preferred, default=0)
        self.delay = config.delay_us * US

    def scan(self, queued: Iterable[Queued], payload: Payload, resumed: int) -> Scan:
        """Walks the queue in order. The first `resumed` were seen by a scan that still stands, and get no mark."""
        scan = Scan(payload.size)
        for request, deadline in queued:
            resuming = len(scan.requests) < resumed
            if scan.total and not resuming:
                if scan.total + request.batch > self.largest_preferred and not scan.mark:
                    scan.mark = len(scan.requests)
                    scan.overshot = True
                if scan.total + request.batch > self.max_size:
                    scan.full = True
                    break
                if payload.knows_shape and request.shape != (payload.requests or scan.requests)[0].shape:
                    scan.full = scan.shape_changed = True
                    break
            scan.requests.append(request)
            scan.total += request.batch
            if deadline < scan.nearest_timeout:
                scan.nearest_timeout = deadline
            if scan.total in self.preferred and not resuming:
                scan.mark = len(scan.requests)
        return scan

    def decide(self, scan: Scan, payload: Payload, now: int) -> Choice:
        if not scan.requests:
            return Choice(close=scan.overshot)
        delay_ends = min([request.arrived for request in scan.requests]) + self.delay
        overdue = self.delay > 0 and now >= delay_ends
        if scan.mark and not overdue:
            return Choice(scan.mark, close=scan.overshot or self.delay == 0)
        if scan.full or scan.total >= self.largest_preferred:
            return Choice(len(scan.requests), close=True)
        if overdue or self.delay == 0:
            return Choice(len(scan.requests))
        target = min([size for size in self.preferred if size > scan.total]) - payload.size
        if payload.size and payload.size not in self.preferred:
            return Choice(len(scan.requests), target=target)
        return Choice(target=target, sleep_until=min(delay_ends, scan.nearest_timeout))
