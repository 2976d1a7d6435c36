"""What `replay` says."""

from dataclasses import asdict, dataclass

from stallproof.commands.simulate.request_blocks import left_out, outcome_tally
from stallproof.commands.simulate.view import opening, violation_sections
from stallproof.reports.document.blocks import (
    Cell,
    DetailLimits,
    Outline,
    Paragraph,
    Section,
    Tone,
    table,
)
from stallproof.reports.document.cases import Case, Standing, Suite
from stallproof.reports.document.fields import Json, observed_fields
from stallproof.reports.document.view import View
from stallproof.reports.document.words import counted, listed, sentence, titled, visible
from stallproof.spec.inputs.scenario import Observation, StepObservation
from stallproof.spec.results.replay import ReplayReport


@dataclass(frozen=True)
class ReplayView(View):
    report: ReplayReport
    file: str = ""  # for the title

    command = "replay"

    @property
    def exit_code(self) -> int:
        return self.report.exit_code

    def outline(self, limits: DetailLimits) -> Outline:
        report = self.report
        run = report.simulated
        blocks = [*opening(run.scenario), Paragraph(f"a real Triton {report.server_version}.", "Ran on")]
        if leak := report.leak:
            said = (
                f"{leak.model} ran {counted(leak.usable_before, 'request')} at once before, and {leak.usable_after} "
                f"after {counted(leak.bursts, 'burst')} in {leak.seconds:.1f} s."
            )
            blocks.append(Section("Usable instances on the real server", [Paragraph(said)]))
        if report.observed:
            blocks.append(_side_by_side(report, limits))
        to_see = "`stallproof simulate FILE --format html` shows the same run step by step."
        if run.violations and limits.extras:
            to_see = "`stallproof explain ID` gives the cause and the cure of each violated property."
            blocks.append(Section("In the simulation", list(violation_sections(run))))
        elif run.violations:
            found = [Paragraph(violation.message, violation.property) for violation in run.violations]
            blocks.append(Section("Violated in the simulation", found))
        tone, step = {
            True: (Tone.GOOD, to_see),
            False: (
                Tone.BAD,
                "Run it again on a quiet machine. If it differs again, the model is wrong: report the file.",
            ),
            None: (Tone.WARN, "This decides nothing. Run it again, with a larger --budget."),
        }[report.agrees]
        return Outline(
            titled(self.command, self.file),
            blocks,
            Paragraph(sentence(report.conclusion[:1].upper() + report.conclusion[1:]), tone=tone),
            [report.next_step or step],
        )

    def fields(self) -> Json:
        report = self.report
        return {
            "agrees": report.agrees,
            "conclusion": report.conclusion,
            "server_version": report.server_version,
            "differing": report.differing,
            "leak": report.leak and asdict(report.leak),
            "observed": observed_fields(report.observed),
            "simulated": observed_fields(report.simulated.observed),
        }

    def suite(self) -> Suite:
        return Suite(f"A real Triton {self.report.server_version}.", (_case(self.report),))


def _side_by_side(report: ReplayReport, limits: DetailLimits) -> Section:
    differing = set(report.differing)
    requests = [request for request in report.simulated.scenario.requests if request.id in report.observed]
    shown = sorted(sorted(requests, key=lambda r: r.id not in differing)[: limits.rows], key=lambda r: r.at_ms)
    rows = []
    for request in shown:
        real, simulated = report.observed[request.id], report.simulated.observed.get(request.id)
        texts = (request.id, request.model, _observation(real), _observation(simulated))
        differs = request.id in differing
        rows.append(
            [Cell(text, Tone.BAD if differs else Tone.PLAIN) for text in (*texts, "differs" if differs else "")]
        )
    compared = table(("request", "model", "real Triton", "simulated", ""), rows)
    return Section(outcome_tally(report.observed), [compared, *left_out(len(requests) - len(rows))], anchor="requests")


def _observation(seen: Observation | None) -> str:
    if seen is None:
        return "-"
    if seen.end_ms is None:
        return seen.outcome.value
    if seen.start_ms is None:  # an ensemble's
        return f"{seen.outcome} at {seen.end_ms:.0f} ms" + (f"; steps from {_steps(seen.steps)}" if seen.steps else "")
    return f"{seen.outcome} {seen.start_ms:.0f}-{seen.end_ms:.0f} ms, batch {seen.batch_size}"


def _steps(steps: tuple[StepObservation, ...]) -> str:
    """Each step's start, and its batch size where that is more than 1."""
    return ", ".join(
        f"[{_steps(step.steps)}]"
        if step.steps
        else f"{step.start_ms:.0f}" + (f" (batch {step.batch_size})" if step.batch_size != 1 else "")
        for step in steps
    )


def _case(report: ReplayReport) -> Case:
    status = {True: Standing.HOLDS, False: Standing.FAULT, None: Standing.UNDECIDED}[report.agrees]
    differing = f"\nThese requests differ: {visible(listed(report.differing, 20))}." if report.differing else ""
    name = "the real server agrees with the simulation"
    return Case("replay", name, status, report.conclusion + differing, fails=not report.agrees)
