"""The blocks that show `verify`'s verdicts, and what each rests on."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence

from stallproof.reports.document.blocks import Block, Bullets, Cell, Paragraph, Section, Tone, Trace, prose, table
from stallproof.reports.document.evidence import edge_list, lock_blocks
from stallproof.reports.document.words import behaviour_name, counted, one_line, sentence
from stallproof.spec.inputs.scenario import Scenario
from stallproof.spec.properties import PROPERTIES
from stallproof.spec.results.verdicts import Engine, LockGraph, NotRun, Result, Verdict
from stallproof.spec.triton.behaviour import Behaviour, parse_patches
from stallproof.spec.triton.releases import Release

Patches = tuple[str, ...]

TABLE_ANCHOR = "verdicts"
FEW_RESULTS = 8
FEW_SEARCHES = 4
STRONGEST_FIRST = (Verdict.VIOLATED, Verdict.PROVED, Verdict.EXHAUSTED, Verdict.SAMPLED, Verdict.UNKNOWN)
VERDICT_TONES = dict(zip(STRONGEST_FIRST, (Tone.BAD, Tone.BEST, Tone.GOOD, Tone.INFO, Tone.WARN), strict=True))
MEANINGS = {
    Verdict.PROVED: "holds at every size",
    Verdict.EXHAUSTED: "holds in every state within a bound, and nothing is known beyond it",
    Verdict.SAMPLED: "held in random runs",
    Verdict.UNKNOWN: "not decided",
}


def verdict_table(results: Sequence[Result]) -> Section:
    cells, columns = by_cell(results), behaviours(results)
    rows = [
        [Cell(name), *(_verdict_cell(cells.get((name, patches), [])) for patches in columns)]
        for name in dict.fromkeys(result.property for result in results)
    ]
    shown = {verdict for alike in cells.values() for verdict in _verdicts_shown(alike)}
    legend = [Paragraph(f"{text}.", verdict, Tone.QUIET) for verdict, text in MEANINGS.items() if verdict in shown]
    return Section("Verdicts", [table(("property", *map(behaviour_name, columns)), rows), *legend], anchor=TABLE_ANCHOR)


def by_cell(results: Iterable[Result]) -> dict[tuple[str, Patches], list[Result]]:
    cells: dict[tuple[str, Patches], list[Result]] = defaultdict(list)
    for result in results:
        cells[result.property, result.behaviour].append(result)
    return dict(cells)


def behaviours(results: Sequence[Result]) -> list[Patches]:
    return sorted({result.behaviour for result in results}, key=lambda patches: (len(patches), patches))


def under(patches: Patches) -> str:
    return f"with {behaviour_name(patches)}" if patches else "as released"


def _anchor(result: Result) -> str:
    return f"{result.property}-{'patched' if result.behaviour else 'released'}"


def _verdicts_shown(results: Sequence[Result]) -> list[Verdict]:
    """The strongest verdict, and `unknown` beside it where an engine could not confirm a pass."""
    found = sorted({result.verdict for result in results}, key=STRONGEST_FIRST.index)
    doubted = len(found) > 1 and found[0] is not Verdict.VIOLATED and Verdict.UNKNOWN in found
    return [found[0], Verdict.UNKNOWN] if doubted else found[:1]


def _engines(results: Sequence[Result], verdict: Verdict) -> str:
    return ", ".join(engine for engine in Engine if any((r.engine, r.verdict) == (engine, verdict) for r in results))


def _clearest(result: Result) -> tuple[bool, bool, int]:
    run = result.counterexample
    return run is None, result.engine is not Engine.EXPLORER, run.steps if run else 0


def _verdict_cell(results: Sequence[Result]) -> Cell:
    if not results:
        return Cell("not checked", Tone.QUIET)
    strongest, *doubted = _verdicts_shown(results)
    text, tone = f"{strongest} ({_engines(results, strongest)})", VERDICT_TONES[strongest]
    if strongest is Verdict.VIOLATED and results[0].trade_off:
        text, tone = "violated (trade-off)", Tone.WARN
    elif doubted:
        text, tone = f"{text}; unknown ({_engines(results, Verdict.UNKNOWN)})", Tone.WARN
    return Cell(text, tone, _anchor(results[0]))


def violation_section(violated: Sequence[Result]) -> Section:
    """The clearest counterexample of one cell of the table."""
    best = min(violated, key=_clearest)
    kind, tone = ("known trade-off", Tone.WARN) if best.trade_off else ("violated", Tone.BAD)
    title = f"{kind}[{best.property}] {under(best.behaviour)}, found by {best.engine}"
    return Section(title, list(_violation_blocks(violated)), tone)


def _violation_blocks(violated: Sequence[Result]) -> Iterator[Block]:
    best = min(violated, key=_clearest)
    yield from [Trace(best.counterexample, best.property)] if best.counterexample else prose(best.detail)
    yield from _configuration(best.counterexample.scenario) if best.counterexample else prose(best.bound, "Found on")
    for result in violated:
        if result.engine is Engine.Z3 and result is not best:
            yield from prose(result.detail, "z3")
    if best.lock_graph:
        yield from lock_blocks(best.lock_graph)


def _configuration(scenario: Scenario) -> Iterator[Block]:
    saved = scenario.to_json()
    lines = [f"{name}: {' '.join(text.split()) or 'one instance'}" for name, text in saved["models"].items()]
    for name, steps in saved.get("ensembles", {}).items():
        listed = (step["model"] + (f" after {step['after']}" if step["after"] else "") for step in steps)
        lines.append(f"{name}: an ensemble whose steps, from 0, are {'; '.join(listed)}")
    lines += [f"{name} has one thread for all its instances on a GPU" for name in saved.get("device_blocking", ())]
    lines += [f"{caller} calls {', then '.join(callees)}" for caller, callees in saved["calls"].items()]
    lines += [f"server flags: {' '.join(saved['server_args'])}"] if saved["server_args"] else []
    yield Section("Configuration", [Bullets(lines)])


def cured_sections(results: Sequence[Result], release: Release) -> Iterator[Section]:
    """Where the release has part of a fault's cure: what that cured, and what it left."""
    built_in = Behaviour(release=release).in_force
    for result in results:
        cure = PROPERTIES[result.property].cured_by
        partly = cure and built_in & parse_patches([cure])
        if partly and not result.behaviour and result.verdict is Verdict.VIOLATED and result.held_on:
            title = f"{release} has {', '.join(sorted(partly))}, which cures part of {result.property}"
            left = Paragraph(sentence(result.bound), "Still violated on")
            yield Section(title, [Paragraph("It now holds on:"), Bullets(result.held_on), left])


def coverage_sections(not_run: Sequence[NotRun]) -> Iterator[Section]:
    def line(gap: NotRun) -> str:
        return f"{gap.file}:{gap.line} in {gap.function}: {'one way of ' if gap.is_branch else ''}`{gap.code}`"

    by_reason: dict[str | None, list[str]] = defaultdict(list)
    for gap in not_run:
        by_reason[gap.reason].append(line(gap))
    unexplained = by_reason.pop(None, [])
    title = f"Not run by any engine, for no stated reason: {counted(len(unexplained), 'line')}"
    yield Section(title, [Bullets(unexplained)] if unexplained else [], Tone.WARN if unexplained else Tone.GOOD)
    if by_reason:
        blocks = [block for reason, lines in by_reason.items() for block in (Paragraph(reason or ""), Bullets(lines))]
        yield Section("Not run, for a stated reason", blocks)


def violation_line(violated: Sequence[Result]) -> Paragraph:
    best = min(violated, key=_clearest)
    found = best.counterexample.violation(best.property) if best.counterexample else None
    return Paragraph(
        sentence(one_line(found.message if found else best.detail)), f"{best.property} {under(best.behaviour)}"
    )


def evidence_sections(results: Sequence[Result]) -> Iterator[Section]:
    """For a page: one for each cell of the table, where the cell's link leads."""
    cells = by_cell(results)
    released_graph = next((each.lock_graph for each in results if each.lock_graph and not each.behaviour), None)
    for name in dict.fromkeys(result.property for result in results):
        for own in filter(None, (cells.get((name, patches)) for patches in behaviours(results))):
            cell = _verdict_cell(own)
            title = f"{name} {under(own[0].behaviour)}: {_verdicts_shown(own)[0]}"
            blocks = list(_evidence(own, released_graph))
            yield Section(title, blocks, cell.tone, anchor=cell.link, back_to=TABLE_ANCHOR)


def _evidence(results: Sequence[Result], released_graph: LockGraph | None) -> Iterator[Block]:
    if violated := [result for result in results if result.verdict is Verdict.VIOLATED]:
        yield from _violation_blocks(violated)
    else:
        yield Paragraph(sentence(PROPERTIES[results[0].property].entry.summary))
    for result in sorted(results, key=lambda result: STRONGEST_FIRST.index(result.verdict)):
        yield from _extent(result)
        if result.lock_graph and not violated:
            before = released_graph if result.behaviour else None
            yield from (*lock_blocks(result.lock_graph, before), edge_list(result.lock_graph, before))
    if assumptions := _assumptions(results):
        yield Section(counted(len(assumptions), "assumption"), [Bullets(assumptions)], folded=True)
    if reached := list(dict.fromkeys(name for result in results for name in result.reached)):
        yield Section("Situations that these runs met", [Bullets(reached)], folded=True)


def _extent(result: Result) -> Iterator[Block]:
    """What one engine did. A long list of searches is folded, since most properties share it."""
    detail = "" if result.verdict is Verdict.VIOLATED else sentence(one_line(result.detail))
    bound: list[Block] = [Bullets(result.searches or [result.bound])] if result.bound else []
    if len(result.searches) > FEW_SEARCHES:
        each = [Paragraph(detail, "In that order", Tone.QUIET)] if detail else []
        title = f"The bound: {len(result.searches)} kinds of small system, and the limit on each"
        bound = [Section(title, [*bound, *each], folded=True)]
        detail = f"{result.states:,} states in all." if result.states else ""
    yield Paragraph(
        f"{_who(result)}, in {result.seconds:.1f} s. {detail}", result.verdict, VERDICT_TONES[result.verdict]
    )
    yield from bound


def unknown_section(unknown: Sequence[Result]) -> Section:
    return Section("Unknown", [_by_text((one_line(each.detail or each.bound), each) for each in unknown)], Tone.WARN)


def scope_sections(passed: Sequence[Result]) -> Iterator[Section]:
    """The bounds and assumptions of the verdicts that hold."""
    if len(passed) > FEW_RESULTS:
        yield Section("Bounds", list(_bounds_by_engine(passed)))
    elif passed:
        yield Section("Bounds", list(_bounds_by_result(passed)))
    if assumptions := _assumptions(passed):
        yield Section("Assumptions", [Bullets(assumptions)])


def _who(result: Result) -> str:
    return f"{result.engine} on the {result.subject}"


def _assumptions(results: Sequence[Result]) -> list[str]:
    return list(dict.fromkeys(text for result in results for text in result.assumptions))


def _by_text(pairs: Iterable[tuple[str, Result]]) -> Bullets:
    """One line for each text, naming the results that share it."""
    properties: dict[tuple[str, str], dict[str, None]] = defaultdict(dict)
    for text, result in pairs:
        properties[_who(result), text][result.property] = None
    return Bullets([f"{engine} ({', '.join(names)}): {text}" for (engine, text), names in properties.items()])


def _bounds_by_result(results: Sequence[Result]) -> Iterator[Block]:
    """A short bound takes a line, and a long one a line for each of its searches."""
    lists: dict[tuple[str, tuple[str, ...]], list[str]] = defaultdict(list)
    short = []
    for each in results:
        if len(each.searches) > FEW_SEARCHES:
            lists[_who(each), each.searches].append(each.property)
        else:
            short.append((one_line(". ".join(filter(None, (each.bound, each.detail)))), each))
    yield from [_by_text(short)] if short else []
    for (engine, searches), properties in lists.items():
        yield from (Paragraph("", f"{engine} ({', '.join(dict.fromkeys(properties))})"), Bullets(searches))


def _bounds_by_engine(results: Sequence[Result]) -> Iterator[Block]:
    """A bound lists its searches, which many results share. Each is named once."""
    searches: dict[str, dict[str, None]] = defaultdict(dict)
    for result in results:
        searches[_who(result)].update(dict.fromkeys(result.searches or (result.bound,)))
    for engine, found in searches.items():
        yield from (Paragraph("", engine), Bullets(list(found)))
    yield Paragraph("--property ID, or --format html, shows which of these each verdict rests on.", tone=Tone.QUIET)
