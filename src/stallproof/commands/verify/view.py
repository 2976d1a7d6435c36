"""What `verify` says."""

from collections.abc import Iterator
from dataclasses import asdict, dataclass

from stallproof.commands.verify.verdict_blocks import (
    behaviours,
    by_cell,
    coverage_sections,
    cured_sections,
    evidence_sections,
    scope_sections,
    under,
    unknown_section,
    verdict_table,
    violation_line,
    violation_section,
)
from stallproof.reports.document.blocks import (
    EXIT_TONES,
    Block,
    Bullets,
    DetailLimits,
    Outline,
    Paragraph,
    Section,
    Tone,
)
from stallproof.reports.document.cases import Case, Standing, Suite
from stallproof.reports.document.evidence import counterexample_blocks
from stallproof.reports.document.fields import Json, counterexample_fields, lock_graph_fields
from stallproof.reports.document.view import NamedCounterexample, View
from stallproof.reports.document.words import behaviour_name, sentence, titled
from stallproof.spec.properties import PROPERTIES
from stallproof.spec.results.verdicts import Result, Verdict, VerifyReport

FEW_TRACES = 2


@dataclass(frozen=True)
class VerifyView(View):
    report: VerifyReport

    command = "verify"

    @property
    def exit_code(self) -> int:
        return self.report.exit_code

    def outline(self, limits: DetailLimits) -> Outline:
        report = self.report
        blocks: list[Block] = [verdict_table(report.results)] if report.results else []
        if report.stopped:
            blocks.append(
                Paragraph(f"{sentence(report.stopped)} These verdicts are partial.", "Stopped early", Tone.WARN)
            )
        blocks.append(_assumed(report))
        blocks += evidence_sections(report.results) if limits.extras else _in_short(report, limits.verbose)
        blocks += cured_sections(report.results, report.release)
        blocks += coverage_sections(report.not_run) if report.not_run is not None else ()
        result = Paragraph(sentence(report.conclusion), tone=EXIT_TONES[report.exit_code])
        return Outline(titled(self.command, _checked(report)), blocks, result, list(_next_steps(report, limits)))

    def fields(self) -> Json:
        report = self.report
        return {
            "conclusion": report.conclusion,
            "seed": report.seed,
            "stopped": report.stopped,
            "allocator": report.allocator,
            "triton_version": str(report.release),
            "not_run": None if report.not_run is None else [asdict(each) for each in report.not_run],
            "results": [_result_fields(result) for result in report.results],
        }

    def suite(self) -> Suite:
        from stallproof.commands.catalogue import ENTRIES

        report = self.report
        stopped = (f"Stopped early: {report.stopped}",) if report.stopped else ()
        return Suite(f"Seed {report.seed}.", tuple(_cases(report)), stopped, ENTRIES)

    def counterexamples(self) -> Iterator[NamedCounterexample]:
        for result in self.report.results:
            if result.counterexample:
                behaviour = "patched" if result.behaviour else "released"
                yield (result.property, behaviour, result.engine), result.counterexample

    def proof_obligations(self) -> Iterator[tuple[tuple[str, ...], str]]:
        for result in self.report.results:
            for each in result.obligations:
                yield (result.property, "patched" if result.behaviour else "released", each.step), each.smtlib


def _checked(report: VerifyReport) -> str:
    return f"Triton's scheduler {', and '.join(map(under, behaviours(report.results)))}".strip()


def _assumed(report: VerifyReport) -> Block:
    allocator = f"; allocator {report.allocator}" if report.allocator else ""
    return Paragraph(f"{_checked(report)}; release {report.release}{allocator}; seed {report.seed}.", "Assumed")


def _in_short(report: VerifyReport, verbose: bool) -> Iterator[Block]:
    """Where many known faults are found, each gets a line. Any other violation gets its trace."""
    violations = by_cell(result for result in report.results if result.verdict is Verdict.VIOLATED).values()
    known = []
    for violated in violations:
        if verbose or len(violations) <= FEW_TRACES or not _is_expected(report, violated[0]):
            yield violation_section(violated)
        else:
            known.append(violation_line(violated))
    if known:
        yield Section("Known faults and trade-offs (--property ID shows one step by step)", known)
    if unknown := [result for result in report.results if result.verdict is Verdict.UNKNOWN]:
        yield unknown_section(unknown)
    if verbose:
        yield from scope_sections(
            [each for each in report.results if each.verdict not in (Verdict.VIOLATED, Verdict.UNKNOWN)]
        )


def _is_expected(report: VerifyReport, result: Result) -> bool:
    """Whether a violation is one that this run was meant to find."""
    side_by_side = len(behaviours(report.results)) > 1
    known = side_by_side and not result.behaviour and bool(PROPERTIES[result.property].cured_by)
    return known or (result.trade_off and result.property not in report.named)


def _next_steps(report: VerifyReport, limits: DetailLimits) -> Iterator[str]:
    if report.stopped:
        yield "Run it again with a larger --budget, or narrow it with --property or --engine."
    if not limits.verbose:
        yield "--verbose gives the bound and the assumptions of each verdict."
    yield "`stallproof check PATH` looks for these faults in your own models."


def _result_fields(result: Result) -> Json:
    return {
        "property": result.property,
        "engine": result.engine.value,
        "subject": result.subject.value,
        "behaviour": result.behaviour,
        "verdict": result.verdict.value,
        "bound": result.bound,
        "states": result.states,
        "held_on": result.held_on,
        "seconds": round(result.seconds, 3),
        "detail": result.detail,
        "assumptions": result.assumptions,
        "reached": result.reached,
        "lock_graph": lock_graph_fields(result.lock_graph),
        "counterexample": counterexample_fields(result.counterexample),
    }


def _cases(report: VerifyReport) -> Iterator[Case]:
    status = {0: Standing.HOLDS, 1: Standing.FAULT}.get(report.exit_code, Standing.UNDECIDED)
    yield Case("verify", "conclusion", status, report.conclusion, fails=report.exit_code != 0)
    for result in report.results:
        yield _case(result, report.exit_code, _is_expected(report, result))


def _case(result: Result, exit_code: int, expected: bool) -> Case:
    status, fails = Standing.HOLDS, False
    if result.verdict is Verdict.VIOLATED:
        fails = exit_code == 1 and not expected
        status = Standing.FAULT if fails else Standing.REMARK
    elif result.verdict is Verdict.UNKNOWN:
        status, fails = Standing.UNDECIDED, exit_code == 3
    name = f"{behaviour_name(result.behaviour)}, {result.engine} on the {result.subject}"
    said = " ".join(map(sentence, filter(None, (result.detail, result.bound and f"Bound: {result.bound}"))))
    assumptions = [Bullets([f"Assumes: {text}" for text in result.assumptions])] if result.assumptions else []
    evidence = (*counterexample_blocks(result.counterexample, result.property), *assumptions)
    message = f"{result.property} is {result.verdict} ({name}). {said}".rstrip()
    return Case(result.property, name, status, message, fails=fails, evidence=evidence, seconds=result.seconds)
