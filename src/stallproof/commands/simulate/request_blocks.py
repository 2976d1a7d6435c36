"""The blocks that show what became of each request of a run."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import islice

from stallproof.reports.document.blocks import (
    Block,
    Cell,
    DetailLimits,
    Figure,
    Paragraph,
    Section,
    Tone,
    capped,
    table,
)
from stallproof.reports.document.words import counted, figure, listed, moment
from stallproof.spec.inputs.scenario import Observation, Outcome, Request
from stallproof.spec.results.run import Execution, RequestLog, Run

HEADERS = ("request", "model", "sequence", "sent", "waited", "outcome", "ended", "ran on", "batch", "shared with")
NUMERIC = (2, 3, 4, 6, 8)
MOST_SHARERS = 3
MOST_STEPS = 12  # of one request


def outcome_tally(observed: Mapping[str, Observation]) -> str:
    outcomes = Counter(seen.outcome for seen in observed.values())
    parts = ", ".join(f"{outcomes[outcome]:,} {outcome}" for outcome in Outcome if outcomes[outcome])
    return counted(len(observed), "request") + (f": {parts}" if parts else "")


def left_out(count: int) -> Iterator[Block]:
    if count > 0:
        yield Paragraph(f"{count:,} more are left out; --format json has all.", tone=Tone.QUIET)


def request_sections(run: Run, limits: DetailLimits) -> Iterator[Section]:
    requests = _chosen(run, limits)
    wanted = {request.id for request in requests}
    logs = {log.id: log for log in run.log if log.id in wanted and log.step_of is None}
    steps = _steps_of(run, wanted)
    wanted |= {step.id for each in steps.values() for step in each}
    executions = {name: each for each in run.executions for name in each.requests if name in wanted}
    rows = []
    for request in requests:
        rows.append(_row(request, logs.get(request.id), executions.get(request.id), run))
        for step in steps[request.id] if request.id in logs else ():
            rows.append(
                _row(Request(step.id, round(step.arrived_ms, 2), step.model), step, executions.get(step.id), run)
            )
    blocks: list[Block] = [Figure(run), table(HEADERS, rows, NUMERIC)]
    if rows:
        key = "Times are in ms. A request waits until it starts to run or is rejected."
        if first := next((each[0] for each in steps.values() if each), None):
            key += f" An ensemble's steps follow its request, and are numbered from 0, as in {first.id}."
        blocks.append(Paragraph(key, tone=Tone.QUIET))
    yield Section(
        outcome_tally(run.observed), [*blocks, *left_out(len(run.observed) - len(requests))], anchor="requests"
    )
    if running := [execution for execution in run.executions if execution.end_ms is None]:
        lines = [f"{each.thread} runs {listed(each.requests, 8)}, since {moment(each.start_ms)} ms" for each in running]
        yield Section(
            f"Still running at {figure(run.scenario.until_ms)} ms", [capped(lines, limits.brief)], anchor="running"
        )


def _steps_of(run: Run, requests: Collection[str]) -> defaultdict[str, list[RequestLog]]:
    """Each request's first steps, nested ones included, in the order of offering."""
    origins = {name: name for name in requests}
    steps: defaultdict[str, list[RequestLog]] = defaultdict(list)
    for log in run.log:
        if log.step_of in origins and len(steps[origin := origins[log.step_of]]) < MOST_STEPS:
            origins[log.id] = origin
            steps[origin].append(log)
    return steps


def _sequence(request: Request) -> str:
    flags = [name for name, is_set in (("start", request.start), ("end", request.end)) if is_set]
    return " ".join([*flags, str(request.sequence)] if request.sequence else flags)


def _chosen(run: Run, limits: DetailLimits) -> Sequence[Request]:
    """Of many requests, those that failed come first."""
    requests = sorted(run.scenario.requests, key=lambda request: request.at_ms)
    if len(requests) <= limits.rows:
        return requests
    most = limits.rows if limits.extras else max(1, limits.rows // 3)
    failed = (request for request in requests if run.observed[request.id].outcome is not Outcome.OK)
    chosen = {request.id: request for request in (*islice(failed, most), *requests[:most])}
    return sorted(islice(chosen.values(), most), key=lambda request: request.at_ms)


def _row(request: Request, log: RequestLog | None, execution: Execution | None, run: Run) -> list[Cell | str]:
    sent: list[Cell | str] = [
        request.id,
        request.model if len(run.scenario.system.models) > 1 else "",
        _sequence(request),
        figure(request.at_ms),
    ]
    if log is None:
        down = run.observed[request.id].outcome is Outcome.CRASHED
        return [*sent, "", Cell("server down" if down else "not sent yet", Tone.QUIET), *[""] * 4]
    wait_ended = log.answered_ms if log.start_ms is None else log.start_ms
    if wait_ended is None and log.outcome is Outcome.CRASHED:
        waited = ""
    elif wait_ended is None:
        waited = f"{moment(run.scenario.until_ms - log.arrived_ms)}+"
    else:
        waited = moment(wait_ended - log.arrived_ms)
    if log.outcome is Outcome.PENDING:
        outcome = Cell("waiting" if log.start_ms is None else "running", Tone.BAD if run.waits else Tone.WARN)
    else:
        outcome = Cell(log.outcome, Tone.PLAIN if log.outcome is Outcome.OK else Tone.WARN)
    ran = ["", "", ""]
    if execution:
        others = [name for name in execution.requests if name != request.id]
        ran = [execution.thread, str(execution.batch_size), listed(others, MOST_SHARERS)]
    return [*sent, waited, outcome, "" if log.answered_ms is None else moment(log.answered_ms), *ran]
