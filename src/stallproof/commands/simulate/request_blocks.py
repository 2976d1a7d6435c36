"""The blocks that show what became of each request of a run."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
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

HEADERS = ("request", "model", "sent", "waited", "outcome", "ended", "ran on", "batch", "shared with")
NUMERIC = (2, 3, 5, 7)
MOST_SHARERS = 3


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
    logs = {log.id: log for log in run.log if log.id in wanted}
    executions = {name: each for each in run.executions for name in each.requests if name in wanted}
    rows = [_row(request, logs.get(request.id), executions.get(request.id), run) for request in requests]
    blocks: list[Block] = [Figure(run), table(HEADERS, rows, NUMERIC)]
    if rows:
        blocks.append(
            Paragraph("Times are in ms. A request waits until it starts to run or is rejected.", tone=Tone.QUIET)
        )
    yield Section(outcome_tally(run.observed), [*blocks, *left_out(len(run.observed) - len(rows))], anchor="requests")
    if running := [execution for execution in run.executions if execution.end_ms is None]:
        lines = [f"{each.thread} runs {listed(each.requests, 8)}, since {moment(each.start_ms)} ms" for each in running]
        yield Section(
            f"Still running at {figure(run.scenario.until_ms)} ms", [capped(lines, limits.brief)], anchor="running"
        )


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
        figure(request.at_ms),
    ]
    if log is None:
        return [*sent, "", Cell("not sent yet", Tone.QUIET), *[""] * 4]
    wait_ended = log.answered_ms if log.start_ms is None else log.start_ms
    if wait_ended is None:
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
