"""A view of the scheduler. Every engine hands one to the same properties."""

from collections.abc import Mapping
from typing import NamedTuple

from stallproof.spec.triton.config import Pool

Needs = tuple[tuple[Pool, int], ...]


class QueueView(NamedTuple):
    name: str
    consumer_count: int
    parked: int
    claims: int  # payloads submitted to it and not yet taken


class BatcherView(NamedTuple):
    name: str
    asleep: bool
    work_due: bool
    idle_instance: bool  # one is idle, and the gate shows it
    timer_coming: bool  # its sleep has ended, or ends when the batch is due
    wake_up_coming: bool  # a thread is about to wake it, with no execution in between


class ExecutionView(NamedTuple):
    thread: str
    model: str
    requests: tuple[str, ...]


class LimiterView(NamedTuple):
    totals: Mapping[Pool, int]
    capacity: Mapping[Pool, int]  # the largest total so far: a reload can shrink a pool under those who hold it
    allocated: tuple[Needs, ...]  # as configured, of each instance that has a payload to run or is running one
    staged: tuple[tuple[str, Needs], ...]
    at_rest: bool  # no release still has its attempt to make


class LedgerView(NamedTuple):
    unanswered: tuple[str, ...]
    held: tuple[str, ...]  # the requests in every queue and payload
    answered_again: tuple[str, ...]


class Snapshot:
    """A running scheduler works each part out when it is first read. A protocol has only the parts that it is given."""

    queues: tuple[QueueView, ...]
    batchers: tuple[BatcherView, ...]
    executions: tuple[ExecutionView, ...]
    limiter: LimiterView
    counted_in_use: Mapping[Pool, int]  # by the limiter itself
    ledger: LedgerView
    awaited: tuple[str, ...]  # the clients' unanswered requests; if there are none, the unanswered calls
    overlooked: tuple[str, ...]  # instances with no work, though a payload that they could run waits for the limiter
    leaving: tuple[str, ...]  # threads that a reload has told to exit
    crashed: bool  # the server has used freed memory

    def __init__(self, **parts: object) -> None:
        vars(self).update(parts)
