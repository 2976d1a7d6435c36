"""Any report as a flat list of judged cases, which is how SARIF and JUnit see it."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import PurePath

from stallproof.reports.document.blocks import Block, Bullets, Trace
from stallproof.reports.document.evidence import (
    RULE_PROPERTIES,
    counterexample_blocks,
    cycle_edges,
    cycle_text,
    edge_text,
)
from stallproof.reports.document.words import behaviour_name, listed, sentence, visible, with_names_spelt
from stallproof.reports.views.check import assumed_text, gpu_text, tally
from stallproof.reports.views.kinds import Report
from stallproof.reports.views.run import outcome_tally, scenario_assumed_text
from stallproof.reports.views.verify import is_trade_off
from stallproof.spec.properties import PROPERTIES
from stallproof.spec.results.findings import CheckReport, Finding, Level, Undecided
from stallproof.spec.results.replay import ReplayReport
from stallproof.spec.results.run import Run
from stallproof.spec.results.verdicts import AuditReport, Result, Ruling, Verdict, VerifyReport


class Status(Enum):
    HOLDS = auto()
    FAULT = auto()
    UNDECIDED = auto()
    NOT_MODELLED = auto()
    REMARK = auto()  # true and worth reading, but no fault: a refuted claim, a fault that was meant to be found


@dataclass(frozen=True)
class Case:
    id: str  # a rule, a property or a claim
    name: str  # tells it from the other cases of that id
    status: Status
    message: str
    level: Level = Level.ERROR
    fails: bool = False  # it is a reason for an exit code other than 0
    fix: str = ""
    file: str = ""
    line: int | None = None
    models: tuple[str, ...] = ()
    subject: str = ""
    evidence: tuple[Block, ...] = ()
    suppressed: str | None = None  # the reason
    seconds: float = 0


@dataclass(frozen=True)
class Suite:
    command: str
    assumed: str
    cases: tuple[Case, ...]
    warnings: tuple[str, ...] = ()


def suite(report: Report) -> Suite:
    match report:
        case CheckReport():
            assumed = " ".join([assumed_text(report.assumed), *report.assumed.notes])
            return Suite("check", assumed, tuple(_check(report)), report.warnings)
        case VerifyReport():
            stopped = (f"Stopped early: {report.stopped}",) if report.stopped else ()
            return Suite("verify", f"Seed {report.seed}.", tuple(_verify(report)), stopped)
        case Run():
            return Suite("simulate", scenario_assumed_text(report.scenario), tuple(_simulate(report)))
        case ReplayReport():
            return Suite("replay", f"A real Triton {report.server_version}.", (_replay(report),))
        case AuditReport():
            return Suite("audit", "The reference scheduler stands for Triton's.", tuple(_audit(report)))


def _check(report: CheckReport) -> Iterator[Case]:
    if report.exit_code == 0:
        yield Case("check", f"nothing at or above {report.fail_on}", Status.HOLDS, tally(report))
    for finding in report.findings:
        yield replace(_item(finding), fails=finding.level.at_least(report.fail_on))
    for item in report.undecided:
        yield replace(_item(item), fails=True)
    for entry in report.suppressed:
        yield replace(_item(entry.item), suppressed=entry.reason)
    for gap in report.not_modelled:
        name = listed(gap.models, 3) or gap.file
        yield Case("not-modelled", name, Status.NOT_MODELLED, gap.reason, file=gap.file, models=gap.models)


def _item(item: Finding | Undecided) -> Case:
    if isinstance(item, Undecided):
        message = f"{sentence(item.reason)}\nUndecided [{item.id}], which leaves open: {listed(item.rules)}."
        case = Case("undecided", item.id, Status.UNDECIDED, message, fix=item.settle, subject=item.id)
    else:
        message = item.message + (f"\nThis holds with {gpu_text(item.gpus)}." if item.gpus else "")
        evidence = tuple(counterexample_blocks(item.counterexample, RULE_PROPERTIES.get(item.rule)))
        name = listed(item.models, 3) or item.file
        case = Case(item.rule, name, Status.FAULT, message, fix=item.fix, subject=item.subject, evidence=evidence)
    message = with_names_spelt(case.message, item.models)
    return replace(case, message=message, level=item.level, file=item.file, line=item.line, models=item.models)


def _verify(report: VerifyReport) -> Iterator[Case]:
    status = {0: Status.HOLDS, 1: Status.FAULT}.get(report.exit_code, Status.UNDECIDED)
    yield Case("verify", "conclusion", status, report.conclusion, fails=report.exit_code != 0)
    side_by_side = len({result.behaviour for result in report.results}) > 1
    for result in report.results:
        known = side_by_side and not result.behaviour and bool(PROPERTIES[result.property].cured_by)
        expected = known or (is_trade_off(result) and result.property not in report.named)
        yield _result(result, report.exit_code, expected)


def _result(result: Result, exit_code: int, expected: bool) -> Case:
    status, fails = Status.HOLDS, False
    if result.verdict is Verdict.VIOLATED:
        fails = exit_code == 1 and not expected
        status = Status.FAULT if fails else Status.REMARK
    elif result.verdict is Verdict.UNKNOWN:
        status, fails = Status.UNDECIDED, exit_code == 3
    name = f"{behaviour_name(result.behaviour)}, {result.engine} on the {result.subject}"
    said = " ".join(map(sentence, filter(None, (result.detail, result.bound and f"Bound: {result.bound}"))))
    assumptions = [Bullets([f"Assumes: {text}" for text in result.assumptions])] if result.assumptions else []
    evidence = (*counterexample_blocks(result.counterexample, result.property), *assumptions)
    message = f"{result.property} is {result.verdict} ({name}). {said}".rstrip()
    return Case(result.property, name, status, message, fails=fails, evidence=evidence, seconds=result.seconds)


def _simulate(run: Run) -> Iterator[Case]:
    if not run.violations:
        yield Case("simulate", "no property is violated", Status.HOLDS, sentence(outcome_tally(run.observed)))
    for found in run.violations:
        evidence = (Trace(run, found.property),)
        yield Case(found.property, "this run", Status.FAULT, visible(found.message), fails=True, evidence=evidence)


def _replay(report: ReplayReport) -> Case:
    status = {True: Status.HOLDS, False: Status.FAULT, None: Status.UNDECIDED}[report.agrees]
    differing = f"\nThese requests differ: {visible(listed(report.differing, 20))}." if report.differing else ""
    name = "the real server agrees with the simulation"
    return Case("replay", name, status, report.conclusion + differing, fails=not report.agrees)


def _audit(report: AuditReport) -> Iterator[Case]:
    statuses = {Ruling.HOLDS: Status.HOLDS, Ruling.REFUTED: Status.REMARK, Ruling.UNDECIDED: Status.UNDECIDED}
    for claim in report.claims:
        found = claim.evidence
        message = f"{found.ruling.capitalize()}: {sentence(claim.claim)}\n{found.summary}"
        message += "".join(f"\nAssumes: {text}" for text in found.assumptions)
        evidence = tuple(counterexample_blocks(found.counterexample))
        fails = found.ruling is Ruling.UNDECIDED
        yield Case(claim.id, claim.source, statuses[found.ruling], message, fails=fails, evidence=evidence)
    if not (source := report.source):
        return
    if not source.graph.cycles:
        message = f"No cycle among the {len(source.graph.edges)} edges found; {len(source.not_followed)} not followed."
        yield Case("lock-order", source.directory, Status.HOLDS, message)
    for cycle in source.graph.cycles:
        edges = cycle_edges(source.graph, cycle)
        name = cycle_text(cycle)
        message = "\n".join([f"Locks are taken in a cycle: {name}", *map(edge_text, edges)])
        places = ((str(PurePath(source.directory, edge.file)), edge.line) for edge in edges if edge.file)
        file, line = next(places, ("", None))
        yield Case("lock-order", name, Status.FAULT, message, fails=True, file=file, line=line, subject=name)
