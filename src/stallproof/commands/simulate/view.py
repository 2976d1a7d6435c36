"""What `simulate` says."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from math import ceil

from stallproof.commands.simulate.request_blocks import left_out, outcome_tally, request_sections
from stallproof.reports.document.blocks import (
    Block,
    Code,
    Curve,
    DetailLimits,
    LinePlot,
    Outline,
    Paragraph,
    Section,
    Tone,
    Trace,
    table,
)
from stallproof.reports.document.cases import Case, Standing, Suite
from stallproof.reports.document.fields import Json, observed_fields, sample_value
from stallproof.reports.document.plots import is_number
from stallproof.reports.document.trace_rows import HANG
from stallproof.reports.document.view import View
from stallproof.reports.document.words import figure, listed, moment, sentence, titled, visible
from stallproof.spec.inputs.scenario import Scenario
from stallproof.spec.results.run import Reading, Run, Violation
from stallproof.spec.triton.releases import ReleaseTrait

SAME_SCALE = 30  # values within this factor of each other are taken to share a unit


@dataclass(frozen=True)
class SimulateView(View):
    report: Run
    file: str = ""  # for the title

    command = "simulate"

    @property
    def exit_code(self) -> int:
        return self.report.exit_code

    def outline(self, limits: DetailLimits) -> Outline:
        run = self.report
        blocks = [*opening(run.scenario), *violation_sections(run)]
        if run.query is not None:
            blocks.append(_readings(run, limits))
        blocks += request_sections(run, limits)
        if (limits.extras or run.first_loss) and run.trace and not run.violations:
            blocks.append(Section("Steps", [Trace(run)], anchor="steps"))
        violated = list(dict.fromkeys(violation.property for violation in _hang_first(run)))
        if violated:
            result = Paragraph(f"This run violates {listed(violated)}.", tone=Tone.BAD)
            steps = [f"`stallproof explain {violated[0]}` gives the cause and the cure."]
            steps += _ways_out(run)
        else:
            result = Paragraph(f"No property is violated in this run.{_not_judged(run)}", tone=Tone.GOOD)
            steps = ["`stallproof replay FILE` runs the same file on a real Triton."]
        return Outline(titled(self.command, self.file), blocks, result, steps)

    def fields(self) -> Json:
        run = self.report
        fields: Json = {
            "violations": list(dict.fromkeys(violation.property for violation in run.violations)),
            "waits": [asdict(wait) for wait in run.waits],
            "observed": observed_fields(run.observed),
        }
        if run.query is not None:
            fields["query"] = run.query
            fields["readings"] = [
                asdict(reading)
                | {"reported": sample_value(reading.reported), "true_wait_us": sample_value(reading.true_wait_us)}
                for reading in run.readings
            ]
        return fields

    def suite(self) -> Suite:
        from stallproof.commands.catalogue import ENTRIES

        return Suite(scenario_assumed_text(self.report.scenario), tuple(_cases(self.report)), entries=ENTRIES)


def scenario_assumed_text(scenario: Scenario) -> str:
    behaviour, args = scenario.behaviour, scenario.system.server.args
    patches = f"with {listed(behaviour.patch_names)}" if behaviour.patches else "as released"
    flags = f"server flags {' '.join(args)}" if args else "rate limiter off"
    return f"Triton {behaviour.release} {patches}; {flags}; watched for {figure(scenario.until_ms)} ms."


def opening(scenario: Scenario) -> Iterator[Block]:
    yield Paragraph(scenario_assumed_text(scenario), "Assumed")
    if scenario.about:
        yield Paragraph(scenario.about, "Scenario")


def _not_judged(run: Run) -> str:
    if len(run.trace) >= run.steps:
        return ""
    return (
        f" Single choices, such as the order in which requests leave a queue, were judged only in the first "
        f"{len(run.trace):,} of its {run.steps:,} steps."
    )


def _ways_out(run: Run) -> list[str]:
    behaviour = run.scenario.behaviour
    steps = [] if behaviour.patches else ["--patch all runs the same file on a patched Triton."]
    cured_in = ReleaseTrait.ENSEMBLE_CRASH.until
    if ReleaseTrait.ENSEMBLE_CRASH.is_in(behaviour.release) and any(log.step_of for log in run.log):
        steps.append(f'With "triton_version": "{cured_in}" in the file, its ensembles survive a refused step.')
    return steps


def _hang_first(run: Run) -> list[Violation]:
    return sorted(run.violations, key=lambda violation: violation.property != HANG)


def violation_sections(run: Run) -> Iterator[Block]:
    """A hang explains the most, so its trace is the one told."""
    for position, violation in enumerate(_hang_first(run)):
        said = Paragraph(f"At {moment(violation.at_ms)} ms: {violation.message}")
        yield Section(
            f"violated[{violation.property}]",
            [said if position else Trace(run, violation.property)],
            Tone.BAD,
            anchor=violation.property,
        )


def _readings(run: Run, limits: DetailLimits) -> Section:
    shown = run.readings[:: ceil(len(run.readings) / limits.rows) or 1]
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
    blocks: list[Block] = [Code(run.query or ""), *_reading_plots(run.readings), table(headers, rows, range(4))]
    return Section(
        "What the query would have read", [*blocks, *left_out(len(run.readings) - len(rows))], anchor="query"
    )


def _reading_plots(readings: Sequence[Reading]) -> Iterator[Block]:
    true = Curve("true mean wait (us)", [(each.at_ms / 1000, each.true_wait_us) for each in readings])
    read = Curve("query gives", [(each.at_ms / 1000, each.reported) for each in readings])
    pending = Curve("pending requests", [(each.at_ms / 1000, each.pending) for each in readings])
    peaks = [max((abs(y) for _, y in curve.points if y and is_number(y)), default=0) for curve in (true, read)]
    together = min(peaks) == 0 or max(peaks) < SAME_SCALE * min(peaks)
    for curves in ([true, read], [pending]) if together else ([true], [read], [pending]):
        yield LinePlot("", "seconds", "", curves, drawn_only=True)


def _cases(run: Run) -> Iterator[Case]:
    if not run.violations:
        yield Case("simulate", "no property is violated", Standing.HOLDS, sentence(outcome_tally(run.observed)))
    for found in run.violations:
        evidence = (Trace(run, found.property),)
        yield Case(found.property, "this run", Standing.FAULT, visible(found.message), fails=True, evidence=evidence)
