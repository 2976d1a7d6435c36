"""Lays out a run against time: a lane for each instance, and for each request where they are few.

Widths are percentages, so that it fits any screen.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from stallproof.reports.document.words import listed, moment
from stallproof.reports.formats.html.timeline import LANE, Bar, in_lane_order
from stallproof.spec.inputs.scenario import Outcome
from stallproof.spec.results.run import RequestLog, Run

MOST_EXECUTIONS = 600
MOST_LANES = 40
FEW_REQUESTS = 30
NARROWEST = 0.5


@dataclass(frozen=True)
class Gantt:
    instances: Sequence[str]
    requests: Sequence[str]
    bars: Sequence[Bar]
    end_ms: float
    left_out: int  # executions


@dataclass(frozen=True)
class _Stretch:
    lane: int
    start_ms: float
    end_ms: float | None  # None where it had not ended
    title: str
    style: str = ""


def gantt(run: Run) -> Gantt:
    executions = run.executions[:MOST_EXECUTIONS]
    instances = in_lane_order(execution.thread for execution in executions)[:MOST_LANES]
    lane_of = {thread: lane for lane, thread in enumerate(instances)}
    stuck = {wait.waiter for wait in run.waits}
    stretches = [
        _Stretch(
            lane_of[each.thread],
            each.start_ms,
            each.end_ms,
            f"{listed(each.requests, 8)}: batch {each.batch_size}",
            "stuck" if each.end_ms is None and each.thread in stuck else "",
        )
        for each in executions
        if each.thread in lane_of
    ]
    left_out = len(run.executions) - len(stretches)
    sent = {request.id for request in run.scenario.requests} if len(run.scenario.requests) <= FEW_REQUESTS else ()
    requests = [log for log in run.log if log.id in sent]
    for lane, log in enumerate(requests, len(instances)):
        stretches += _life(lane, log, bool(stuck))
    ends = [run.scenario.until_ms if each.end_ms is None else each.end_ms for each in stretches]
    end_ms = max(ends, default=0) or 1
    scale = (100 - NARROWEST) / end_ms
    bars = [
        Bar(
            scale * each.start_ms,
            LANE * each.lane + LANE // 2,
            max(scale * (end - each.start_ms), NARROWEST),
            f"{each.title}, {moment(each.start_ms)} ms to {'no end' if each.end_ms is None else f'{moment(end)} ms'}",
            each.style,
        )
        for each, end in zip(stretches, ends, strict=True)
    ]
    return Gantt(instances, [log.id for log in requests], bars, end_ms, left_out)


def _life(lane: int, log: RequestLog, run_hangs: bool) -> Iterator[_Stretch]:
    wait_ended = log.answered_ms if log.start_ms is None else log.start_ms
    if wait_ended != log.arrived_ms:
        yield _Stretch(lane, log.arrived_ms, wait_ended, f"{log.id} waits", "wait")
    if log.start_ms is not None:
        style = "stuck" if run_hangs and log.answered_ms is None else ""
        yield _Stretch(lane, log.start_ms, log.answered_ms, f"{log.id} runs", style)
    if log.answered_ms is not None and log.outcome is not Outcome.OK:
        yield _Stretch(lane, log.answered_ms, log.answered_ms, f"{log.id} is rejected ({log.outcome})", "rejected")
