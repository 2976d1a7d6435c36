"""What `simulate` and `replay` say."""

from collections import Counter
from collections.abc import Iterator, Mapping
from itertools import islice
from math import ceil

from stallproof.reports.document.blocks import (
    Block,
    Cell,
    Code,
    Figure,
    Outline,
    Paragraph,
    Room,
    Section,
    Tone,
    Trace,
    table,
)
from stallproof.reports.document.trace_rows import HANG
from stallproof.reports.document.words import counted, figure, listed, moment, sentence
from stallproof.spec.inputs.scenario import Observation, Outcome, Scenario
from stallproof.spec.results.replay import ReplayReport
from stallproof.spec.results.run import Run, Violation

OUTCOME_TONES = {
    Outcome.OK: Tone.PLAIN,
    Outcome.TIMEOUT: Tone.WARN,
    Outcome.QUEUE_FULL: Tone.WARN,
    Outcome.PENDING: Tone.BAD,
}


def simulate_outline(run: Run, room: Room) -> Outline:
    blocks = [*_opening(run.scenario), *_violations(run)]
    if run.query is not None:
        blocks.append(_readings(run, room))
    blocks.append(_requests(run, room))
    if room.roomy and run.trace and not run.violations:
        blocks.append(Section("Steps", [Trace(run)]))
    violated = list(dict.fromkeys(violation.property for violation in _hang_first(run)))
    if violated:
        result = Paragraph(f"This run violates {listed(violated)}.", tone=Tone.BAD)
        steps = [f"`stallproof explain {violated[0]}` gives the cause and the cure."]
        steps += [] if run.scenario.behaviour.patches else ["--patch all runs the same file on a patched Triton."]
    else:
        result = Paragraph("No property is violated in this run.", tone=Tone.GOOD)
        steps = ["`stallproof replay FILE` runs the same file on a real Triton."]
    return Outline("stallproof simulate", blocks, result, steps)


def scenario_assumed_text(scenario: Scenario) -> str:
    behaviour, args = scenario.behaviour, scenario.system.server.args
    patches = f"with {listed(behaviour.patch_names)}" if behaviour.patches else "as released"
    flags = f"server flags {' '.join(args)}" if args else "rate limiter off"
    return f"Triton {behaviour.release} {patches}; {flags}; watched for {figure(scenario.until_ms)} ms."


def _opening(scenario: Scenario) -> Iterator[Block]:
    yield Paragraph(scenario_assumed_text(scenario), "Assumed")
    if scenario.about:
        yield Paragraph(scenario.about, "Scenario")


def _hang_first(run: Run) -> list[Violation]:
    return sorted(run.violations, key=lambda violation: violation.property != HANG)


def _violations(run: Run) -> Iterator[Block]:
    """A hang explains the most, so its trace is the one told."""
    for position, violation in enumerate(_hang_first(run)):
        said = Paragraph(f"At {moment(violation.at_ms)} ms: {violation.message}")
        yield Section(
            f"violated[{violation.property}]", [said if position else Trace(run, violation.property)], Tone.BAD
        )


def outcome_tally(observed: Mapping[str, Observation]) -> str:
    outcomes = Counter(seen.outcome for seen in observed.values())
    parts = ", ".join(f"{outcomes[outcome]:,} {outcome}" for outcome in Outcome if outcomes[outcome])
    return counted(len(observed), "request") + (f": {parts}" if parts else "")


def _requests(run: Run, room: Room) -> Section:
    requests = sorted(run.scenario.requests, key=lambda request: request.at_ms)
    if len(requests) > room.rows:
        most = room.rows if room.roomy else room.rows // 3
        failed = (request for request in requests if run.observed[request.id].outcome is not Outcome.OK)
        chosen = {request.id: request for request in (*islice(failed, most), *requests[:most])}
        requests = sorted(islice(chosen.values(), most), key=lambda request: request.at_ms)
    rows: list[list[Cell | str]] = []
    for request in requests:
        seen = run.observed[request.id]
        outcome = Cell(seen.outcome, OUTCOME_TONES[seen.outcome])
        timing = (moment(seen.start_ms), moment(seen.end_ms), figure(seen.batch_size))
        rows.append([request.id, request.model, figure(request.at_ms), outcome, *timing])
    headers = ("request", "model", "sent ms", "outcome", "start ms", "end ms", "batch size")
    blocks: list[Block] = [Figure(run), table(headers, rows, (2, 4, 5, 6))]
    return Section(outcome_tally(run.observed), [*blocks, *_left_out(len(run.observed) - len(rows))])


def _left_out(count: int) -> Iterator[Block]:
    if count > 0:
        yield Paragraph(f"{count:,} more are left out; --format json has all.", tone=Tone.QUIET)


def _readings(run: Run, room: Room) -> Section:
    shown = run.readings[:: ceil(len(run.readings) / room.rows) or 1]
    rows = [
        (
            figure(r.at_ms / 1000),
            "no sample" if r.reported is None else figure(r.reported),
            figure(r.true_wait_us),
            str(r.pending),
        )
        for r in shown
    ]
    headers = ("at s", "query reads", "true wait (us)", "pending")
    blocks: list[Block] = [Code(run.query or ""), Figure(run.readings), table(headers, rows, range(4))]
    return Section("What the query would have read", [*blocks, *_left_out(len(run.readings) - len(rows))])


def replay_outline(report: ReplayReport, room: Room) -> Outline:
    run = report.simulated
    blocks = [*_opening(run.scenario), Paragraph(f"a real Triton {report.server_version}.", "Ran on")]
    if leak := report.leak:
        said = (
            f"{leak.model} ran {counted(leak.usable_before, 'request')} at once before, and {leak.usable_after} "
            f"after {counted(leak.bursts, 'burst')} in {leak.seconds:.1f} s."
        )
        blocks.append(Section("Usable instances on the real server", [Paragraph(said)]))
    if report.observed:
        blocks.append(_side_by_side(report, room))
    if run.violations and room.roomy:
        blocks.append(Section("In the simulation", list(_violations(run))))
    elif run.violations:
        found = [Paragraph(violation.message, violation.property) for violation in run.violations]
        blocks.append(Section("Violated in the simulation", found))
    tone, step = {
        True: (Tone.GOOD, "`stallproof simulate FILE --format html` shows the same run step by step."),
        False: (Tone.BAD, "Run it again on a quiet machine. If it differs again, the model is wrong: report the file."),
        None: (Tone.WARN, "This decides nothing. Run it again, with a larger --budget."),
    }[report.agrees]
    return Outline(
        "stallproof replay",
        blocks,
        Paragraph(sentence(report.conclusion[:1].upper() + report.conclusion[1:]), tone=tone),
        [report.next_step or step],
    )


def _side_by_side(report: ReplayReport, room: Room) -> Section:
    differing = set(report.differing)
    requests = [request for request in report.simulated.scenario.requests if request.id in report.observed]
    shown = sorted(sorted(requests, key=lambda r: r.id not in differing)[: room.rows], key=lambda r: r.at_ms)
    rows = []
    for request in shown:
        real, simulated = report.observed[request.id], report.simulated.observed.get(request.id)
        texts = (request.id, request.model, _observation(real), _observation(simulated))
        differs = request.id in differing
        rows.append(
            [Cell(text, Tone.BAD if differs else Tone.PLAIN) for text in (*texts, "differs" if differs else "")]
        )
    compared = table(("request", "model", "real Triton", "simulated", ""), rows)
    return Section(outcome_tally(report.observed), [compared, *_left_out(len(requests) - len(rows))])


def _observation(seen: Observation | None) -> str:
    if seen is None:
        return "-"
    if seen.start_ms is None or seen.end_ms is None:
        return seen.outcome.value
    return f"{seen.outcome} {seen.start_ms:.0f}-{seen.end_ms:.0f} ms, batch {seen.batch_size}"
