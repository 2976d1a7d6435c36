"""What `verify` says."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from stallproof.reports.document.blocks import (
    EXIT_TONES,
    Block,
    Bullets,
    Cell,
    DetailLimits,
    Outline,
    Paragraph,
    Section,
    Tone,
    Trace,
    capped,
    prose,
    table,
)
from stallproof.reports.document.cases import Case, Standing, Suite
from stallproof.reports.document.evidence import counterexample_blocks, edge_list, lock_blocks
from stallproof.reports.document.fields import Json, counterexample_fields, lock_graph_fields
from stallproof.reports.document.view import NamedCounterexample, View
from stallproof.reports.document.words import behaviour_name, one_line, sentence
from stallproof.spec.properties import PROPERTIES
from stallproof.spec.results.verdicts import Engine, Result, Verdict, VerifyReport

FEW_RESULTS = 8
STRONGEST_FIRST = (Verdict.VIOLATED, Verdict.PROVED, Verdict.EXHAUSTED, Verdict.SAMPLED, Verdict.UNKNOWN)
VERDICT_TONES = dict(zip(STRONGEST_FIRST, (Tone.BAD, Tone.GOOD, Tone.GOOD, Tone.INFO, Tone.WARN), strict=True))
MEANINGS = {
    Verdict.PROVED: "for every size",
    Verdict.EXHAUSTED: "every state within the bound",
    Verdict.SAMPLED: "random runs only",
    Verdict.UNKNOWN: "not decided",
}


@dataclass(frozen=True)
class VerifyView(View):
    report: VerifyReport

    command = "verify"

    @property
    def exit_code(self) -> int:
        return self.report.exit_code

    def outline(self, limits: DetailLimits) -> Outline:
        report = self.report
        blocks = [_assumed(report)]
        if report.stopped:
            blocks.append(Paragraph(f"{sentence(report.stopped)} What follows is partial.", "Stopped early", Tone.WARN))
        if report.results:
            blocks.append(Section("Verdicts", list(_verdicts(report.results))))
        blocks += _violations(report.results)
        if unknown := [result for result in report.results if result.verdict is Verdict.UNKNOWN]:
            blocks.append(
                Section("Unknown", [_by_text((one_line(r.detail or r.bound), r) for r in unknown)], Tone.WARN)
            )
        blocks += _scope(report.results, limits)
        tone = EXIT_TONES[report.exit_code]
        result = Paragraph(sentence(report.conclusion), tone=tone)
        return Outline("stallproof verify", blocks, result, list(_next_steps(report)))

    def fields(self) -> Json:
        report = self.report
        return {
            "conclusion": report.conclusion,
            "seed": report.seed,
            "stopped": report.stopped,
            "allocator": report.allocator,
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


def _behaviours(results: Sequence[Result]) -> list[tuple[str, ...]]:
    return sorted({result.behaviour for result in results}, key=lambda patches: (len(patches), patches))


def _assumed(report: VerifyReport) -> Block:
    names = [f"with {behaviour_name(patches)}" if patches else "as released" for patches in _behaviours(report.results)]
    allocator = f"; allocator {report.allocator}" if report.allocator else ""
    return Paragraph(
        f"Triton's scheduler {', and '.join(names)}".strip() + f"{allocator}; seed {report.seed}.", "Assumed"
    )


def _verdicts(results: Sequence[Result]) -> Iterator[Block]:
    behaviours = _behaviours(results)
    rows = []
    shown: set[Verdict] = set()
    for name in dict.fromkeys(result.property for result in results):
        own = [[r for r in results if (r.property, r.behaviour) == (name, patches)] for patches in behaviours]
        rows.append([Cell(name), *map(_verdict_cell, own)])
        shown.update(verdict for alike in own for verdict in _verdicts_shown(alike))
    yield table(("property", *map(behaviour_name, behaviours)), rows)
    if used := [f"{verdict}: {meaning}" for verdict, meaning in MEANINGS.items() if verdict in shown]:
        yield Paragraph(f"{'; '.join(used)}.", tone=Tone.QUIET)


def _verdicts_shown(results: Sequence[Result]) -> list[Verdict]:
    """The strongest verdict, and `unknown` beside it where an engine could not confirm a pass."""
    found = sorted({result.verdict for result in results}, key=STRONGEST_FIRST.index)
    doubted = len(found) > 1 and found[0] is not Verdict.VIOLATED and Verdict.UNKNOWN in found
    return [found[0], Verdict.UNKNOWN] if doubted else found[:1]


def _verdict_cell(results: Sequence[Result]) -> Cell:
    if not results:
        return Cell("not checked", Tone.QUIET)
    strongest, *doubted = _verdicts_shown(results)
    if strongest is Verdict.VIOLATED and is_trade_off(results[0]):
        return Cell("violated (trade-off)", Tone.WARN)
    text = f"{strongest} ({_engines(results, strongest)})"
    if doubted:
        return Cell(f"{text}; unknown ({_engines(results, Verdict.UNKNOWN)})", Tone.WARN)
    return Cell(text, VERDICT_TONES[strongest])


def _engines(results: Sequence[Result], verdict: Verdict) -> str:
    return ", ".join(engine for engine in Engine if any((r.engine, r.verdict) == (engine, verdict) for r in results))


def is_trade_off(result: Result) -> bool:
    return PROPERTIES[result.property].trade_off


def _violations(results: Sequence[Result]) -> Iterator[Block]:
    violated: dict[tuple[str, tuple[str, ...]], list[Result]] = defaultdict(list)
    for result in results:
        if result.verdict is Verdict.VIOLATED:
            violated[result.property, result.behaviour].append(result)
    for (name, patches), alike in violated.items():
        best = min(alike, key=_clearest)
        blocks: list[Block] = []
        if best.counterexample:
            blocks.append(Trace(best.counterexample, name))
        else:
            blocks += prose(best.detail)
        for result in alike:
            if result.engine is Engine.Z3 and result is not best:
                blocks += prose(result.detail, "z3")
        if best.lock_graph:
            blocks += lock_blocks(best.lock_graph)
        behaviour = f"with {behaviour_name(patches)}" if patches else "as released"
        kind, tone = ("known trade-off", Tone.WARN) if is_trade_off(best) else ("violated", Tone.BAD)
        yield Section(f"{kind}[{name}] {behaviour}, found by {best.engine}", blocks, tone)


def _clearest(result: Result) -> tuple[bool, bool, int]:
    run = result.counterexample
    return run is None, result.engine is not Engine.EXPLORER, run.steps if run else 0


def _by_text(pairs: Iterable[tuple[str, Result]]) -> Bullets:
    """One line for each text, naming the results that share it."""
    properties: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for text, result in pairs:
        properties[f"{result.engine} on the {result.subject}", text][result.property] = None
    return Bullets([f"{engine} ({', '.join(names)}): {text}" for (engine, text), names in properties.items()])


def _bounds_by_engine(results: Sequence[Result], limits: DetailLimits) -> Iterator[Block]:
    """A bound lists its searches, which many results share. Each is named once."""
    searches: dict[str, dict[str, None]] = defaultdict(dict)
    for result in results:
        for search in result.searches or (result.bound,):
            searches[f"{result.engine} on the {result.subject}"][search] = None
    for engine, found in searches.items():
        yield Paragraph("", engine)
        yield capped(list(found), max(limits.brief, 15))
    where = "Each engine's result, below," if limits.extras else "--property ID, or --format html,"
    yield Paragraph(f"{where} shows which of these each verdict rests on.", tone=Tone.QUIET)


def _extent(result: Result) -> str:
    return one_line(". ".join(filter(None, (result.bound, result.detail))))


def _scope(results: Sequence[Result], limits: DetailLimits) -> Iterator[Block]:
    passed = [result for result in results if result.verdict not in (Verdict.VIOLATED, Verdict.UNKNOWN)]
    if len(passed) > FEW_RESULTS:
        yield Section("Bounds", list(_bounds_by_engine(passed, limits)))
    elif passed:
        yield Section("Bounds", [_by_text((_extent(result), result) for result in passed)])
    if assumptions := list(dict.fromkeys(text for result in passed for text in result.assumptions)):
        yield Section("Assumptions", [Bullets(assumptions)])
    if not limits.extras:
        return
    graphs = {r.behaviour: r.lock_graph for r in passed if r.lock_graph}
    for patches, graph in graphs.items():
        edges = edge_list(graph)
        yield Section(f"Lock order, {behaviour_name(patches)}", [*lock_blocks(graph), edges])
    if results:
        yield Section(
            "Each engine's result", [table(RESULT_HEADERS, [_result_row(r) for r in results], (7,))], folded=True
        )


RESULT_HEADERS = ("property", "behaviour", "engine", "subject", "verdict", "bound", "reached", "seconds")


def _result_row(result: Result) -> list[Cell | str]:
    verdict = Cell(result.verdict, VERDICT_TONES[result.verdict])
    what = [result.property, behaviour_name(result.behaviour), result.engine, result.subject]
    return [*what, verdict, _extent(result), ", ".join(result.reached), f"{result.seconds:.2f}"]


def _next_steps(report: VerifyReport) -> Iterator[str]:
    if report.stopped:
        yield "Run it again with a larger --budget, or narrow it with --property or --engine."
    yield "`stallproof check PATH` looks for these faults in your own models."


def _result_fields(result: Result) -> Json:
    return {
        "property": result.property,
        "engine": result.engine.value,
        "subject": result.subject.value,
        "behaviour": result.behaviour,
        "verdict": result.verdict.value,
        "bound": result.bound,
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
    side_by_side = len({result.behaviour for result in report.results}) > 1
    for result in report.results:
        known = side_by_side and not result.behaviour and bool(PROPERTIES[result.property].cured_by)
        expected = known or (is_trade_off(result) and result.property not in report.named)
        yield _case(result, report.exit_code, expected)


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
